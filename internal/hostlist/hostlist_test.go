package hostlist

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func describe(hosts []Host, err error) string {
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, h := range hosts {
		words = append(words, fmt.Sprintf("%s>%s/%s/%d", h.Login, h.Node(), h.Site, h.Slots))
	}
	return strings.ReplaceAll(strings.Join(words, " "), "//0", "")
}

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"a,b c,,":          "a b c",
		"n[08-10,3],m":     "n08 n09 n10 n3 m",
		"n[9-10]":          "n9 n10",
		"r[1-2]n[1-2].lab": "r1n1.lab r1n2.lab r2n1.lab r2n2.lab",
	} {
		if got, err := Expand(list); strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, %v; want %s", list, got, err, want)
		}
	}
}

func TestRead(t *testing.T) {
	for list, want := range map[string]string{
		"me@A.lab,b,B,fd00::1":       "me@A.lab>a.lab b>b fd00::1>ip-fd00--1",
		"me@realm@a":                 "me@realm@a>a",
		"me@a,you@a":                 "a is named twice",
		",,":                         "names no host",
		"n[1-":                       "brackets do not match",
		"n1]":                        "brackets do not match",
		"n[3-1]":                     "want rising numbers",
		"n[]":                        "want rising numbers",
		"n[[1]]":                     "want rising numbers",
		"n[1-2000000000]":            "at most 1024 hosts",
		strings.Repeat("[0-9]", 999): "at most 1024 hosts",
		"a:22":                       "a port belongs in",
		"-v":                         "not a host's name",
		"a;b":                        "not a host's name",
		"fe80::1%$(id)":              "not a host's name",
		"-l@a":                       "not a user's name",
		"@absent":                    "no such file",
		"/dev/zero":                  "larger than 4 MiB",
	} {
		if got := describe(Read(list)); !strings.Contains(got, want) {
			t.Errorf("%.40s: got %q, want %q", list, got, want)
		}
	}
}

func TestReadFile(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff# lab\r\n\r\nn[1-2] Site=a slots=4 # old\r\nme@b\rme@b": "n1>n1/a/4 n2>n2/a/4 me@b>b",
		"\xff\xfea\x00\n\x00b\x00":                                     "a>a b>b",
		"a\nb slots=0":                                                 "line 2: slots=0",
		"a cpus=2":                                                     "want site=NAME or slots=N",
		"site=a":                                                       "want the host first",
		"# none\n":                                                     "names no host",
		strings.Repeat("n[1-1000]\n", 1000):                            "at most 1024 hosts",
	} {
		path := filepath.Join(t.TempDir(), "hosts")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := describe(Read(path)); !strings.Contains(got, want) {
			t.Errorf("%.40q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("me@n[01-3,7].lab,::1 site=a slots=2")
	harmless := regexp.MustCompile(`^[\w:][\w.@:-]*$`)
	f.Fuzz(func(t *testing.T, line string) {
		r := &reader{byNode: map[string]Host{}}
		_ = r.addLine(line)
		for _, h := range r.hosts {
			if !harmless.MatchString(h.Login) || len(r.hosts) > MaxHosts {
				t.Fatalf("%q is one of %d hosts", h.Login, len(r.hosts))
			}
		}
	})
}
