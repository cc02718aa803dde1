package rules_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridfield/launch/workflow/dag"
	"gridfield/launch/workflow/rules"
)

// A random graph, written in any order and with any spelling, is read back as it was.
func TestGraphsAreReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
		spell := func(name string) string {
			return fmt.Sprintf(pick(`"%s"`, `'./%s'`, `"$(HERE)/%s"`, `"gf:/home/u/%s"`, `"../u/%s"`), name)
		}
		known, want := []string{"src 0", "d/src"}, map[string][]string{}
		var written []string
		for i := range rapid.IntRange(1, 12).Draw(t, "rules") {
			inputs := rapid.SliceOfDistinct(rapid.SampledFrom(known), rapid.ID).Draw(t, "inputs")
			name := fmt.Sprint(pick("f", "d/f", "a b", "é;#"), i)
			text := spell(name) + pick(":", " :", " &:")
			for _, input := range inputs {
				text += pick(" ", "\t", " \\\n  ") + spell(input)
			}
			written = append(written, text+pick(" ; ", "\n\t", " # note\n\n  ")+"run\n")
			known, want[name] = append(known, name), inputs
		}
		text := "HERE = .\n" + strings.Join(rapid.Permutation(written).Draw(t, "order"), "")
		g := newWorld("src 0", "d/src").loadTwice(t, pick("", "\ufeff")+strings.ReplaceAll(text, "\n", pick("\n", "\r\n")))
		if len(g.Steps) != len(want) {
			t.Fatalf("%d steps, want %d", len(g.Steps), len(want))
		}
		for _, step := range g.Steps {
			var got []string
			for _, i := range step.Inputs {
				got = append(got, g.Files[i].Name)
			}
			if name := g.Files[step.Outputs[0]].Name; !slices.Equal(got, want[name]) {
				t.Fatalf("%s has inputs %q, want %q", name, got, want[name])
			}
		}
	})
}

// Whatever a wildcard matches of a workflow's own outputs, the second run has the graph of the first.
func TestWildcardsAreStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
		side, to := pick("", "local:"), pick("%.up.txt", "out/%.txt", "%.n", "./x%.txt")
		text := fmt.Sprintf("IN %s $(wildcard %s)\nall: $(patsubst %%.txt,%s,$(IN))\n%s: %%.txt\n\tup $<\n%s: %s\n\tcat $^\nlast.txt: %s\n\tcat $^\n",
			pick("=", ":="), pick("*.txt", "?.txt */*.txt", "*.txt */*.txt"), to, to,
			pick("sum.txt", "d/sum.txt"), pick("*.txt", "*", "d", "$(IN)", "$(wildcard */*)"), pick("*.txt", "*/*", "d/"))
		newWorld(side+"a.txt", side+"b.txt", side+"d/c.txt").loadTwice(t, text)
	})
}

func TestFunctionsAgreeWithMake(t *testing.T) {
	if out, _ := exec.CommandContext(t.Context(), "make", "--version").Output(); !strings.Contains(string(out), "GNU Make") {
		t.Skip("GNU make is not installed")
	}
	text := "L = b.c d/a.c  x.tar.gz /r/e b.c\nE =\nS := $(E) $(E)\nC := ,\nN = L\nswap = $(2)-$1\n" +
		"reverse = $(if $(1),$(call reverse,$(wordlist 2,9,$(1))) $(firstword $(1)))\nall:\n"
	for _, call := range []string{
		"$(subst .c,.o,$L)", "$(subst $(S),$(C),$(strip $L))", "$(patsubst %.c,o/%.o,$L)", "$(patsubst b.c,z,$L)", "$(L:.c=.o)", "${L:d/%=%}", "$($(N):.c=)",
		"$(findstring tar,$L)", "$(filter %.c /r/e,$L)", "$(filter-out %.c,$L)", "$(sort $L)", "$(word 2,$L)", "$(word 9,$L)", "$(wordlist 2,3,$L)",
		"$(wordlist 4,2,$L)", "$(words $L)", "$(firstword $L)", "$(lastword $L)", "$(lastword $E)", "$(dir $L)", "$(notdir $L)", "$(suffix $L)", "$(basename $L)",
		"$(addprefix p/,$L)", "$(addsuffix .s,$L)", "$(join 1 2,$L)", "$(foreach a,1 2,$(foreach b,x y,$a$(b)))", "$(if $(UNSET),y,n)", "$(if $L,y)",
		"$(or $E,b,c)", "$(and a,b)", "$(and $E,b)", "$(call swap,a,b)", "$(call reverse,1 2 3)",
	} {
		text += "\t@echo [ " + call + " ]\n"
	}
	peer := exec.CommandContext(t.Context(), "make", "-s", "-f", "-")
	peer.Dir, peer.Stdin, peer.Env = t.TempDir(), strings.NewReader(text), []string{"PATH=/usr/bin:/bin"}
	want, err := peer.Output()
	if err != nil {
		t.Fatal(err)
	}
	got, err := exec.CommandContext(t.Context(), "/bin/sh", "-c", newWorld().loadTwice(t, text).Steps[0].Command).Output()
	if err != nil || string(got) != string(want) {
		t.Errorf("got %v\n%s\nwant\n%s", err, got, want)
	}
}

func TestDirectoriesAreListedTogether(t *testing.T) {
	w, text := newWorld(), "%.n: %.txt\n\tn\n"
	for i := range 50 {
		w.add(fmt.Sprintf("d%d/a", i))
		w.add(fmt.Sprintf("e%d/b.txt", i))
		text += fmt.Sprintf("o%d: d%[1]d/a e%[1]d/b.n\n\tcat\n", i)
	}
	if g, err := w.load(text); err != nil || len(g.Steps) != 100 || w.calls != 1 {
		t.Errorf("%d calls: %v", w.calls, err)
	}
}

func withoutCluster(file, text string) (*dag.Graph, error) {
	return rules.Load(file, []byte(text), rules.Options{Dir: "/w", Files: newWorld("local:l/c", "local:b.txt"), NoCluster: true})
}

func TestKindsAndPlaces(t *testing.T) {
	g, err := withoutCluster("Makeflow", "a: x.n\n\tLOCAL sort $<\n%.n: %.txt\n\twc $<\nCATEGORY=big\nb: a\n\tcp a b\n")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, step := range g.Steps {
		got = append(got, step.Place+" "+step.Kind)
	}
	if want := []string{"Makeflow:3 wc $<", "Makeflow:1 sort", "Makeflow:6 big"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzLoad(f *testing.F) {
	for _, c := range accepted {
		f.Add(c.text)
	}
	for _, c := range refused {
		if len(c.text) < 100 {
			f.Add(c.text)
		}
	}
	f.Add(eachHostile + `sh -c 'cat $<' "$(@D)" \$@`)
	f.Fuzz(func(t *testing.T, text string) {
		g, err := newWorld("in", "a.txt", "d/x.c", "/d/b", "-a b.in", "local:l/c").load(text)
		if err == nil {
			checkGraph(t, g)
		} else if !strings.HasPrefix(err.Error(), "F:") || strings.Contains(err.Error(), "\n") {
			t.Fatalf("%q", err)
		}
		if g, err = withoutCluster("F", text); err == nil {
			checkGraph(t, g)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	const count = 100_000
	w := newWorld("f0")
	var chain strings.Builder
	for i := range count {
		w.add(fmt.Sprintf("in/%d.txt", i))
		fmt.Fprintf(&chain, "f%d: f%d in/%[2]d.txt\n\t$(CC) $^ > $@\n", i+1, i)
	}
	for name, text := range map[string]string{
		"explicit": chain.String(),
		"pattern":  "all: $(patsubst in/%.txt,out/%.n,$(wildcard in/*.txt))\nout/%.n: in/%.txt\n\twc $< > $@\n",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if g, err := w.load(text); err != nil || len(g.Steps) != count {
					b.Fatal(err)
				}
			}
		})
	}
}
