package torture

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gridfield/torture/rig"
)

var mutate = flag.Bool("mutate", false, "run TestMutationsAreCaught, which takes many minutes")

// mutation breaks a promise on purpose, by edits that only one build sees.
type mutation struct {
	name string
	// caughtBy are the checks that may be the first to notice.
	caughtBy []promise
	edits    []edit
}

// edit replaces text that occurs once in a file, whose path starts at the top of the module.
type edit struct{ file, old, new string }

// apply returns the text of each file that the mutation changes, by absolute path.
func (m mutation) apply() (map[string]string, error) {
	texts := map[string]string{}
	for _, e := range m.edits {
		path, err := filepath.Abs(filepath.Join("..", e.file))
		if err != nil {
			return nil, err
		}
		if texts[path] == "" {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			texts[path] = string(text)
		}
		if count := strings.Count(texts[path], e.old); count != 1 {
			return nil, fmt.Errorf("%s has %q %d times, not once", e.file, e.old, count)
		}
		texts[path] = strings.Replace(texts[path], e.old, e.new, 1)
	}
	return texts, nil
}

func TestMutationsStillApply(t *testing.T) {
	for _, m := range mutations {
		if _, err := m.apply(); err != nil {
			t.Errorf("%s: %v; bring the mutation up to date", m.name, err)
		}
	}
}

var brokenLine = regexp.MustCompile(`BROKEN \[([^]]+)\].{0,200}`)

func TestMutationsAreCaught(t *testing.T) {
	if !*mutate {
		t.Skip("needs -mutate")
	}
	rig.SkipUnlessPossible(t)
	for _, m := range mutations {
		t.Run(m.name, func(t *testing.T) {
			overlay := m.overlay(t)
			// A run ends at the first broken promise. Some mutations show only when faults meet in a certain way.
			const seeds = 3
			for try := range uint64(seeds) {
				torture := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-run=^TestTorture$", ".",
					fmt.Sprint("-seed=", *seed+try), fmt.Sprint("-length=", *length<<try))
				torture.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
				out, err := torture.CombinedOutput()
				if err == nil {
					continue
				}
				for _, found := range brokenLine.FindAllStringSubmatch(string(out), -1) {
					if slices.Contains(m.caughtBy, promise(found[1])) {
						t.Logf("seed %d: %s", *seed+try, found[0])
						return
					}
				}
				t.Fatalf("it failed, but not by any of %q:\n%s", m.caughtBy, out)
			}
			t.Fatalf("%d seeds passed", seeds)
		})
	}
}

// overlay writes the file that go build -overlay takes.
func (m mutation) overlay(t *testing.T) string {
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	texts, err := m.apply()
	if err != nil {
		t.Fatal(err)
	}
	replace := map[string]string{}
	for path, text := range texts {
		replace[path] = write(fmt.Sprint(len(replace), ".go"), []byte(text))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err != nil {
		t.Fatal(err)
	}
	return write("overlay.json", overlay)
}
