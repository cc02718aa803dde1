package gridfield_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
)

var fenced = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")

// manual returns the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	files, _ := filepath.Glob("docs/*.md")
	pages := map[string]string{}
	for _, file := range append(files, "README.md") {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		pages[file] = string(text)
	}
	return pages
}

// examplesOf returns a page's "sh" blocks as examples.sh, and each block that is marked file=NAME as that file.
// A block that needs other machines, or runs the tests, is marked "sh norun".
func examplesOf(page string) map[string]string {
	files := map[string]string{}
	for _, block := range fenced.FindAllStringSubmatch(page, -1) {
		if _, name, named := strings.Cut(block[1], " file="); named {
			files[name] = block[2]
		} else if block[1] == "sh" {
			// A shell lets the first command of A && B fail.
			files["examples.sh"] += strings.ReplaceAll(block[2], " && ", "; ")
		}
	}
	return files
}

// TestManualExamples runs each page's examples as they are written, in a new home, within its script from pages.txtar.
func TestManualExamples(t *testing.T) {
	t.Parallel()
	scripts, err := txtar.ParseFile("testdata/manual/pages.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for path, page := range manual(t) {
		name, files := filepath.Base(path), examplesOf(page)
		// The benchmark takes an hour.
		if len(files) == 0 || name == "performance.md" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := slices.IndexFunc(scripts.Files, func(f txtar.File) bool { return f.Name == name })
			if i < 0 {
				t.Fatal("the page has examples, and no script in pages.txtar")
			}
			runAtHome(t, string(scripts.Comment)+string(scripts.Files[i].Data), files)
		})
	}
}

func runAtHome(t *testing.T, script string, files map[string]string) {
	c := &cluster{T: t, work: t.TempDir()}
	t.Cleanup(func() { c.check(shutDown(c.path(".local/share/gridfield"))) })
	for name, text := range files {
		c.write(name, text)
	}
	source, err := os.Getwd()
	c.check(err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-c", script)
	shell.Dir, shell.WaitDelay = c.work, time.Second
	shell.Env = []string{"HOME=" + c.work, "SOURCE=" + source, "PATH=" + os.Getenv("PATH"), "GORACE=" + os.Getenv("GORACE"), "LC_ALL=C"}
	trace, err := shell.CombinedOutput()
	if reason, missing := os.ReadFile(c.path("skip")); missing == nil {
		t.Skip(string(reason))
	} else if err != nil {
		printed, _ := os.ReadFile(c.path("out"))
		t.Fatalf("%v:\n%s\nThe examples printed:\n%s", err, trace, printed[max(0, len(printed)-2000):])
	}
}

func TestManualLinks(t *testing.T) {
	link, heading, dropped := regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	pages := manual(t)
	for path, page := range pages {
		if path != "README.md" && !strings.Contains(pages["README.md"], "("+path+")") {
			t.Errorf("the README does not lead to %s", path)
		}
		for _, found := range link.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
			target, anchor := path, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(path), found[1])
			}
			isAnchor := func(h []string) bool {
				return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			}
			_, err := os.Stat(target)
			if !strings.Contains(found[1], "://") && (err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), isAnchor)) {
				t.Errorf("%s: %s leads nowhere", path, found[0])
			}
		}
	}
}

// TestManualNamesRealCommands covers what is not run: the commands in tables, in sentences and in "norun" blocks.
func TestManualNamesRealCommands(t *testing.T) {
	t.Parallel()
	mention := regexp.MustCompile("(?m)(?:^ *|`)(gfrun|gfd [a-z]+|gf (?:flow )?[a-z]+)\\b([^`'#|&\n]*)")
	longFlag := regexp.MustCompile(`--[a-z][a-z-]*`)
	helps := map[string]string{}
	for path, page := range manual(t) {
		for _, found := range mention.FindAllStringSubmatch(page, -1) {
			command := found[1]
			if _, asked := helps[command]; !asked {
				words := append(strings.Fields(command), "--help")
				help, err := exec.CommandContext(t.Context(), words[0], words[1:]...).Output()
				if helps[command] = string(help); err != nil {
					t.Errorf("%s: %s --help: %v", path, command, err)
				}
			}
			own, _, _ := strings.Cut(found[2], " -- ")
			for _, flag := range longFlag.FindAllString(own, -1) {
				if flag != "--help" && !slices.Contains(longFlag.FindAllString(helps[command], -1), flag) {
					t.Errorf("%s: %s has no flag %s", path, command, flag)
				}
			}
		}
	}
}
