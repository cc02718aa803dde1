package rsl

import (
	"errors"
	"flag"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Every run tries the same cases, unless the command line gives another seed.
func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
}

const coupled = `+ (* an ocean, and its plots *)
  (rsl_substitution = (TOP $(HOME)/sea) (BIN $(TOP)"/bin"))
  (&(resourceManagerContact="North.example:2119/jobmanager-sge:/O=Grid/CN=north")
    (label="subjob 0") (COUNT=8) (host_count=2) (jobType=MPI) (max_wall_time=20) (maxTime=30)
    (executable=$(BIN)/ocean) (directory=$(TOP)) (minMemory=1) (maxMemory=2) (queue=long) (project=tides)
    (environment=(GLOBUS_DUROC_SUBJOB_INDEX 0)(A "")) (environment=(B 'b c'))
    (subjobStartType=strict-barrier) (subjobCommsType=blocking-join))
  (&(rsl_substitution=(TOP /other)) (&(executable=plot) (stdin=in) (stdout=$(TOP)/out) (stderr=err)) (dryRun=yes))
  (executable=$(TOP))
`

func TestParse(t *testing.T) {
	want := &Request{Queue: "long", DryRun: true, Subjobs: []Subjob{
		{
			Label: "subjob 0", Site: "North.example", Count: 8, Hosts: 2, Executable: "/me/sea/bin/ocean", Directory: "/me/sea",
			Environment: []string{"GLOBUS_DUROC_SUBJOB_INDEX=0", "A=", "B=b c"}, TimeLimit: 20 * time.Minute, Memory: 2 << 20,
		},
		{Count: 1, Executable: "plot", Stdin: "in", Stdout: "/other/out", Stderr: "err"},
		{Count: 1, Executable: "/me/sea"},
	}}
	for _, text := range []string{coupled, "\uFEFF" + strings.ReplaceAll(coupled, "\n", "\r\n"), strings.ReplaceAll(coupled, "\n", "\r")} {
		if got, err := Parse(text, map[string]string{"HOME": "/me"}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestValues(t *testing.T) {
	for values, want := range map[string]string{
		`-n 512 a+b c&d *.c`:              "-n|512|a+b|c&d|*.c",
		`"a ""b""" 'it''s' "" ^!a!!"b!`:   `a "b"|it's||a!"b`,
		`a # "b" (* c *) # d e`:           "abd|e",
		`a$(X)b $(X)$(X) $(X) $(X)"$(X)"`: "axb|xx|x|x$(X)",
		`$(Y why) $(X why) $($(Y X))`:     "why|x|x",
		`"(* kept *)" a"b"`:               "(* kept *)|a|b",
	} {
		got, err := Parse("&(executable=p)(arguments="+values+")", map[string]string{"X": "x"})
		if err != nil || strings.Join(got.Subjobs[0].Arguments, "|") != want {
			t.Errorf("%s: got %+v, %v", values, got, err)
		}
	}
}

var mistakes = map[string]string{
	"":                                 "1, column 1: want an attribute's name, not the end",
	"(executable=p)":                   `1, column 1: want "&", "+" or`,
	"+":                                `1, column 2: want "("`,
	"&(executable=p))":                 `1, column 16: want the end of the request, not ")"`,
	"+\r\n (&(executable=p)":           "2, column 2: this parenthesis is never closed",
	"&(label=é)(a=\"b)":                "1, column 14: this quote is never closed",
	"&(a=^":                            "1, column 5: this quote is never closed",
	"&(a=b) (* c":                      "1, column 8: this comment is never closed",
	"&(a=)":                            `1, column 5: want a value, not ")"`,
	"&(a=b#)":                          `1, column 7: want a value`,
	"&(a b)":                           `1, column 5: want "=" after a`,
	"&(arguments=--n=5)":               `1, column 16: a value with "=" needs quotes`,
	"&(a=$b)":                          "1, column 5: want $(NAME)",
	"&(a=$(B))":                        "1, column 5: the variable B is not defined",
	"&(count>=2)":                      "1, column 8: count can only be set",
	"|(count=1)(count=2)":              "1, column 1: a choice",
	"&(+(count=1))":                    "1, column 3: + cannot stand within &",
	"&\x00":                            "1, column 2: there is a NUL",
	"&(rsl_substitution=(A b))":        "1, column 1: the request has no subjob",
	"&(rsl_substitution=A b)":          "1, column 20: rsl_substitution: want pairs",
	"+(executable=p)\n(&(count=1))":    "2, column 2: subjob 1 has no executable",
	"&(executable=p)\n\n\t(Col_our=r)": "3, column 3: unknown attribute Col_our",
	"&(count=1)(Count=1)":              "Count is given twice",
	"&(count=0)":                       "count: want a whole number from 1",
	"&(maxWallTime=999999999999)":      "maxWallTime: want a whole number",
	"&(count=1 2)":                     "count: want one value",
	"&(arguments=(a))":                 "arguments: want words",
	"&(environment=A b)":               "environment: want pairs",
	`&(environment=("A=" b))`:          "A= cannot name a variable",
	"&(resourceManagerContact=:21)":    "want a site's name",
	"&(executable=gsiftp://h/p)":       "executable: want a path",
	"&(stdout=gf:/out)":                "stdout: want a path on the node",
	"&(jobType=condor)":                "jobType: condor is not supported",
	"&(subjobStartType=no-barrier)":    "subjobStartType: no-barrier is not supported",
	"&(subjobCommsType=independent)":   "subjobCommsType: independent is not supported",
	"&(maxCpuTime=1)":                  "maxCpuTime: it is not supported",
	"&(file_stage_in=(a b))":           "file_stage_in: it is not supported",

	"&(executable=p)(hostCount=2)(count=3)":         "column 17: hostCount: 2 hosts",
	"&(executable=p)(jobType=single)(count=3)":      "column 17: jobType: single",
	"&(executable=p)(minMemory=5)":                  "column 17: minMemory: it needs a maxMemory",
	"+(&(executable=p)(queue=a))(&(queue=b))":       "queue: all subjobs wait in one queue",
	"&(environment=(GLOBUS_DUROC_SUBJOB_INDEX 1))":  "is 1 in subjob 0",
	"+(&(rsl_substitution=(A b)))(executable=$(A))": "the variable A is not defined",
}

func refused(t *testing.T, text, want string) {
	t.Helper()
	if _, err := Parse(text, nil); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80q: got %v, want %q", text, err, want)
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range mistakes {
		refused(t, text, want)
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string {
		return strings.Repeat("&(", depth) + "executable=p" + strings.Repeat(")", depth)
	}
	for _, text := range []string{nested(MaxDepth), "executable=" + strings.Repeat("p", MaxSize-len("executable="))} {
		if _, err := Parse(text, nil); err != nil {
			t.Error(err)
		}
	}
	refused(t, nested(MaxDepth+1), "at most 32 deep")
	refused(t, "a="+strings.Repeat("(", MaxSize/2), "at most 32 deep")
	refused(t, "a="+strings.Repeat("$(", MaxSize/4), "at most 32 deep")
	refused(t, strings.Repeat(" ", MaxSize+1), "at most 1 MiB")
	refused(t, "rsl_substitution=(A a)"+strings.Repeat("(A $(A)$(A))", 100), "variables can stand for at most 1 MiB")
}

// writer spells a request in one of the many ways that mean the same.
type writer struct {
	*rapid.T
	strings.Builder
}

func (w *writer) pick(ways ...string) string { return rapid.SampledFrom(ways).Draw(w.T, "way") }

func (w *writer) tokens(tokens ...string) {
	for _, token := range tokens {
		w.WriteString(token + w.pick("", " ", "\t", "\n", "\r\n", `(* "( *)`))
	}
}

func (w *writer) quote(text string) string {
	opening := w.pick(`"`, "'", "^!", "^é")
	quote := strings.TrimPrefix(opening, "^")
	return opening + strings.ReplaceAll(text, quote, quote+quote) + quote + " "
}

func (w *writer) relation(name string, values ...string) {
	w.tokens("(", w.pick(name, strings.ToUpper(name), name[:2]+"_"+name[2:]), "=")
	for _, text := range values {
		runes := []rune(text)
		cut := rapid.IntRange(0, len(runes)).Draw(w.T, "cut")
		w.tokens(w.quote(string(runes[:cut])), "#", w.pick(w.quote(string(runes[cut:])), "$(UNSET "+w.quote(string(runes[cut:]))+") "))
	}
	w.tokens(")")
}

func TestEverySpellingReadsTheSame(t *testing.T) {
	word := rapid.StringOf(rapid.SampledFrom([]rune("ab é\n\t\"'^!#$()*=&+|<")))
	rapid.Check(t, func(t *rapid.T) {
		w, want := &writer{T: t}, &Request{}
		w.tokens(w.pick("", "\uFEFF"), "+")
		for range rapid.IntRange(1, 4).Draw(t, "subjobs") {
			sub := Subjob{
				Label: word.Draw(t, "label"), Executable: "/" + word.Draw(t, "program"),
				Count: rapid.IntRange(1, maxNumber).Draw(t, "count"), Arguments: rapid.SliceOfN(word, 1, 4).Draw(t, "arguments"),
			}
			values := map[string][]string{"label": {sub.Label}, "executable": {sub.Executable}, "count": {fmt.Sprint(sub.Count)}, "arguments": sub.Arguments}
			w.tokens("(", "&")
			for _, name := range rapid.Permutation([]string{"label", "executable", "count", "arguments"}).Draw(t, "order") {
				w.relation(name, values[name]...)
			}
			w.tokens(")")
			want.Subjobs = append(want.Subjobs, sub)
		}
		if got, err := Parse(w.String(), nil); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s\ngot %+v, %v\nwant %+v", w.String(), got, err, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(coupled)
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		request, err := Parse(text, map[string]string{"HOME": "/me"})
		if err != nil {
			lines := 1 + strings.Count(text, "\n") + strings.Count(text, "\r")
			mistake, ok := errors.AsType[*Error](err)
			if !ok || mistake.Line < 1 || mistake.Line > lines || mistake.Column < 1 || mistake.Column > len(text)+1 || strings.ContainsAny(mistake.Cause, "\r\n") {
				t.Fatalf("got %q", err)
			}
			return
		}
		for _, sub := range request.Subjobs {
			if sub.Executable == "" || sub.Count < 1 || sub.TimeLimit < 0 || sub.Memory < 0 {
				t.Fatalf("got %+v", sub)
			}
		}
	})
}
