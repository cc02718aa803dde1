package gridfield_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// browser is a headless Chromium with one tab. It is driven by the DevTools protocol over a pipe, which needs no open port.
type browser struct {
	*cluster
	base     string
	requests *os.File
	replies  *os.File
	reader   *bufio.Reader
	session  string
	calls    int
	// complaints are scripts' exceptions, and what the content policy refused.
	complaints []string
}

type devtoolsMessage struct {
	ID     int
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct{ Message string }
}

// newBrowser returns one for the pages under base. The test fails if any of them has a fault.
func (c *cluster) newBrowser(base string) *browser {
	flags := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + c.path("chromium"), "--no-first-run", "--disable-gpu", "--disable-quic",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1280,800",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	theirInput, requests, err := os.Pipe()
	c.check(err)
	replies, theirOutput, err := os.Pipe()
	c.check(err)
	chromium := exec.Command("chromium", flags...)
	chromium.ExtraFiles, chromium.SysProcAttr = []*os.File{theirInput, theirOutput}, &syscall.SysProcAttr{Setpgid: true}
	chromium.Env = append(os.Environ(), "HOME="+c.path("chromium"))
	c.check(chromium.Start())
	theirInput.Close()
	theirOutput.Close()
	b := &browser{cluster: c, base: base, requests: requests, replies: replies, reader: bufio.NewReader(replies)}
	c.Cleanup(func() {
		// It quits when its pipe closes, and tidies up. Its helpers could still be writing to the test's directory.
		requests.Close()
		_ = chromium.Wait()
		poll(func() bool {
			return syscall.Kill(-chromium.Process.Pid, syscall.SIGKILL) != nil || !groupLives(chromium.Process.Pid)
		})
		replies.Close()
		if b.complaints != nil {
			c.Errorf("the pages had faults:\n%s", strings.Join(b.complaints, "\n"))
		}
	})
	var tab struct{ TargetID, SessionID string }
	c.check(json.Unmarshal(b.call("Target.createTarget", `{"url":"about:blank"}`), &tab))
	c.check(json.Unmarshal(b.call("Target.attachToTarget", `{"flatten":true,"targetId":%s}`, tab.TargetID), &tab))
	b.session = tab.SessionID
	b.call("Runtime.enable", "{}")
	b.call("Log.enable", "{}")
	return b
}

func literal(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// withLiterals puts texts in place of each %s in some JSON or JavaScript.
func withLiterals(code string, texts []string) string {
	for i, rest := 0, code; i < len(texts); i++ {
		_, rest, _ = strings.Cut(rest, "%s")
		code = code[:len(code)-len(rest)-2] + literal(texts[i]) + rest
	}
	return code
}

func (b *browser) try(method, params string, texts ...string) devtoolsMessage {
	b.Helper()
	b.calls++
	_, err := fmt.Fprintf(b.requests, `{"id":%d,"sessionId":%q,"method":%q,"params":%s}`+"\x00", b.calls, b.session, method, withLiterals(params, texts))
	b.check(err)
	b.check(b.replies.SetReadDeadline(time.Now().Add(patience)))
	for {
		line, err := b.reader.ReadBytes(0)
		b.check(err)
		var message devtoolsMessage
		var logged struct {
			Entry struct{ Source, Level string }
		}
		b.check(json.Unmarshal(line[:len(line)-1], &message))
		_ = json.Unmarshal(message.Params, &logged)
		if message.ID == b.calls {
			return message
		} else if message.Method == "Runtime.exceptionThrown" || logged.Entry.Level == "error" && logged.Entry.Source != "network" {
			b.complaints = append(b.complaints, string(message.Params))
		}
	}
}

func (b *browser) call(method, params string, texts ...string) json.RawMessage {
	b.Helper()
	reply := b.try(method, params, texts...)
	if reply.Error != nil {
		b.Fatalf("%s: %s", method, reply.Error.Message)
	}
	return reply.Result
}

// eval returns an expression's value as text. That is empty if it fails, as it may between pages.
func (b *browser) eval(expression string, texts ...string) string {
	b.Helper()
	var reply struct{ Result struct{ Value string } }
	code := "(async () => String(await (" + withLiterals(expression, texts) + ")))().catch(() => '')"
	_ = json.Unmarshal(b.try("Runtime.evaluate", `{"awaitPromise":true,"expression":%s}`, code).Result, &reply)
	return reply.Result.Value
}

func (b *browser) until(condition string, texts ...string) {
	b.Helper()
	if !poll(func() bool {
		return b.eval("document.readyState === 'complete' && Boolean("+condition+")", texts...) == "true"
	}) {
		b.Fatalf("never true: %s\non the page:\n%.3000s", withLiterals(condition, texts), b.eval("document.body.innerText"))
	}
}

func (b *browser) open(page string) {
	b.Helper()
	b.call("Page.navigate", `{"url":%s}`, b.base+page)
	b.until("location.href === %s", b.base+page)
}

// sees waits until an element that the selector picks has each phrase.
func (b *browser) sees(selector string, phrases ...string) {
	b.Helper()
	for _, phrase := range phrases {
		b.until("[...document.querySelectorAll(%s)].some(e => e.textContent.includes(%s))", selector, phrase)
	}
}

// click uses the mouse on the first element that the selector picks and that has the phrase.
func (b *browser) click(selector, phrase string) {
	b.Helper()
	b.sees(selector, phrase)
	b.until("!document.querySelector('.loading')")
	at := b.eval(`(e => { e.scrollIntoView({block: "center"}); const r = e.getClientRects()[0]; return '"x":' + (r.x + r.width / 2) + ',"y":' + (r.y + r.height / 2) })
		([...document.querySelectorAll(%s)].find(e => e.textContent.includes(%s)))`, selector, phrase)
	for _, event := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", `{"type":%s,"button":"left","clickCount":1,`+at+"}", event)
	}
}

// fill types over what is in a field.
func (b *browser) fill(name, text string) {
	b.Helper()
	b.until("(e => (e.focus(), e.select(), true))(document.querySelector(%s))", "main [name="+name+"]")
	b.call("Input.insertText", `{"text":%s}`, text)
}

func (b *browser) press(keys ...string) {
	b.Helper()
	for _, key := range keys {
		code := map[string]int{"Tab": 9, "Enter": 13, "Escape": 27}[key]
		text := map[string]string{"Enter": "\r"}[key]
		for _, event := range []string{"keyDown", "keyUp"} {
			b.call("Input.dispatchKeyEvent", fmt.Sprintf(`{"type":%%s,"key":%%s,"text":%%s,"windowsVirtualKeyCode":%d}`, code), event, key, text)
		}
	}
}

// groupLives reports whether a process group has a member that is not a zombie.
func groupLives(group int) bool {
	processes, _ := os.ReadDir("/proc")
	return slices.ContainsFunc(processes, func(entry os.DirEntry) bool {
		pid, _ := strconv.Atoi(entry.Name())
		its, _ := syscall.Getpgid(pid)
		return its == group && alive(pid)
	})
}
