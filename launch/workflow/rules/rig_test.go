package rules_test

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"gridfield/launch/workflow/dag"
	"gridfield/launch/workflow/rules"
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

const home = "/home/u"

// world has cluster files by absolute path, and local ones as the caller spells them.
type world struct {
	dirs  [2]map[string]map[string]bool
	links map[string]string
	calls int
}

// newWorld takes paths in the cluster, and local ones after "local:". link:PATH->TARGET is one that leads nowhere yet.
func newWorld(paths ...string) *world {
	w := &world{dirs: [2]map[string]map[string]bool{{}, {}}, links: map[string]string{}}
	for _, p := range paths {
		w.add(p)
	}
	return w
}

func (w *world) add(p string) {
	side := rules.Cluster
	if rest, found := strings.CutPrefix(p, "link:"); found {
		link, target, _ := strings.Cut(rest, "->")
		w.links[path.Join(home, link)] = target
		return
	}
	if local, found := strings.CutPrefix(p, "local:"); found {
		side, p = rules.Local, local
	} else if !path.IsAbs(p) {
		p = path.Join(home, p)
	}
	for isDir := false; p != "/" && p != "."; p, isDir = path.Dir(p), true {
		if w.dirs[side][path.Dir(p)] == nil {
			w.dirs[side][path.Dir(p)] = map[string]bool{}
		}
		w.dirs[side][path.Dir(p)][path.Base(p)] = isDir
	}
}

func (w *world) List(side rules.Side, dirs []string) (listings []rules.Listing, _ error) {
	w.calls++
	for _, dir := range dirs {
		listing := rules.Listing{Denied: path.Base(dir) == "closed", Links: map[string]string{}}
		for link, target := range w.links {
			if side == rules.Cluster && path.Dir(link) == dir {
				listing.Links[path.Base(link)] = target
			}
		}
		for name, isDir := range w.dirs[side][dir] {
			if !listing.Denied {
				listing.Entries = append(listing.Entries, rules.Entry{Name: name, Dir: isDir})
			}
		}
		listings = append(listings, listing)
	}
	return listings, nil
}

func (w *world) Stat(side rules.Side, p string) (*rules.Entry, error) {
	if isDir, found := w.dirs[side][path.Dir(p)][path.Base(p)]; found {
		return &rules.Entry{Name: path.Base(p), Dir: isDir}, nil
	}
	return nil, nil
}

func (w *world) Links(paths []string) (targets []string, _ error) {
	for _, p := range paths {
		targets = append(targets, w.links[p])
	}
	return targets, nil
}

// load takes targets and NAME=VALUE, as the command line does.
func (w *world) load(text string, args ...string) (*dag.Graph, error) {
	options := rules.Options{Dir: home, Files: w, Environment: []string{"HOME=/h", "PATH=/bin"}}
	for _, arg := range args {
		if strings.Contains(arg, "=") {
			options.Variables = append(options.Variables, arg)
		} else {
			options.Targets = append(options.Targets, arg)
		}
	}
	return rules.Load("F", []byte(text), options)
}

// loadTwice also checks that the graph is sound, and the same once its outputs exist.
func (w *world) loadTwice(t tester, text string, args ...string) *dag.Graph {
	t.Helper()
	first, err := w.load(text, args...)
	if err != nil {
		t.Fatalf("%v", err)
	}
	checkGraph(t, first)
	for _, step := range first.Steps {
		for _, output := range step.Outputs {
			w.add(first.Files[output].Path)
		}
	}
	second, err := w.load(text, args...)
	if err != nil {
		t.Fatalf("the second run: %v", err)
	}
	if describe(second) != describe(first) {
		t.Fatalf("the first run has\n%s\nand the second\n%s", describe(first), describe(second))
	}
	return first
}

func checkGraph(t tester, g *dag.Graph) {
	t.Helper()
	seen := map[string]bool{}
	for _, f := range g.Files {
		if seen[f.Name] || f.Name != path.Clean(f.Name) || path.IsAbs(f.Name) || strings.HasPrefix(f.Name+"/", "../") || f.Name == "." || (f.Path == "") == (f.Local == "") {
			t.Fatalf("bad file %+v", f)
		}
		seen[f.Name] = true
	}
	used := map[int]bool{}
	for i, step := range g.Steps {
		own := map[int]bool{}
		for _, f := range slices.Concat(step.Inputs, step.SplitInputs, step.Outputs) {
			if own[f] || used[f] && slices.Contains(step.Outputs, f) {
				t.Fatalf("%s: %s is listed twice, or is used before it is made", step.Place, g.Files[f].Name)
			}
			own[f] = true
		}
		if maps.Copy(used, own); slices.ContainsFunc(step.After, func(other int) bool { return other >= i }) {
			t.Fatalf("%s is before a step that it waits for", step.Place)
		}
	}
}

// describe gives a line for each step: OUTPUTS < INPUTS | COMMAND, and then what else is set.
func describe(g *dag.Graph) string {
	var lines []string
	for _, step := range g.Steps {
		var words []string
		list := func(format string, files []int) {
			for _, i := range files {
				name := g.Files[i].Name
				if local := g.Files[i].Local; local != "" {
					name = "local:" + local
				}
				words = append(words, fmt.Sprintf(format, name))
			}
		}
		list("%s", step.Outputs)
		words = append(words, "<")
		list("each:%s", step.SplitInputs)
		list("%s", step.Inputs)
		words = append(words, "|", step.Command)
		note := func(isSet bool, name string, value any) {
			if isSet {
				words = append(words, fmt.Sprintf("[%s %v]", name, value))
			}
		}
		note(step.Env != nil, "env", strings.Join(step.Env, ","))
		note(step.After != nil, "after", step.After)
		note(step.CPUs != 0, "cpus", step.CPUs)
		note(step.Memory != 0, "MiB", step.Memory>>20)
		note(step.TimeLimit != 0, "time", step.TimeLimit)
		if step.OutHeader != nil {
			note(true, "header", *step.OutHeader)
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return strings.Join(lines, "\n")
}
