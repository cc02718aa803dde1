package gridengine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"

	"gridfield/client"
)

// site is a small cluster that counts what it is asked.
type site struct{ calls int }

func (s *site) User() string { return "ann" }

func (s *site) Queues(context.Context) ([]client.Queue, []client.Pool, error) {
	s.calls++
	return []client.Queue{{Name: "closed"}, {Name: "cpu", Allowed: true}, {Name: client.DefaultQueue, Allowed: true}},
		[]client.Pool{{Resource: client.Resource{Name: "matlab", Count: 3}}}, nil
}

func (s *site) Nodes(context.Context) ([]client.Node, error) {
	s.calls++
	return []client.Node{
		{Name: "n1", State: client.NodeUp, Slots: 6, SlotsUsed: 5}, {Name: "n2", State: client.NodeUp, Slots: 4}, {Name: "n3", State: client.NodeDown, Slots: 64},
	}, nil
}

func (s *site) Jobs(context.Context, int) iter.Seq2[client.JobInfo, error] {
	s.calls++
	return func(yield func(client.JobInfo, error) bool) {
		for _, job := range []client.JobInfo{{ID: 1, Name: "prep1", User: "ann"}, {ID: 2, Name: "prep2", User: "bob"}, {ID: 3, Name: "x", User: "ann"}} {
			if !yield(job, nil) {
				return
			}
		}
	}
}

func translated(t *testing.T, line, script string) (client.Job, int, error) {
	args, _ := shlex.Split(line)
	r, err := ParseCommand(args, strings.NewReader(script))
	if err != nil {
		return client.Job{}, 0, err
	}
	var cluster site
	job, err := r.translate(t.Context(), &cluster, true)
	return job, cluster.calls, err
}

func TestOptionsBecomeAJob(t *testing.T) {
	t.Setenv("HOME", "/h$")
	for _, c := range []struct {
		line, script, field, want string
		calls                     int
	}{
		{"", "#$ -N a # why\n#$x y\ntrue\n#$ -p -5", "Name Priority Interpreter NoRerun", "a -5 [/bin/sh] true", 0},
		{"-N b -l h_vmem=1k", "#$ -N a -l h_rt=1::,h_vmem=1G", "Name TimeLimit Memory", "b 1h0m0s 1000", 0},
		{"-clear", "#$ -N a -h", "Name Hold", "STDIN false", 0},
		{"-C '#%'", "#$ -N a\n#% -h", "Name Hold", "STDIN true", 0},
		{"-l h_rt=5", "\ufeff#!/bin/sh\r\n#$ -N a -soft -l h_vmem=1G -q x\r\n", "Name Interpreter Memory Queue TimeLimit", "a [] 0  5s", 0},
		{"-t 2-9:3 -tc 2 -S /bin/bash - gf:x", "#!/bin/sh", "Array ArrayStep MaxRunning NoRerun Interpreter Args", "[{2 9}] 3 2 false [/bin/bash] [gf:x]", 0},
		{"-pe smp 4 -l h_vmem=1K", "x", "CPUs Memory", "4 4096", 0},
		{"-l slots=4 -l h_rss=1M,mem_free=1M", "x", "CPUs Memory", "4 1048576", 0},
		{"-pe smp 2-", "x", "CPUs", "6", 1},
		{"-pe smp 2,4,8 -l h=n*", "x", "CPUs Hosts", "4 [n2]", 1},
		{"-l s_rt=30", "x", "TimeLimit Warnings", "1m30s [{user defined signal 1 1m0s}]", 0},
		{"-notify -l h_rt=100", "x", "Warnings", "[{user defined signal 2 10s}]", 0},
		{"-q cpu -binding env linear:1 -P p -m be", "x", "Queue", "cpu", 0},
		{"-q all.q@n1", "x", "Queue Hosts", client.DefaultQueue + " [n1]", 2},
		{"-q closed,cpu -l matlab=2,gpu=big", "x", "Queue Resources", "cpu [{matlab 2}]", 1},
		{"-hold_jid 7.1-3:1,9", "x", "AfterAny", "[7 9]", 0},
		{"-hold_jid prep*,3,9", "x", "AfterAny", "[1 3]", 1},
		{"-N 'a$b' -t 1", "x", "StdoutFile", "/h$$/a$$b.o${GF_JOB}.${GF_RANK}", 0},
		{"-wd /w -o 'h:$JOB_ID.$x.${y}' -e / -i :~/a,b", "x", "StdoutFile StderrFile StdinFile", "/w/${GF_JOB}.$$x.$${y} /STDIN.e${GF_JOB} /h$$/a", 0},
		{"-j y -o /a,b:c", "x", "StdoutFile StderrFile JoinStreams", "/a,b:c  true", 0},
		{"-b y /bin/echo a", "", "Name Args", "echo [/bin/echo a]", 0},
		{"-b y 'echo $A' b", "", "Name Args", "echo [/bin/sh -c echo $A b]", 0},
		{"-b y -shell n echo '$A'", "", "Args", "[echo $A]", 0},
	} {
		job, calls, err := translated(t, c.line, c.script)
		var got []string
		for field := range strings.FieldsSeq(c.field) {
			got = append(got, fmt.Sprint(reflect.ValueOf(job).FieldByName(field)))
		}
		if strings.Join(got, " ") != c.want || calls != c.calls || err != nil {
			t.Errorf("qsub %s: %s are %q after %d calls (%v), want %s after %d", c.line, c.field, got, calls, err, c.want, c.calls)
		}
	}
}

func TestVariablesMayHoldCommas(t *testing.T) {
	t.Setenv("B", "mine")
	var r Request
	if err := r.Parse(`-v 'A="1,2",B,NOT_SET_ANYWHERE,C=,D=x=y'`); err != nil || !slices.Equal(r.Env, []string{"A=1,2", "B=mine", "C=", "D=x=y"}) {
		t.Errorf("got %q, %v", r.Env, err)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("loop", []byte("-@ loop -@ loop"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		"-bogus", "-N", "-N a/b", "-t 0-3", "-t 5-1", "-t 1-5:0", "-t 1-", "-t 1-99999999999", "-pe smp", "-pe smp 0", "-pe smp 4-2", "-j maybe",
		"-l h_rt=1:30", "-l h_rt=0", "-l h_vmem=-1G", "-l h_vmem=NaN", "-l =1", "-l matlab=lots", "-p 2000", "-a 13010000", "-@ loop", "-@ none", "-b y", "-v =1",
	} {
		if _, _, err := translated(t, line, "true"); !errors.As(err, &OptionError{}) {
			t.Errorf("qsub %s: got %v", line, err)
		}
	}
	for _, script := range []string{"", "\xff\xfe#\x00", "\x7fELF\x00", strings.Repeat("#", maxScript+1)} {
		if _, _, err := translated(t, "", script); !errors.As(err, &ScriptError{}) {
			t.Errorf("script %.10q: got %v", script, err)
		}
	}
}

func TestIndexes(t *testing.T) {
	job := client.JobInfo{Array: &client.Range{First: 3, Last: 20}, ArrayStep: 3}
	for text, want := range map[string]string{"1.6": "[{1 1}]", "1.7": "[]", "1.1-99": "[{0 5}]", "1.6-18:2": "[{1 1} {3 3} {5 5}]"} {
		id, err := ParseID(text)
		if got := fmt.Sprint(Indexes(job, id.Tasks)); got != want || err != nil {
			t.Errorf("%s: got %s, %v, want %s", text, got, err, want)
		}
	}
}

// Whatever is accepted must come to templates that name only what a task is given.
func FuzzOptions(f *testing.F) {
	f.Add(`-N 'a$' -o h:$JOB_ID$,:${TASK_ID} -e ~/ -t 1-9:2 -pe smp 2-4 -l h_rt=1:2:3,h_vmem=1.5G,matlab -v A="1,2",B -a 01020304.05 -q *@n?`)
	f.Fuzz(func(t *testing.T, line string) {
		if strings.Contains(line, "@") && strings.Contains(strings.NewReplacer(`\`, "", `'`, "", `"`, "").Replace(line), "-@") {
			t.Skip("it would read any file")
		}
		r := Request{Command: "x", Script: []byte("true")}
		if err := r.Parse(line); err != nil {
			if !errors.As(err, &OptionError{}) {
				t.Fatalf("%v is no OptionError", err)
			}
			return
		}
		job, _ := r.Job(t.Context(), &site{})
		known := strings.NewReplacer("$$", "", "${GF_JOB}", "", "${GF_RANK}", "", "${GF_NODE}", "", "${TMPDIR}", "")
		for _, v := range job.Variables {
			if strings.Contains(known.Replace(v.Template), "$") {
				t.Errorf("%s is %q", v.Name, v.Template)
			}
		}
		if job.Memory < 0 || job.TimeLimit < 0 || job.CPUs < 0 {
			t.Errorf("got %d bytes, %v and %d CPUs", job.Memory, job.TimeLimit, job.CPUs)
		}
	})
}
