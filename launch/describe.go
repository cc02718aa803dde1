package launch

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/launch/tree"
	"gridfield/meta/roster"
	"gridfield/meta/state"
)

// inform sends a node the job's launch, unless it has the current one.
func (c *Coordinator) inform(tx *state.Tx, j *job, n *node) error {
	version := c.roster.Version()
	if j.launch == nil || j.launchVersion != version && j.namesNodes() && !c.stillServes(j.described) {
		launch, err := c.describe(tx, j)
		if err != nil {
			return err
		}
		if j.launch, err = tree.Attach(launch); err != nil {
			return err
		}
		j.described = launch
	}
	j.launchVersion = version
	if j.informed[n] != j.launch {
		j.informed[n] = j.launch
		c.order(n)
		n.attachments = append(n.attachments, j.launch)
	}
	return nil
}

// namesNodes reports whether the launch holds addresses and grants, which go stale.
func (j *job) namesNodes() bool {
	return j.record.Detached || j.layout.Wholes != nil || j.layout.Outputs != nil || shippedWholes(j.plan.Spec) != nil
}

// stillServes reports whether a launch names only places to write, as many as one can, and all are as they were.
func (c *Coordinator) stillServes(launch *wire.Launch) bool {
	moved := func(target *wire.Peer) bool {
		node, _ := c.roster.Up(target.Id)
		return node.GetAddress() != target.Address || node.GetSite() != target.Site || c.roster.Draining(target.Name)
	}
	serves := func(p *wire.Placement) bool {
		return len(p.GetTargets()) >= roster.MaxTargets && len(p.Rule.Sites) == 0 && !slices.ContainsFunc(p.Targets, moved)
	}
	return launch.Pages == nil && launch.Subjobs == nil && (!launch.Logged || serves(launch.LogPlacement)) && (launch.Placement == nil || serves(launch.Placement))
}

// refreshLaunches keeps running tasks able to store their outputs as nodes come and go.
func (c *Coordinator) refreshLaunches() {
	for j := range c.loaded {
		if j.layout.Outputs == nil && !j.record.Detached || len(j.attempts) == 0 {
			continue
		}
		c.view(j, func(tx *state.Tx) {
			for a := range j.attempts {
				// If too few nodes are up just now, the tasks keep the launch that they have.
				if c.inform(tx, j, a.node) != nil {
					return
				}
			}
		})
	}
}

// renewLaunches replaces grants before they expire.
func (c *Coordinator) renewLaunches() {
	for j := range c.loaded {
		j.launch = nil
	}
	c.refreshLaunches()
}

// describe builds what every node needs to know of a job.
func (c *Coordinator) describe(tx *state.Tx, j *job) (*wire.Launch, error) {
	files := &fileList{tx: tx, starts: map[fragmentRun]uint32{}}
	launch, err := c.describeLayout(tx, j, j.layout, files)
	if err != nil || files.fragments == nil {
		return launch, err
	}
	launch.Pages, err = c.pages(files.fragments, c.relays(j))
	return launch, err
}

// pages lets any node read the fragments.
func (c *Coordinator) pages(fragments []*wire.Fragment, relays []*wire.Peer) (pages []*wire.Page, _ error) {
	for run := range slices.Chunk(fragments, wire.PageSize) {
		page, err := c.roster.Page(session.AnyNode, run)
		if err != nil {
			return nil, err
		}
		page.Relays, pages = relays, append(pages, page)
	}
	return pages, nil
}

// describeLayout is for the job, or for one of its subjobs.
func (c *Coordinator) describeLayout(tx *state.Tx, j *job, l *layout.Layout, files *fileList) (*wire.Launch, error) {
	spec := proto.CloneOf(l.Spec)
	spec.Args, spec.Hosts, spec.Array, spec.Only, spec.Terms, spec.Subjobs = nil, nil, nil, nil, nil, nil
	launch := &wire.Launch{
		Job: j.record.Id, User: j.record.User, Account: j.plan.Account, Spec: spec, Words: l.Words, Size: uint32(l.Size),
		Ordered: l.Ordered(), InputOnStdin: l.InputOnStdin, Outputs: l.Outputs, Lease: j.record.Lease, Beside: l.Beside,
		Pmi: l.Together, ProcessMapping: j.processMapping(), Round: j.record.Round, FirstRank: uint32(l.FirstRank),
	}
	for _, subjob := range l.Subjobs {
		sub, err := c.describeLayout(tx, j, subjob, files)
		if err != nil {
			return nil, err
		}
		launch.Subjobs = append(launch.Subjobs, sub)
	}
	if l.Subjobs == nil {
		files.add(l, launch)
	}
	if launch.Logged = j.record.Detached; launch.Logged {
		// Too few nodes for a second copy of its logs is no reason to keep a job waiting.
		launch.LogPlacement, _ = c.roster.Place(session.AnyNode, j.record.Lease, tx.As("").RuleFor("/", 0), nil)
	}
	var err error
	if j.plan.Rule != nil {
		launch.Placement, err = c.roster.Place(session.AnyNode, j.record.Lease, j.plan.Rule, nil)
	}
	return launch, err
}

// fileList has the fragments that tasks read whole. Subjobs share it, and so its grants,
// because a relay brings a fragment into its site once for each grant.
type fileList struct {
	tx        *state.Tx
	fragments []*wire.Fragment
	starts    map[fragmentRun]uint32
}

type fragmentRun struct {
	content      string
	first, count uint32
}

func (f *fileList) stage(name string, content []byte, first, count uint32) *wire.StagedFile {
	run := fragmentRun{string(content), first, count}
	if _, listed := f.starts[run]; !listed {
		f.starts[run] = uint32(len(f.fragments))
		f.fragments = append(f.fragments, f.tx.Fragments(content, first, count)...)
	}
	return &wire.StagedFile{Name: []byte(name), FirstFragment: f.starts[run], Fragments: count}
}

// add names in a launch the files that each of its tasks can read.
func (f *fileList) add(l *layout.Layout, launch *wire.Launch) {
	for _, whole := range l.Wholes {
		file := f.stage(whole.Name, whole.Entry.Inode.Content, whole.First, whole.Count)
		file.Dir, file.Executable = whole.Entry.Inode.Dir, whole.Entry.Inode.Mode&0o111 != 0
		file.Source, file.SourceFragment, file.Part = whole.Entry.Path, whole.First, whole.Part
		launch.Files = append(launch.Files, file)
	}
	if l.Spec.Shipped != nil {
		launch.Shipped = f.stage("shipped.tar", l.Spec.Shipped, 0, 1)
	}
	if l.Spec.Program != nil {
		launch.Program = f.stage("program", l.Spec.Program, 0, l.Spec.ProgramFragments())
	}
}
