package gridfield_test

import (
	"bufio"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// console starts one, as the cluster's owner unless a profile is given, and returns its URL.
func (c *cluster) console(profile ...string) (string, *process) {
	p := c.start("env", "GF_CONFIG="+append(profile, c.profile())[0], "gf", "console")
	url, err := bufio.NewReader(p.stdout).ReadString('\n')
	c.check(err)
	return strings.TrimSpace(url), p
}

func newConsoleBrowser(t *testing.T, nodes int, flags ...string) (*browser, *process) {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("chromium is not on PATH")
	}
	c := newCluster(t, nodes, flags...)
	url, console := c.console()
	return c.newBrowser(url), console
}

func TestConsoleRunsJobs(t *testing.T) {
	b, _ := newConsoleBrowser(t, 2)
	b.open("jobs")
	b.sees("#active", "Nothing is running or waiting")
	b.click("a", "Submit a job")
	b.fill("command", `sh -c 'echo "<b>task</b> $GF_RANK"; echo warning >&2; `+atGate+`echo late; sleep 999'`)
	b.fill("mem", "much")
	b.click("button", "Submit")
	b.sees("output", "--mem much: want a size")
	b.fill("mem", "64M")
	b.fill("array", "1-2")
	b.click("button", "Show where")
	b.sees("output", "RANK", "n2")
	b.click("label", "Hold it")
	b.click("button", "Submit")
	b.sees("#state", "held")
	b.sees("#why", strings.Split(strings.TrimSpace(b.run("gf", "why", "1")), "\n")...)

	b.click("button", "Release")
	b.sees("#state", "running")
	b.until("document.querySelectorAll('.task.running').length === 2")
	b.sees(":focus", "Hold")
	b.click(".tabs a", "Logs")
	b.sees(".log", "<b>task</b> 1")
	b.sees(".log .stderr", "warning")
	b.eval("getSelection().selectAllChildren(document.querySelector('.log span'))")
	b.openGate()
	b.sees(".log", "late")
	b.until("getSelection().toString().includes('task') && !document.querySelector('.log b')")
	pids := b.awaitPIDs(2)

	b.click("#cancel button", "Cancel")
	b.sees("dialog[open]", "Cancel job 1?")
	b.press("Escape")
	b.sees(":focus", "Cancel")
	b.same(string(b.lastJob().State), "running")
	b.press("Enter")
	b.sees("dialog[open] :focus", "Go back")
	b.press("Tab", "Enter")
	b.sees("#state", "cancelled")
	b.awaitGone(pids)
	b.eval("history.back()")
	b.until("document.querySelectorAll('.task.stopped').length === 2")

	b.submit("sh", "-c", "cat needed")
	b.open("jobs/2?tab=logs")
	b.sees(".log", "No such file")
	b.write("needed", "here now")
	b.click("button", "Retry")
	b.sees("#state", "done")
	b.sees(".log", "here now")

	b.click("nav a", "Reports")
	b.sees("#totals tbody", strings.Fields(strings.Split(b.run("gf", "acct"), "\n")[1])...)
	b.until("document.querySelector('.chart rect').getBoundingClientRect().height > 0")
	b.drawsAWorkflow()
}

func (b *browser) drawsAWorkflow() {
	b.putLog(10_000, 4)
	b.write("Makeflow", "never: broken\n\tcp broken never\nbroken: lines\n\tfalse\nlines: $(each a.log)\n\twc -l <a.log >lines\n")
	b.run("gf", "flow", "run", "--dir", "/", "lines")
	b.start("gf", "flow", "run", "--dir", "/").finish(1)
	b.open("jobs/3")
	b.sees(".box.done", "lines", "4 done")
	b.click(".tabs a", "Timeline")
	b.until("document.querySelectorAll('.task.local').length === 4")
	b.open("jobs/4")
	b.sees(".box.fresh", "lines", "4 up to date")
	b.sees(".box.waiting", "never")
	b.until("document.querySelectorAll('.edges path').length === 2")
	b.click(".box.failed", "broken")
	b.sees("#tasks tbody", "Makeflow:3", "failed")
}

func TestConsoleShowsFilesAndTrouble(t *testing.T) {
	b, console := newConsoleBrowser(t, 3, "--set", "repair.delay=1h")
	log := b.putLog(100_000, 6)
	const markup = `<img src=x onerror="document.title='run'">`
	b.write("page", markup+"\x1b[2J\u202e")
	for name, shown := range map[string]string{
		markup + ".html": markup + ".html", "caf\xe9 100% ?#&+\\": `"caf\xe9 100% ?#&+\\"`, "a\nb\u202etxt.exe": `"a\nb\u202etxt.exe"`,
	} {
		b.run("gf", "put", "page", "/odd/"+name)
		b.open("files/odd")
		b.click("a.entry", shown)
		b.sees("h1", shown)
		b.sees("#preview pre", markup+`␛[2J\u202e`)
		b.same(b.eval("document.querySelectorAll('main img').length"), "0")
		b.same(b.eval("fetch(document.querySelector('[data-download]').href).then(r => r.text())"), markup+"\x1b[2J\u202e")
	}

	b.click("nav a", "Files")
	b.sees("a.entry", "odd")
	b.press("/")
	b.call("Input.insertText", `{"text":"a."}`)
	b.press("Enter")
	b.until("document.querySelectorAll('a.entry').length === 1")
	b.click("a.entry", "a.log")
	b.sees("#preview pre", log[:1000])
	b.click("#preview a", "Last")
	b.sees("#preview pre", log[len(log)-1000:])
	b.sees("#fragments tr", strings.Join(b.where("/a.log")[5].Nodes, ", "))
	b.fill("copies", "3")
	b.press("Enter")
	b.sees("#rule", "3 copies")
	b.run("gf", "rep", "--wait", "/a.log")
	b.same(strings.Join(slices.Sorted(slices.Values(b.where("/a.log")[0].Nodes)), " "), "n1 n2 n3")

	b.click("nav a", "Overview")
	b.sees("#nodes-up", "3 of 3")
	b.eval("(document.querySelector('#site-local a').focus(), getSelection().selectAllChildren(document.querySelector('#node-n3 th')))")
	b.kill("n2")
	b.sees("#node-n2", "down")
	b.sees("#short tr", "/a.log", "6 fragments short", "2 of 3")
	b.sees(":focus", "Site local")
	b.same(b.eval("getSelection()"), "n3")

	b.kill("m1")
	b.sees("#banner", "out of date")
	b.sees("#nodes-up", "2 of 3")
	b.restart()
	b.sees("#nodes-up", "3 of 3")
	b.sees("#banner:empty", "")
	console.signal(syscall.SIGTERM)
	console.finish(0)
	b.sees("#banner", "The console has stopped")
}
