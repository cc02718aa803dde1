package gridfield_test

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"regexp"
	"strings"
	"testing"
)

// fetch makes a request that must get that status. Headers are names and values by turns. With a form, it is a POST.
func (c *cluster) fetch(status int, address string, form url.Values, headers ...string) (string, http.Header) {
	c.Helper()
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[form == nil]
	request, err := http.NewRequestWithContext(c.Context(), method, address, strings.NewReader(form.Encode()))
	c.check(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	c.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if c.check(err); response.StatusCode != status {
		c.Fatalf("%s %s %q: status %d, want %d: %.2000s", method, address, headers, response.StatusCode, status, body)
	}
	return string(body), response.Header
}

func (c *cluster) page(status int, address string, phrases ...string) string {
	c.Helper()
	body, _ := c.fetch(status, address, nil)
	for _, phrase := range phrases {
		if !strings.Contains(html.UnescapeString(body), phrase) {
			c.Fatalf("%s lacks %q:\n%.4000s", address, phrase, body)
		}
	}
	return body
}

func TestConsoleGuards(t *testing.T) {
	c := newCluster(t, 1)
	base, _ := c.console()
	parts := regexp.MustCompile(`^(http://127\.0\.0\.1:(\d+))/(\w{26})/$`).FindStringSubmatch(base)
	if parts == nil {
		t.Fatalf("the URL is %q", base)
	}
	origin, job := parts[1], url.Values{"command": {"true"}}
	for _, start := range []string{origin + "/", origin + "/" + parts[3][1:] + "/", origin + "/" + parts[3] + "A/"} {
		for _, page := range []string{"", "jobs", "static/main.js", "acct.csv"} {
			if body := c.page(http.StatusForbidden, start+page); strings.Contains(body, parts[3]) {
				t.Errorf("a refusal gives the token away: %s", body)
			}
		}
		c.fetch(http.StatusForbidden, start+"submit", job)
	}
	for _, header := range [][]string{
		{"Host", "example.invalid:" + parts[2]}, {"Host", "localhost.example.invalid"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "null"},
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
	} {
		c.fetch(http.StatusForbidden, base, nil, header...)
		c.fetch(http.StatusForbidden, base+"submit", job, header...)
	}
	c.fetch(http.StatusOK, base, nil, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
	c.fetch(http.StatusForbidden, base+"acct.csv", nil, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
	c.fetch(http.StatusRequestEntityTooLarge, base+"submit", url.Values{"command": {"echo " + strings.Repeat("x", 64<<10)}})
	for _, command := range []string{"", "echo 'open", "--help", "--no-such-flag true", "./absent"} {
		c.fetch(http.StatusBadRequest, base+"submit", url.Values{"command": {command}})
	}
	c.page(http.StatusOK, base+"submit?command=true")
	c.same(c.run("gf", "jobs"), "")

	// As through a tunnel.
	c.fetch(http.StatusCreated, base+"submit", url.Values{"command": {"--hold true"}}, "Host", "localhost:9", "Origin", "http://localhost:9")
	c.page(http.StatusNotFound, base+"jobs/1/cancel")
	c.same(string(c.lastJob().State), "held")

	c.write("a.svg", "<svg onload='alert(1)'/>")
	c.run("gf", "put", "a.svg", "/\"é\n.svg")
	body, header := c.fetch(http.StatusPartialContent, base+"download/%22%C3%A9%0A.svg", nil, "Range", "bytes=1-3")
	c.same(body, "svg")
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment; filename*=utf-8''%22%C3%A9_.svg", "Set-Cookie": "",
		"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store",
	} {
		c.same(header.Get(name), want)
	}
	if policy := header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	c.fails(1, []string{"address already in use"}, "gf", "console", "--port", parts[2])
	c.fails(2, []string{"--port 65536"}, "gf", "console", "--port", "65536")
}

func TestConsoleHasOnlyItsUsersRights(t *testing.T) {
	c := newCluster(t, 2)
	me, err := user.Current()
	c.check(err)
	c.run("gf", "user", "add", "guest", "--profile", "guest.json", "--allow-root", "--account", me.Username)
	c.putLog(1000, 1)
	c.run("gf", "chmod", "600", "/a.log")
	c.write("Makeflow", "secret:\n\ttouch secret\n")
	c.run("gf", "flow", "run", "--name", "=1+1")
	owner, _ := c.console()
	guest, _ := c.console(c.path("guest.json"))
	for _, page := range []string{"jobs/1", "jobs/1?part=graph", "jobs/1/stdout", "download/a.log", "files/a.log?part=preview", "files/a.log?part=fragments"} {
		c.page(http.StatusOK, owner+page)
		c.page(http.StatusForbidden, guest+page, "You do not have permission")
	}
	c.fetch(http.StatusForbidden, guest+"copies/a.log", url.Values{"copies": {"1"}})
	c.fetch(http.StatusForbidden, guest+"jobs/1/cancel", url.Values{})
	c.page(http.StatusOK, guest+"reports", "Nothing to report")
	c.page(http.StatusOK, owner+"reports?since=soon", "--since soon: want a time")
	c.same(c.page(http.StatusOK, owner+"acct.csv?by=job,day", ",'=1+1,"), c.run("gf", "acct", "--csv", "--by", "job,day"))

	c.kill("n2")
	c.await("a file is short", func() bool { return strings.Contains(c.page(http.StatusOK, owner+"?part=short"), "/a.log") })
	c.page(http.StatusOK, guest+"?part=short", "None that you may read")
}

func TestConsolePagesADirectory(t *testing.T) {
	c := newCluster(t, 1)
	c.check(os.Mkdir(c.path("many"), 0o700))
	for i := range 450 {
		c.write(fmt.Sprintf("many/%c%d", 'a'+i%2, i), "")
	}
	c.run("gf", "put", "-r", "many", "/")
	base, _ := c.console()
	entry, next := regexp.MustCompile(`class="entry [^>]*>([^<]*)`), regexp.MustCompile(`rel="next" href="/\w+/([^"]*)`)
	for _, prefix := range []string{"", "b", "a10"} {
		var listed strings.Builder
		for link := []string{"", "files/many?q=" + prefix}; link != nil; {
			body := c.page(http.StatusOK, base+html.UnescapeString(link[1]))
			for _, name := range entry.FindAllStringSubmatch(body, -1) {
				listed.WriteString("/many/" + name[1] + "\n")
			}
			link = next.FindStringSubmatch(body)
		}
		c.same(listed.String(), c.run("gf", "ls", "/many/"+prefix+"*"))
	}
}

// followed is what a job's Logs tab has been sent.
type followed struct {
	*cluster
	events  *json.Decoder
	text    string
	skipped bool
}

func (c *cluster) follow(address string) *followed {
	response, err := (&http.Client{Timeout: patience}).Get(address)
	c.check(err)
	c.Cleanup(func() { response.Body.Close() })
	return &followed{cluster: c, events: json.NewDecoder(response.Body)}
}

func (f *followed) until(ending string) {
	f.Helper()
	for !strings.HasSuffix(f.text, ending) {
		var event struct {
			Skipped bool
			Pieces  []struct{ Text string }
		}
		f.check(f.events.Decode(&event))
		f.skipped = f.skipped || event.Skipped
		for _, piece := range event.Pieces {
			f.text += piece.Text
		}
	}
}

func TestConsoleShowsTheEndOfALog(t *testing.T) {
	c := newCluster(t, 3)
	base, _ := c.console()
	c.submit("sh", "-c", `echo $GF_NODE >node; seq 1000000; `+atGate+`echo late`)
	whole := c.run("seq", "1000000")
	c.awaitLogs("1", whole)
	running := c.follow(base + "jobs/1/follow")
	running.until("\n1000000\n")
	// What the second attempt writes again is not shown again.
	c.kill(strings.TrimSpace(c.run("cat", "node")))
	c.awaitPIDs(2)
	c.openGate()
	running.until("late\n")

	c.run("gf", "wait", "1")
	whole += "late\n"
	c.same(c.page(http.StatusOK, base+"jobs/1/stdout"), whole)
	ended := c.follow(base + "jobs/1/follow")
	ended.until("late\n")
	for _, log := range []*followed{running, ended} {
		if !log.skipped || len(log.text) < 127<<10 || len(log.text) > 129<<10 || !strings.HasSuffix(whole, "\n"+log.text) {
			t.Errorf("skipped is %v, and %d bytes start with %.100q", log.skipped, len(log.text), log.text)
		}
	}
}
