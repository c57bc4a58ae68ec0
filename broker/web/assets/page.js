// Keeps the page current by fetching it again. The broker draws everything.
const pauseMillis = 2000;
const patienceMillis = 15000;

async function refresh() {
  // The address may hold a login, which fetch refuses; the browser sends that by itself.
  const address = location.origin + location.pathname + location.search;
  const reply = await fetch(address, { signal: AbortSignal.timeout(patienceMillis) });
  const next = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = next.querySelector("main");
  if (!fresh) throw new Error(`the broker answered ${reply.status}`);
  const main = document.querySelector("main");
  document.title = next.title;
  // Leave alone what the reader is selecting, or moving through with the keyboard.
  if (getSelection().isCollapsed && !main.querySelector(":focus-visible")) main.replaceWith(fresh);
}

async function keepCurrent() {
  if (!document.hidden) {
    document.getElementById("lost").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepCurrent, pauseMillis);
}

setTimeout(keepCurrent, pauseMillis);
