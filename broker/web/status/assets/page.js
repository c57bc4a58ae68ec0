// Keeps the page current by fetching it again. The broker draws everything.
const pauseMillis = 2000;
const patienceMillis = 15000;
const oldMillis = 7000; // a pause, and the broker's own wait for a silent peer

let title = document.title;
let updated = Date.now();
let failure = "";

const keyOf = node => `${node.nodeName} ${node.id ?? ""} ${node.dataset?.key ?? ""}`;

// patch makes node like fresh. What is unchanged stays in place, and so keeps its focus, selection and scrolling.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  const spare = Map.groupBy(node.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map(child => [spare.get(keyOf(child))?.shift() ?? child, child]);
  for (const gone of [...spare.values()].flat()) gone.remove();
  let next = node.firstChild;
  for (const [kept, child] of pairs) {
    if (kept === next) next = next.nextSibling;
    else node.insertBefore(kept, next);
    patch(kept, child);
  }
}

async function refresh() {
  // The address may hold a login, which fetch refuses; the browser sends that by itself.
  const address = location.origin + location.pathname + location.search;
  const reply = await fetch(address, { signal: AbortSignal.timeout(patienceMillis) });
  const next = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = next.querySelector("main");
  if (!fresh) return `This broker answers with status ${reply.status}.`;
  const focused = document.activeElement;
  patch(document.querySelector("main"), fresh);
  if (document.activeElement !== focused) focused.focus({ preventScroll: true }); // its row has moved
  title = next.title;
  updated = Date.now();
  return "";
}

function showAge() {
  const old = failure !== "" || Date.now() - updated > oldMillis;
  const notice = document.getElementById("old");
  const text = `${failure} This page is out of date: it is as of ${document.querySelector("time").textContent}.`;
  if (old && notice.textContent !== text) notice.textContent = text;
  notice.hidden = !old;
  document.body.classList.toggle("doubtful", old);
  document.title = old ? `Out of date · ${title}` : title;
}

async function keepCurrent() {
  if (!document.hidden) failure = await refresh().catch(() => "This broker does not answer.");
  showAge();
  setTimeout(keepCurrent, pauseMillis);
}

setTimeout(keepCurrent, pauseMillis);
setInterval(showAge, 1000);
document.addEventListener("visibilitychange", showAge);
