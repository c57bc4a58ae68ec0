//go:build interop

package interop

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// browser is one tab of Chromium, driven in the DevTools protocol over a pair of pipes.
type browser struct {
	*rig
	commands, replies *os.File
	reader            *bufio.Reader
	session           string
	sent              int
}

func (r *rig) openBrowser() *browser {
	r.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--hide-scrollbars", "--user-data-dir=" + filepath.Join(r.Dir, "chromium"), "--remote-debugging-pipe",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	theirCommands, commands, err := os.Pipe()
	r.ok(err)
	defer func() { _ = theirCommands.Close() }()
	replies, theirReplies, err := os.Pipe()
	r.ok(err)
	defer func() { _ = theirReplies.Close() }()
	cmd := exec.Command(cmp.Or(os.Getenv("CHROMIUM"), "chromium"), args...)
	cmd.ExtraFiles = []*os.File{theirCommands, theirReplies}
	r.ok(cmd.Start())
	r.Cleanup(func() {
		_ = commands.Close() // Chromium then exits
		_ = cmd.Wait()
		_ = replies.Close()
	})
	b := &browser{rig: r, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	tab := b.call("Target.createTarget", `{"url":"about:blank"}`).TargetID
	b.session = b.call("Target.attachToTarget", `{"targetId":%q,"flatten":true}`, tab).SessionID
	b.resize(1160, 900)
	return b
}

// devToolsResult has the fields of every result that the tests read.
type devToolsResult struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value string }
}

func (b *browser) call(method, params string, args ...any) devToolsResult {
	b.Helper()
	b.sent++
	must(fmt.Fprintf(b.commands, `{"id":%d,"sessionId":%q,"method":%q,"params":%s}`+"\x00", b.sent, b.session, method, fmt.Sprintf(params, args...)))(b.rig)
	b.ok(b.replies.SetReadDeadline(time.Now().Add(harness.WaitTimeout)))
	for {
		var reply struct {
			ID     int
			Result devToolsResult
			Error  *struct{ Message string }
		}
		message := must(b.reader.ReadBytes(0))(b.rig)
		b.ok(json.Unmarshal(message[:len(message)-1], &reply))
		if reply.ID != b.sent {
			continue
		}
		// A script that meets a page which is being replaced gives nothing, and is tried again.
		if reply.Error != nil && method != "Runtime.evaluate" {
			b.Fatalf("%s: %s", method, reply.Error.Message)
		}
		return reply.Result
	}
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", `{"width":%d,"height":%d,"deviceScaleFactor":1,"mobile":false}`, width, height)
}

// eval gives an expression's value as text.
func (b *browser) eval(expression string) string {
	b.Helper()
	return b.call("Runtime.evaluate", `{"expression":%s}`, must(json.Marshal("String("+expression+")"))(b.rig)).Result.Value
}

// holds waits until an expression is true.
func (b *browser) holds(expression string) {
	b.Helper()
	b.wait(expression, func() error { return lacks(b.eval(expression), "true") })
}

func (b *browser) visit(address string, texts ...string) {
	b.Helper()
	b.call("Page.navigate", `{"url":%q}`, address)
	b.holds(`document.readyState == "complete"`)
	b.shows(texts...)
}

// shows waits, without reloading, until the title and the visible text hold all of the texts.
func (b *browser) shows(texts ...string) {
	b.Helper()
	b.wait("the page", func() error {
		return lacks(strings.Join(strings.Fields(b.eval(`document.title + " " + document.body.innerText`)), " "), texts...)
	})
}

func (b *browser) pressTab() {
	b.call("Input.dispatchKeyEvent", `{"type":"rawKeyDown","key":"Tab","windowsVirtualKeyCode":9}`)
}

// screenshot saves a picture if ZURAU_SCREENSHOTS names a folder.
func (b *browser) screenshot(name string) {
	if dir := os.Getenv("ZURAU_SCREENSHOTS"); dir != "" {
		b.ok(os.WriteFile(filepath.Join(dir, name+".png"), b.call("Page.captureScreenshot", "{}").Data, 0o644))
	}
}

func lacks(page string, texts ...string) error {
	for _, text := range texts {
		if !strings.Contains(page, text) {
			return fmt.Errorf("the page lacks %q:\n%s", text, page)
		}
	}
	return nil
}
