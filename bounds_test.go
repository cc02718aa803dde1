package gridfield_test

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gridfield/client"
	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/workflow/dag"
)

func TestCallsPastALimitAreRefused(t *testing.T) {
	c := newCluster(t, 1)
	profile, err := session.ReadProfile(c.profile())
	c.check(err)
	creds, err := profile.Credentials()
	c.check(err)
	ctx, meta := t.Context(), creds.DialMeta(profile.Servers, "")
	defer meta.Close()
	library, err := client.FromProfile(c.profile())
	c.check(err)
	defer library.Close()

	long := strings.Repeat("0", 1<<20)
	only := func(_ any, err error) error { return err }
	change := func(op *wire.Op) error {
		refusals, err := meta.Change(ctx, &wire.Changes{Ops: []*wire.Op{op}})
		return cmp.Or(err, refusals.GetFaults()[0].Err())
	}
	publish := func(records *wire.Records) error {
		return change(&wire.Op{Op: &wire.Op_Publish{Publish: &wire.Publish{Path: []byte("/f"), Records: records}}})
	}
	submit := func(spec *wire.JobSpec) error {
		spec.Args = append(spec.Args, &wire.Arg{Text: []byte("true")})
		return only(meta.SubmitJob(ctx, &wire.RunRequest{Spec: spec}))
	}
	flow := func(file dag.File, step dag.Step) error {
		return only(library.SubmitFlow(ctx, &dag.Graph{Files: []dag.File{file}, Steps: []dag.Step{step}}, client.FlowOptions{}))
	}
	accounts, err := meta.Accounting(ctx, &wire.AccountingRequest{By: make([]wire.AccountingRequest_By, 17)})
	c.check(err)
	deep := &wire.Records{}
	for range 100 {
		deep = &wire.Records{Meant: deep}
	}
	for _, refusal := range []struct {
		err  error
		want string
	}{
		{submit(&wire.JobSpec{Subjobs: slices.Repeat([]*wire.Subjob{{}}, wire.MaxCallItems)}), "at most 524288 items"},
		{submit(&wire.JobSpec{Env: make([][]byte, wire.MaxCallItems)}), "at most 524288 items"},
		{submit(&wire.JobSpec{Dir: []byte(long)}), "directory can have at most 4095 bytes"},
		{submit(&wire.JobSpec{StdoutFile: []byte(long)}), "at most 16 KiB"},
		{submit(&wire.JobSpec{Derived: []*wire.Derived{{Name: "A", Template: []byte(long)}}}), "at most 16 KiB"},
		{submit(&wire.JobSpec{OkExits: make([]uint32, 257)}), "at most 256 exit codes"},
		{submit(&wire.JobSpec{ProgramArchs: make([]string, 65)}), "at most 64 architectures"},
		{submit(&wire.JobSpec{Terms: &wire.Terms{Resources: []*wire.Resource{{Name: long}}}}), "name can have at most 512 bytes"},
		{submit(&wire.JobSpec{Terms: &wire.Terms{Queue: long}}), "0...0"},
		{flow(dag.File{Name: long, Path: "/f"}, dag.Step{Outputs: []int{0}}), "at most 4095 bytes"},
		{flow(dag.File{Name: "f", Path: "/f"}, dag.Step{Outputs: []int{0}, Kind: long}), "out of range"},
		{publish(deep), "recursion depth"},
		{publish(&wire.Records{GrownFrom: []byte(long)}), "longer than 24576 bytes"},
		{change(&wire.Op{Op: &wire.Op_EditGroup{EditGroup: &wire.EditGroup{Group: &wire.Group{Name: "g", Members: make([]string, 10_001)}}}}), "at most 10000 members"},
		{only(meta.Set(ctx, &wire.Setting{Key: "copies", Value: long + "1"})), "at most 64 bytes"},
		{only(meta.Group.AddMember(ctx, &wire.Member{Name: "m9", Address: "127.0.0.1:" + long})), "at most 4 KiB"},
		{only(accounts.Recv()), "at most 16 things"},
	} {
		if err := meta.Explain(refusal.err); err == nil || !strings.Contains(err.Error(), refusal.want) || len(err.Error()) > 1000 {
			t.Errorf("got %.1200v, want a short error with %q", err, refusal.want)
		}
	}

	// Each variable is twice the one before.
	variables := []client.Variable{{Name: "V0", Template: "x"}}
	for i := range 60 {
		variables = append(variables, client.Variable{Name: "V" + strconv.Itoa(i+1), Template: strings.Repeat("${V"+strconv.Itoa(i)+"}", 2)})
	}
	if task, _ := c.runLimited(client.Job{Variables: variables}, "true"); !strings.Contains(task.Reason, "more than 128 KiB") {
		t.Errorf("the task ended as %+v", task)
	}

	c.check(os.Mkdir(c.path("daemon"), 0o700))
	c.check(os.WriteFile(c.path("daemon/config.json"), bytes.Repeat([]byte(" "), 2<<20), 0o600))
	c.fails(1, []string{"config.json", "1024 KiB"}, "gfd", "serve", "--dir", "daemon")
}
