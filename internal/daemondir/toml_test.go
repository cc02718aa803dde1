package daemondir

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"gridfield/internal/session"
)

func read(t *testing.T, text string) (Settings, error) {
	dir := Dir(t.TempDir())
	if err := os.WriteFile(dir.Join(SettingsFile), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir.Settings()
}

func TestSettingsAreReadAsWritten(t *testing.T) {
	dir := Dir(t.TempDir())
	for _, want := range []Settings{
		{}, {Memory: 1<<30 + 1},
		{Listen: "[::]:9", Advertise: "head", Site: "east", Slots: 3, Memory: 5 << 40, Disks: []string{"/it's \"a\"\n#disk", "/é"}},
	} {
		if err := dir.SetSettings(session.Node, want); err != nil {
			t.Fatal(err)
		}
		if got, err := dir.Settings(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestEveryExampleWorksOnceUncommented(t *testing.T) {
	dir := Dir(t.TempDir())
	if err := dir.SetSettings(session.Node, Settings{}); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(dir.Join(SettingsFile))
	got, err := read(t, regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(string(text), "$1"))
	if err != nil || got.Listen != ":7612" || got.Memory != 64<<30 || len(got.Disks) != 2 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSettingsAsAnEditorSavesThem(t *testing.T) {
	got, err := read(t, "\uFEFF# mine\r\n\r\n  Slots = 4 # few\r\nmemory = 4096\r\nsite=\"x\"")
	if want := (Settings{Slots: 4, Memory: 4096, Site: "x"}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadSettingsAreNamedByLine(t *testing.T) {
	for text, want := range map[string]string{
		"\n\nadvertize = 'a'":            ":3: there is no key advertize; the nearest is advertise",
		"mem = '1G'":                     ":1: there is no key mem; the nearest is memory",
		"slots = 1\n[node]\ndisk = 1":    ":2: there is no key node",
		"#\nslots = 'many'":              "write it as in: slots = 8",
		"site = east":                    "write it as in: site = 'local'",
		"disks = '/a'":                   "write it as in: disks = [",
		"\nmemory = 'lots'":              ":2: want a size",
		"\nslots = -1":                   ":2: slots: want",
		"slots = 1\nslots = 2":           ":2: ",
		"#listen = 1\nlisten = 'a:b'":    ":2: listen: want a port",
		"disks = ['data']":               "not an absolute path",
		"disks = ['/a', '/a/']":          "twice",
		strings.Repeat("#\n", 1<<16):     "limit of 64 KiB",
		"a=" + strings.Repeat("[", 60e3): ":1: ",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "daemondir") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add("listen = ':1'\nslots = 2\nmemory = '1G'\ndisks = ['/a']\n[x]\n")
	f.Fuzz(func(t *testing.T, text string) {
		settings, line, err := parseSettings([]byte(text))
		if err == nil && settings.Check() != nil || err != nil && (line < 1 || line > strings.Count(text, "\n")+1) {
			t.Fatalf("got %+v, and at line %d: %v", settings, line, err)
		}
	})
}
