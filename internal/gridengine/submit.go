package gridengine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"sync"

	"gridfield/client"
	"gridfield/internal/lazy"
	"gridfield/internal/names"
)

// Cluster is what a request may need to ask before it is a job. A client.Client is one.
type Cluster interface {
	Queues(context.Context) ([]client.Queue, []client.Pool, error)
	Nodes(context.Context) ([]client.Node, error)
	Jobs(ctx context.Context, recent int) iter.Seq2[client.JobInfo, error]
	User() string
}

// Submit queues the job. Most take one call: the names of queues and the numbers of jobs are looked up only if
// the cluster does not know them.
func (r *Request) Submit(ctx context.Context, c *client.Client) (client.JobInfo, error) {
	submit := func(trust bool) (client.JobInfo, error) {
		job, err := r.translate(ctx, c, trust)
		if err != nil {
			return client.JobInfo{}, err
		}
		return c.Submit(ctx, job)
	}
	info, err := submit(true)
	if len(r.Queues)+len(r.After) > 0 && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid)) {
		return submit(false)
	}
	return info, err
}

// Job returns the job that Submit would queue.
func (r *Request) Job(ctx context.Context, c Cluster) (client.Job, error) {
	return r.translate(ctx, c, false)
}

// translation is a request on its way to being a job.
type translation struct {
	*Request
	ctx     context.Context
	cluster Cluster
	trust   bool
	nodes   func() ([]client.Node, error)

	job client.Job
	// queue is the name that the job sees.
	queue string
}

func (r *Request) translate(ctx context.Context, c Cluster, trust bool) (client.Job, error) {
	t := &translation{Request: r, ctx: ctx, cluster: c, trust: trust, queue: AllQueue}
	t.nodes = sync.OnceValues(func() ([]client.Node, error) { return c.Nodes(ctx) })
	t.job = client.Job{
		Literal: true, Name: r.JobName(), Priority: r.Priority, Begin: r.Begin, Deadline: r.Deadline, Hold: r.Hold,
		JoinStreams: r.Join, NoRerun: !r.Tasks.IsArray(),
	}
	if r.Rerun != nil {
		t.job.NoRerun = !*r.Rerun
	}
	if r.Tasks.IsArray() {
		t.job.Array = []client.Range{{First: uint32(r.Tasks.First), Last: uint32(r.Tasks.Last)}}
		t.job.ArrayStep, t.job.MaxRunning = r.Tasks.Step, r.MaxRunning
	}
	for _, step := range []func() error{t.setSlots, t.setNeeds, t.setAfter, t.setCommand, t.setSurroundings} {
		if err := step(); err != nil {
			return client.Job{}, err
		}
	}
	return t.job, nil
}

// setSlots takes the most that fit on the largest node. If none do, it asks for the fewest, for the cluster to refuse.
func (t *translation) setSlots() error {
	if len(t.Slots) == 0 {
		return nil
	}
	t.job.CPUs = int(slices.MinFunc(t.Slots, func(a, b client.Range) int { return cmp.Compare(a.First, b.First) }).First)
	if len(t.Slots) == 1 && t.Slots[0].First == t.Slots[0].Last {
		return nil
	}
	nodes, err := t.nodes()
	for _, node := range nodes {
		for _, slots := range t.Slots {
			if node.State == client.NodeUp && node.Slots >= int(slots.First) {
				t.job.CPUs = max(t.job.CPUs, min(node.Slots, int(slots.Last)))
			}
		}
	}
	return err
}

func (t *translation) setNeeds() error {
	n, err := t.needs(max(1, t.job.CPUs))
	if err != nil {
		return err
	}
	t.job.Memory, t.job.Beside = n.memory, n.input
	t.job.TimeLimit, t.job.Warnings = n.timeLimit(t.Notify)
	host, err := t.setPolicy(n.other)
	if err != nil {
		return err
	}
	return t.setHost(cmp.Or(n.host, host))
}

const patternMarks = "*?[|@"

// setPolicy sets the queue and the counted resources. It returns the host that came with the queue's name, if any.
func (t *translation) setPolicy(resources []string) (host string, _ error) {
	if resources == nil && len(t.Queues) == 0 {
		return "", nil
	}
	if resources == nil && t.trust && len(t.Queues) == 1 && t.Queues[0] != AllQueue && !strings.ContainsAny(t.Queues[0], patternMarks) {
		t.job.Queue, t.queue = t.Queues[0], QueueName(t.Queues[0], nil)
		return "", nil
	}
	queues, pools, err := t.cluster.Queues(t.ctx)
	if err == nil && len(t.Queues) > 0 {
		t.job.Queue, host, err = pickQueue(t.Queues, queues)
	}
	if err != nil {
		return "", err
	}
	t.queue = QueueName(t.job.Queue, queues)
	t.job.Resources, err = t.counted(resources, pools)
	return host, err
}

func (t *translation) setHost(hosts string) error {
	switch {
	case hosts == "" || hosts == "*":
		return nil
	case t.Tasks.IsArray():
		return errors.New("an array cannot be tied to a host")
	}
	nodes, err := t.nodes()
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n client.Node) bool {
		return !slices.ContainsFunc(strings.Split(strings.Trim(hosts, "()"), "|"), func(p string) bool { return Matches(p, n.Name) || Matches(p, n.Host) })
	})
	if len(nodes) == 0 {
		return fmt.Errorf("no node is called %s", names.Quote(hosts))
	}
	free := func(n client.Node) int {
		if n.State != client.NodeUp || n.Slots < t.job.CPUs {
			return -1
		}
		return max(0, n.Slots-n.SlotsUsed)
	}
	t.job.Hosts = []string{slices.MaxFunc(nodes, func(a, b client.Node) int { return free(a) - free(b) }).Name}
	return nil
}

// setAfter passes over jobs that the cluster does not know, as Grid Engine does: it takes them to have ended.
func (t *translation) setAfter() error {
	var patterns []string
	for _, word := range t.After {
		// What -terse prints for an array stands for the whole of it.
		if id, err := ParseID(word); err == nil {
			t.job.AfterAny = append(t.job.AfterAny, id.Job)
		} else {
			patterns = append(patterns, word)
		}
	}
	if len(t.After) == 0 || t.trust && patterns == nil {
		return nil
	}
	numbers := t.job.AfterAny
	t.job.AfterAny = nil
	for job, err := range t.cluster.Jobs(t.ctx, 0) {
		if err != nil {
			return err
		}
		named := job.User == t.cluster.User() && slices.ContainsFunc(patterns, func(p string) bool { return Matches(p, job.Name) })
		if job.ExitCode == nil && (named || slices.Contains(numbers, job.ID)) {
			t.job.AfterAny = append(t.job.AfterAny, job.ID)
		}
	}
	return nil
}

const defaultShell = "/bin/sh"

// plainCommand is one that a shell would only pass on.
var plainCommand = lazy.Regexp(`^/[\w/.,:=+@% -]*$`)

func (t *translation) setCommand() error {
	shell, words := forAnyHost(t.Shell), append([]string{t.Command}, t.Args...)
	switch line := strings.Join(words, " "); {
	case t.Command == "" || !t.Binary && t.Script == nil:
		return errors.New("the job has neither a script nor a command")
	case !t.Binary:
		t.job.Script, t.job.Args = t.Script, t.Args
		if shell != "" || !strings.HasPrefix(string(t.Script), "#!") {
			t.job.Interpreter = []string{cmp.Or(shell, defaultShell)}
		}
	case t.NoShell:
		t.job.Args = words
	case shell == "" && plainCommand().MatchString(line):
		t.job.Args = strings.Fields(line)
	default:
		t.job.Args = []string{cmp.Or(shell, defaultShell), "-c", line}
	}
	return nil
}
