package plan_test

import (
	"math"
	"strings"
	"testing"

	"gridfield/launch/workflow/plan"
)

func TestNamed(t *testing.T) {
	for name, want := range map[string]plan.Planner{"HEFT": plan.HEFT{}, "adaptive": plan.Adaptive{}, "hierarchical": plan.Hierarchical{}, "best": nil} {
		if got, err := plan.Named(name); got != want || (err == nil) == (want == nil) {
			t.Errorf("%s: %#v, %v", name, got, err)
		}
	}
}

func TestAFileCountsOnceForEachOtherNode(t *testing.T) {
	reader := plan.Task{Inputs: []int32{0, 1, 1}}
	w := &plan.Workflow{Sizes: []int64{1000, 7}, Tasks: []plan.Task{{Outputs: []int32{1}}, reader, reader, reader, reader}}
	s := plan.Schedule{{}, {Slot: 1}, {Node: 1}, {Node: 1, Slot: 1}, {Site: 1}}
	if s.RemoteBytes(w) != 14 || s.WANBytes(w) != 7 {
		t.Errorf("%d bytes, %d over the WAN", s.RemoteBytes(w), s.WANBytes(w))
	}
	if w.Sizes[1] = math.MaxInt64; s.RemoteBytes(w) != math.MaxInt64 {
		t.Errorf("the sum overflowed to %d", s.RemoteBytes(w))
	}
}

func TestMalformedWorkflowsAreRefused(t *testing.T) {
	for want, w := range map[string]*plan.Workflow{
		"takes -1 seconds":  {Tasks: []plan.Task{{Seconds: -1}}},
		"takes NaN seconds": {Tasks: []plan.Task{{Seconds: math.NaN()}}},
		"negative size":     {Sizes: []int64{-1}},
		"reads file 0":      {Tasks: []plan.Task{{Inputs: []int32{0}}}},
		"writes file -1":    {Tasks: []plan.Task{{Outputs: []int32{-1}}}},
		"follows task 1":    {Tasks: []plan.Task{{After: []int32{1}}}},
		"both write file 0": {Tasks: []plan.Task{{Outputs: []int32{0}}, {Outputs: []int32{0}}}, Sizes: []int64{1}},
		"cycle of 1":        {Tasks: []plan.Task{{Inputs: []int32{0}, Outputs: []int32{0}}}, Sizes: []int64{1}},
		"cycle of 2":        {Tasks: []plan.Task{{After: []int32{1}}, {After: []int32{2}}, {After: []int32{1}}}},
	} {
		for _, planner := range planners {
			if _, err := planner.Plan(w, oneSite(2, 1, 1)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%#v: got %v, want %q", planner, err, want)
			}
		}
	}
}

const twoSites = `{"sites": [{"name": "a", "nodes": 8, "slots": 2, "speed": 1.0}, {"name": "b", "nodes": 1, "slots": 4, "speed": 2}],
"lan_bytes_per_s": 125e6, "wan_bytes_per_s": 12.5e6}`

func TestParsePlatform(t *testing.T) {
	p, err := plan.ParsePlatform([]byte("\ufeff" + twoSites + "\r\n"))
	if err != nil || p.Sites[1] != (plan.Site{Name: "b", Nodes: 1, Slots: 4, Speed: 2}) || p.LAN != 125e6 || p.WAN != 12.5e6 {
		t.Fatalf("%+v, %v", p, err)
	}
	for _, c := range []struct{ from, to, want string }{
		{`"slots": 2`, `"cores": 2`, `unknown field "cores"`},
		{`"slots": 2,`, ``, `site "a" needs slots`},
		{`"nodes": 8`, `"nodes": -8`, `site "a" needs nodes`},
		{`"nodes": 8`, `"nodes": 1.5`, `line 1: sites.nodes cannot be the number 1.5`},
		{`"nodes": 8`, `"nodes": 9223372036854775807`, `at most 4194304 slots`},
		{`"speed": 2`, `"speed": 0`, `site "b" needs a speed`},
		{`"b"`, `"a"`, `two sites are named "a"`},
		{`"b"`, `""`, `site 2 has no name`},
		{`125e6`, `0`, `lan_bytes_per_s`},
		{`12.5e6`, `-1`, `wan_bytes_per_s`},
		{`12.5e6`, `fast`, `line 2: not JSON`},
		{`12.5e6}`, `1}}`, `more text`},
		{twoSites, ``, `empty`},
		{twoSites, `{}`, `1 to 1000 sites`},
		{twoSites, `[]`, `not an object`},
		{twoSites, strings.Repeat(" ", 2<<20), `at most 1 MiB`},
	} {
		if _, err := plan.ParsePlatform([]byte(strings.Replace(twoSites, c.from, c.to, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzParsePlatform(f *testing.F) {
	f.Add([]byte(twoSites))
	f.Add([]byte(`{"sites":[{"name":"a","nodes":1,"slots":1,"speed":1e-6}]}`))
	w := &plan.Workflow{Sizes: []int64{1e15}, Tasks: []plan.Task{{Seconds: 1, Outputs: []int32{0}}, {Seconds: 1e12, Inputs: []int32{0}}, {Inputs: []int32{0}}}}
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := plan.ParsePlatform(data); err == nil {
			for _, planner := range planners {
				mustPlan(t, planner, w, p)
			}
		}
	})
}
