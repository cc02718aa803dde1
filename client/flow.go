package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/launch/workflow/dag"
)

// Planner chooses where a workflow's tasks run, and in what order.
type Planner string

// The planners.
const (
	// AutoPlanner is hierarchical if the job may use several sites, and else adaptive.
	AutoPlanner         Planner = "auto"
	HEFTPlanner         Planner = "heft"
	AdaptivePlanner     Planner = "adaptive"
	HierarchicalPlanner Planner = "hierarchical"
	// NoPlanner gives a task any free slot, wherever its data is.
	NoPlanner Planner = "none"
)

var planners = map[Planner]wire.Flow_Planner{
	AutoPlanner: wire.Flow_AUTO, HEFTPlanner: wire.Flow_HEFT, AdaptivePlanner: wire.Flow_ADAPTIVE,
	HierarchicalPlanner: wire.Flow_HIERARCHICAL, NoPlanner: wire.Flow_NONE,
}

// ParsePlanner returns the planner of that name.
func ParsePlanner(name string) (Planner, error) {
	if _, known := planners[Planner(name)]; !known {
		return "", wire.Faultf(wire.Fault_INVALID, "the planners are auto, heft, adaptive, hierarchical and none")
	}
	return Planner(name), nil
}

// FlowOptions say how a workflow runs.
type FlowOptions struct {
	// Job has the settings that any submitted job has, such as Env, Queue and Retries, but none that chooses tasks,
	// files or jobs to follow. Its Args only stand for the workflow in listings.
	Job Job
	// Planner is AutoPlanner if it is empty.
	Planner Planner
	// Force runs every task, even those that are up to date.
	Force bool
}

// SubmitFlow ships a workflow's local files, queues it as one job, and returns once that is durable.
func (c *Client) SubmitFlow(ctx context.Context, graph *dag.Graph, options FlowOptions) (JobID, error) {
	request, done, err := c.flowRequest(ctx, graph, options)
	if err != nil {
		return 0, err
	}
	defer done()
	info, err := c.jobInfo(c.meta.SubmitJob(ctx, request))
	return info.ID, err
}

// Staleness is why a task must run.
type Staleness string

// The kinds of staleness.
const (
	UpToDate  Staleness = "up_to_date"
	Forced    Staleness = "forced"
	NoOutputs Staleness = "no_outputs"
	// OutputMissing, OutputForeign and CommandChanged are about an output. A foreign one was not made by a workflow.
	OutputMissing  Staleness = "output_missing"
	OutputForeign  Staleness = "output_foreign"
	CommandChanged Staleness = "command_changed"
	// InputChanged and InputPending are about an input. A pending one is to be made again, and the task runs only if
	// it comes out different.
	InputChanged Staleness = "input_changed"
	InputPending Staleness = "input_pending"
)

var stalenesses = map[wire.Staleness_Reason]Staleness{
	wire.Staleness_FRESH: UpToDate, wire.Staleness_FORCED: Forced, wire.Staleness_NO_OUTPUTS: NoOutputs,
	wire.Staleness_MISSING: OutputMissing, wire.Staleness_FOREIGN: OutputForeign, wire.Staleness_COMMAND_CHANGED: CommandChanged,
	wire.Staleness_INPUT_CHANGED: InputChanged, wire.Staleness_INPUT_PENDING: InputPending,
}

// StepPreview says what a run would do with one step.
type StepPreview struct {
	*dag.Step
	// Stale counts those of its Tasks that would run.
	Tasks, Stale int
	// Why is for the first of those. File is the name of the file that it is about, if that is known.
	Why  Staleness
	File string
}

// PreviewFlow yields what SubmitFlow would do with each of the graph's steps, in order. It runs nothing.
func (c *Client) PreviewFlow(ctx context.Context, graph *dag.Graph, options FlowOptions) iter.Seq2[StepPreview, error] {
	previewOf := func(p *wire.StepPreview) StepPreview {
		preview := StepPreview{Step: &graph.Steps[p.Step], Tasks: int(p.Tasks), Stale: int(p.Stale), Why: stalenesses[p.Why.GetReason()]}
		if p.Why != nil && p.Why.File != nil {
			preview.File = graph.Files[*p.Why.File].Name
		}
		return preview
	}
	return func(yield func(StepPreview, error) bool) {
		request, done, err := c.flowRequest(ctx, graph, options)
		if err != nil {
			yield(StepPreview{}, err)
			return
		}
		defer done()
		rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.FlowPreview], error) {
			return c.meta.PreviewFlow(ctx, request)
		}, func(batch *wire.FlowPreview) []StepPreview { return convert(batch.Steps, previewOf) })(yield)
	}
}

// flowRequest stores the graph and its local files. They are kept until done.
func (c *Client) flowRequest(ctx context.Context, graph *dag.Graph, options FlowOptions) (_ *wire.RunRequest, done func(), _ error) {
	spec, err := c.flowSpec(options)
	if err != nil {
		return nil, nil, err
	}
	l, err := c.newLease(ctx)
	if err != nil {
		return nil, nil, err
	}
	files, err := c.flowFiles(ctx, l, graph.Files, options.Job.Site)
	if err == nil {
		spec.Flow.Pages, err = c.sendGraph(ctx, l, files, graph.Steps)
	}
	if err != nil {
		l.close()
		return nil, nil, err
	}
	return &wire.RunRequest{Spec: spec, Hold: options.Job.Hold, Lease: l.id}, l.close, nil
}

func (c *Client) flowSpec(options FlowOptions) (*wire.JobSpec, error) {
	planner, err := ParsePlanner(string(cmp.Or(options.Planner, AutoPlanner)))
	job := options.Job
	if err != nil {
		return nil, err
	} else if job.Ship != nil {
		return nil, wire.Faultf(wire.Fault_INVALID, "a workflow ships only the local files of its graph")
	}
	if job.Stdin, job.Stdout, job.Literal = nil, nil, true; len(job.Args) == 0 {
		job.Args = []string{"flow"}
	}
	spec, err := c.specOf(&job)
	if err == nil {
		spec.Flow = &wire.Flow{Planner: planners[planner], Force: options.Force}
	}
	return spec, err
}

// pageTarget is the size at which a page of a graph ends, so that no commit holds up the others for long.
const pageTarget = 512 << 10

// sendGraph returns how many pages it has stored.
func (c *Client) sendGraph(ctx context.Context, l *lease, files []*wire.FlowFile, steps []dag.Step) (uint32, error) {
	pages, size := []*wire.FlowPage{{Lease: l.id}}, 0
	pageFor := func(item proto.Message) *wire.FlowPage {
		more := proto.Size(item)
		if size += more; size > pageTarget {
			pages, size = append(pages, &wire.FlowPage{Lease: l.id, Index: uint32(len(pages))}), more
		}
		return pages[len(pages)-1]
	}
	for _, file := range files {
		page := pageFor(file)
		page.Files = append(page.Files, file)
	}
	for i := range steps {
		step := stepOf(&steps[i])
		if step.Place == "" {
			step.Place = fmt.Sprint("step ", i)
		}
		page := pageFor(step)
		if page.Steps = append(page.Steps, step); size > pageTarget && page.TooLarge() {
			return 0, wire.Faultf(wire.Fault_LIMIT, "%s: a rule can take at most %d MiB", names.Quote(step.Place), wire.MaxFlowPageSize>>20)
		}
	}
	for _, page := range pages {
		if err := c.changeOne(ctx, &wire.Op{Op: &wire.Op_AddFlowPage{AddFlowPage: page}}); err != nil {
			return 0, err
		}
	}
	return uint32(len(pages)), nil
}

func stepOf(s *dag.Step) *wire.Step {
	places := func(list []int) []uint32 { return convert(list, func(n int) uint32 { return uint32(n) }) }
	step := &wire.Step{
		Command: []byte(s.Command), Env: lastValues(s.Env), Kind: text(s.Kind), Place: text(s.Place),
		Inputs: places(s.Inputs), SplitInputs: places(s.SplitInputs), Outputs: places(s.Outputs), After: places(s.After),
		Cpus: uint32(min(s.CPUs, 1<<30)), Memory: s.Memory, TimeLimitNanos: int64(s.TimeLimit),
	}
	if s.OutHeader != nil {
		step.OutHeader = new(uint32(min(*s.OutHeader, 1<<30)))
	}
	if s.Seconds != nil {
		// 0 would say that nothing is known.
		step.RunNanosHint = max(1, int64(min(*s.Seconds, 1e9)*1e9))
	}
	return step
}
