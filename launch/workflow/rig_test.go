package workflow

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

const (
	user   = "ann"
	header = "header\n"
)

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
}

// rig is the real state machine, with a map in place of the nodes.
type rig struct {
	t     tester
	store *state.Store
	index uint64
	bytes map[string]string
}

func newRig(t tester) *rig {
	store, err := state.Open("")
	r := &rig{t: t, store: store, bytes: map[string]string{}}
	r.must(err)
	t.Cleanup(func() { r.must(store.Close()) })
	r.commit(&wire.Op{Op: &wire.Op_AddUser{AddUser: &wire.User{Name: user, Admin: true, Owner: true}}})
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) commit(ops ...*wire.Op) *state.Result {
	r.t.Helper()
	command := &wire.Command{Version: state.Format, TimeNanos: int64(r.index), User: user, Ops: ops}
	if r.index++; r.index == 1 {
		command.User = ""
	}
	result, err := r.store.Apply(r.index, proto.CloneOf(command))
	r.must(err)
	r.must(result.Refused.Err())
	for _, fragment := range result.Freed {
		delete(r.bytes, string(fragment.Id))
	}
	return result
}

func (r *rig) view(read func(*state.Access)) {
	r.must(r.store.View(func(tx *state.Tx) error {
		read(tx.As(user))
		return nil
	}))
}

func (r *rig) open() []byte {
	lease := wire.RandomBytes(wire.LeaseIDSize)
	r.commit(&wire.Op{Op: &wire.Op_OpenLease{OpenLease: lease}})
	return lease
}

func (r *rig) release(lease []byte) {
	r.commit(&wire.Op{Op: &wire.Op_ReleaseLease{ReleaseLease: lease}})
	r.collect()
}

func (r *rig) collect() {
	for r.commit(&wire.Op{Op: &wire.Op_Collect{Collect: 512}}).Garbage {
		continue
	}
}

func (r *rig) write(lease []byte, text string) *wire.Fragment {
	fragment := &wire.Fragment{Id: wire.NewID(lease), Size: int64(len(text)), Sha256: new(sha256.Sum256([]byte(text)))[:], Nodes: []uint32{1}, Rule: &wire.Rule{Copies: 2}}
	r.bytes[string(fragment.Id)] = text
	return fragment
}

func (r *rig) stage(content []byte, index uint32, fragment *wire.Fragment) {
	r.commit(&wire.Op{Op: &wire.Op_Stage{Stage: &wire.Stage{Content: content, First: index, Fragments: []*wire.Fragment{fragment}}}})
}

func (r *rig) put(name string, parts ...string) {
	lease := r.open()
	content := wire.NewID(lease)
	for i, part := range parts {
		r.stage(content, uint32(i), r.write(lease, part))
	}
	r.commit(&wire.Op{Op: &wire.Op_Publish{Publish: &wire.Publish{Content: content, Path: []byte("/" + name), Mode: 0o644, Fragments: uint32(len(parts))}}})
	r.release(lease)
}

func (r *rig) remove(name string) {
	if _, exists := r.read(name); exists {
		r.commit(&wire.Op{Op: &wire.Op_Remove{Remove: &wire.Remove{Path: []byte("/" + name)}}})
		r.collect()
	}
}

// lose drops the only copy of one of a file's fragments.
func (r *rig) lose(name string, index uint32) {
	mark := &wire.MarkReplica{Node: 1, State: wire.MarkReplica_DROPPED}
	r.view(func(a *state.Access) {
		entry, err := a.Stat("/"+name, true)
		r.must(err)
		mark.Fragment = a.Piece(entry.Inode.Content, index).Id
	})
	r.commit(&wire.Op{Op: &wire.Op_Upkeep{Upkeep: &wire.Upkeep{Op: &wire.Upkeep_MarkReplica{MarkReplica: mark}}}})
}

func (r *rig) join(fragments []*wire.Fragment, part bool) (text string) {
	for _, fragment := range fragments {
		stored, exists := r.bytes[string(fragment.Id)]
		if !exists {
			r.t.Fatalf("fragment %x has been deleted", fragment.Id)
		} else if !part {
			stored = stored[fragment.Skip:]
		}
		text += stored
	}
	return text
}

func (r *rig) read(name string) (text string, exists bool) {
	r.view(func(a *state.Access) {
		if entry, err := a.Stat("/"+name, true); err == nil {
			if text, exists = r.join(a.Fragments(entry.Inode.Content, 0, entry.Inode.Fragments), false), true; int64(len(text)) != entry.Inode.Size {
				r.t.Fatalf("%s has %d bytes, and says %d", name, len(text), entry.Inode.Size)
			}
		}
	})
	return text, exists
}

// compute stands for a command. It has few results, so that different inputs often give the same, and some are empty.
func compute(step *wire.Step, output string, inputs []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %q", step.Command, output, inputs))
	if sum[0]%4 == 0 {
		return ""
	}
	return strings.Repeat(header, int(step.GetOutHeader())) + fmt.Sprintln(output, sum[0]%4)
}

// bind does what a leader does with a workflow that is submitted.
func (r *rig) bind(page *wire.FlowPage, lease []byte) (*Run, error) {
	graph, err := ReadGraph(1, func(uint32) *wire.FlowPage { return page })
	if err != nil {
		return nil, err
	}
	pin := &wire.Pin{Lease: lease, Paths: graph.Paths(), Lenient: true}
	r.view(func(a *state.Access) {
		for job := range a.RecentJobs(user) {
			if a.Unfinished(job) != nil && len(pin.KeptBy) < MaxEarlierRuns {
				pin.KeptBy = append(pin.KeptBy, job.Id)
			}
		}
	})
	return graph.Bind(Owner{User: user, Lease: lease, Spec: &wire.JobSpec{Flow: &wire.Flow{}}}, r.commit(&wire.Op{Op: &wire.Op_Pin{Pin: pin}}).Pins)
}

var errFailed = errors.New("a task failed")

// run returns the tasks that ran, by their first outputs. pick chooses which runs next, and whether it fails.
func (r *rig) run(page *wire.FlowPage, pick func(waiting int) (int, bool)) (ran []string, failure error) {
	lease := r.open()
	defer r.release(lease)
	run, err := r.bind(page, lease)
	r.must(err)
	job := r.commit(&wire.Op{Op: &wire.Op_Submit{Submit: &wire.Submit{Job: &wire.Job{Lease: lease, Needs: &wire.Needs{Flow: true}}, Plan: &wire.JobPlan{}}}}).Jobs[0]
	for waiting := []int(nil); ; {
		var ops []*wire.Op
		r.view(func(a *state.Access) {
			waiting, ops = append(waiting, run.Settle(a, math.MaxInt)...), run.Publications(a)
		})
		// A new leader repeats them.
		r.commit(slices.Concat(ops, ops)...)
		if r.collect(); len(waiting) == 0 {
			break
		}
		i, fails := pick(len(waiting))
		task := waiting[i]
		if waiting = slices.Delete(waiting, i, i+1); fails {
			failure = errFailed
			continue
		}
		record := run.Record(task)
		ran = append(ran, fmt.Sprintf("%s[%d]", record.Source, record.GetFragment()))
		r.execute(run, task)
	}
	r.commit(&wire.Op{Op: &wire.Op_EndJob{EndJob: &wire.EndJob{Job: job.Id, State: wire.Job_FAILED, Unfinished: run.Unfinished()}}})
	slices.Sort(ran)
	return ran, failure
}

func (r *rig) execute(run *Run, task int) {
	var inputs []string
	var recipe Recipe
	r.view(func(a *state.Access) {
		recipe = run.Recipe(a, task)
		for _, input := range run.Inputs(a, task) {
			inputs = append(inputs, r.join(input.Fragments, input.Key.Fragment != Whole))
		}
	})
	var made []*wire.Fragment
	for _, output := range run.Outputs(task) {
		text := compute(run.Step(task), string(output.Name), inputs)
		fragment := r.write(run.Lease, text)
		if strings.HasPrefix(text, header) {
			fragment.Skip, fragment.HeaderSha256 = int64(len(header)), new(sha256.Sum256([]byte(header)))[:]
		}
		recipe.Stamp(fragment, output.Name, 1)
		r.stage(wire.FlowContent(run.Lease, output.Path), run.Record(task).GetFragment(), fragment)
		made = append(made, fragment)
	}
	run.Succeed(task, 1, made)
}

func inOrder(int) (int, bool) { return 0, false }

// graph has files of these names, each at the root.
func graph(files []string, steps ...*wire.Step) *wire.FlowPage {
	page := &wire.FlowPage{Steps: steps}
	for _, name := range files {
		page.Files = append(page.Files, &wire.FlowFile{Name: []byte(name), Path: []byte("/" + name)})
	}
	return page
}
