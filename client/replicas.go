package client

import (
	"context"
	"iter"
	"strconv"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
)

// Rule says how many replicas each fragment of a file should have.
type Rule struct {
	// Copies is the count in all. It is 0 for a directory that has no rule.
	Copies int `json:"copies"`
	// Sites has how many of those must be in which site.
	Sites map[string]int `json:"sites,omitempty"`
	// Asked is the count that was set for the file or a directory above it, or 0 if it only has the cluster's default.
	Asked int `json:"asked"`
}

func ruleOf(inode *wire.Inode) Rule {
	rule := Rule{Copies: int(inode.Rule.GetCopies()), Asked: int(inode.AskedCopies)}
	for _, s := range inode.Rule.GetSites() {
		if rule.Sites == nil {
			rule.Sites = map[string]int{}
		}
		rule.Sites[s.Site] = int(s.Copies)
	}
	return rule
}

// DefaultCopies returns the copies of a new file that no rule covers.
func (c *Client) DefaultCopies(ctx context.Context) (int, error) {
	settings, err := c.Settings(ctx)
	for _, s := range settings {
		if s.Key == "copies" {
			return strconv.Atoi(s.Value)
		}
	}
	return 0, err
}

// SetRule gives a file, or the files that are later made beneath a directory, that many copies. With sites, it
// instead asks for that many in each of them, or none with 0, and keeps the rest of the rule. The copies follow in the background.
func (e Editor) SetRule(ctx context.Context, name string, copies int, sites ...string) error {
	return e.rule(ctx, name, copies, &wire.SetRule{Kind: wire.SetRule_SET, Sites: convert(sites, text)})
}

// SetCopies changes how many copies a file has, but refuses to go below its Rule.Asked.
func (e Editor) SetCopies(ctx context.Context, name string, copies int) error {
	return e.rule(ctx, name, copies, &wire.SetRule{Kind: wire.SetRule_COUNT})
}

// ClearRule has a file or directory follow the directories above it, or else the cluster's default.
func (e Editor) ClearRule(ctx context.Context, name string) error {
	return e.rule(ctx, name, 0, &wire.SetRule{Kind: wire.SetRule_CLEAR})
}

func (e Editor) rule(ctx context.Context, name string, copies int, op *wire.SetRule) error {
	if copies < 0 || copies > wire.MaxCopies {
		return wire.ErrTooManyCopies
	}
	return e.at(ctx, name, func(p []byte) *wire.Op {
		op.Path, op.Copies = p, uint32(copies)
		return &wire.Op{Op: &wire.Op_SetRule{SetRule: op}}
	})
}

// Problem says what is wrong with a fragment.
type Problem string

// The problems, the worst first.
const (
	// Missing means that no good copy is on a node that is up.
	Missing Problem = "missing"
	// Corrupt means that a replica is absent, of the wrong size, or fails its checksum.
	Corrupt Problem = "corrupt"
	// Short means that there are too few copies, in all or in a site.
	Short Problem = "short"
)

// Finding is a fragment that is not as its rule asks.
type Finding struct {
	Path    string  `json:"-"`
	Index   int     `json:"index"`
	Problem Problem `json:"problem"`
	// Copies counts the good ones on nodes that are up. Damaged names the nodes with a bad one.
	Copies  int      `json:"copies"`
	Wanted  int      `json:"wanted"`
	Damaged []string `json:"damaged"`
}

// CheckOptions say how files are checked.
type CheckOptions struct {
	// Deep has every replica read through. Otherwise only its size is looked at.
	Deep bool
	// CatalogueOnly finds only what Status counts: it asks no node, and starts no repair.
	CatalogueOnly bool
	// Progress hears how many fragments have been checked.
	Progress func(fragments int64)
}

// Check yields what is wrong with the replicas of a file or a tree, and starts its repair.
// A path that cannot be read yields an error, and the check goes on.
func (c *Client) Check(ctx context.Context, name string, options CheckOptions) iter.Seq2[Finding, error] {
	p, err := c.Abs(name)
	if err != nil {
		return failed[Finding](err)
	}
	all := rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.Progress], error) {
		return c.meta.Check(ctx, &wire.CheckRequest{Path: []byte(p), Deep: options.Deep, CatalogueOnly: options.CatalogueOnly})
	}, func(progress *wire.Progress) []*wire.Finding {
		if options.Progress != nil && progress.Fragments > 0 {
			options.Progress(progress.Fragments)
		}
		return progress.Findings
	})
	return func(yield func(Finding, error) bool) {
		for f, err := range all {
			if err == nil {
				err = f.Fault.Err()
			}
			if !yield(findingOf(f), err) {
				return
			}
		}
	}
}

func findingOf(f *wire.Finding) Finding {
	finding := Finding{
		Path: string(f.GetPath()), Index: int(f.GetIndex()), Problem: Short,
		Copies: int(f.GetCopies()), Wanted: int(f.GetWanted()), Damaged: append([]string{}, f.GetDamaged()...),
	}
	if finding.Copies == 0 {
		finding.Problem = Missing
	} else if len(finding.Damaged) > 0 {
		finding.Problem = Corrupt
	}
	return finding
}

// Copied counts the replicas that some work has made.
type Copied struct {
	Replicas int64 `json:"replicas"`
	Bytes    int64 `json:"bytes"`
}

// MendOptions steer where a file's copies go, within its rule. Only its owner may give Onto or Off.
type MendOptions struct {
	// Onto names nodes to hold copies before any others, and Off nodes that are to hold none.
	Onto, Off []string
	// Index, if set, picks one fragment of each file.
	Index    *int
	Progress func(Copied)
}

// Mend returns when a file or a tree has the copies that its rules ask for, and no more, or says why it cannot.
// It does not wait for nodes that are down to come back.
func (c *Client) Mend(ctx context.Context, name string, options MendOptions) (Copied, error) {
	p, err := c.Abs(name)
	if err != nil {
		return Copied{}, err
	}
	request := &wire.MendRequest{Path: []byte(p), Onto: convert(options.Onto, text), Off: convert(options.Off, text)}
	if options.Index != nil {
		request.Index = new(uint32(*options.Index))
	}
	return seeThrough(ctx, c, c.meta.Mend, request, options.Progress)
}

// Rebalance moves copies until the nodes are about equally full. progress may be nil.
func (c *Client) Rebalance(ctx context.Context, progress func(Copied)) (Copied, error) {
	return seeThrough(ctx, c, c.meta.Rebalance, &wire.Empty{}, progress)
}

// Drain keeps new replicas and tasks off a node, and has its replicas moved in the background.
func (c *Client) Drain(ctx context.Context, node string) error {
	_, err := seeThrough(ctx, c, c.meta.DrainNode, &wire.Drain{Node: text(node)}, nil)
	return err
}

// Empty is Drain, but returns when the node holds nothing and runs nothing, or says why it cannot. progress may be nil.
func (c *Client) Empty(ctx context.Context, node string, progress func(Copied)) (Copied, error) {
	return seeThrough(ctx, c, c.meta.DrainNode, &wire.Drain{Node: text(node), Wait: true}, progress)
}

// Undrain lets a node take replicas and tasks again.
func (c *Client) Undrain(ctx context.Context, node string) error {
	_, err := seeThrough(ctx, c, c.meta.DrainNode, &wire.Drain{Node: text(node), Undo: true}, nil)
	return err
}

// RemoveNode takes a node that is drained or down out of the cluster for good. Without force, it refuses one that
// is in use, or that has the last good copy of anything.
func (c *Client) RemoveNode(ctx context.Context, node string, force bool) error {
	_, err := c.meta.RemoveNode(ctx, &wire.NodeRemoval{Node: text(node), Force: force})
	return c.meta.Explain(err)
}

type longCall[Request any] func(context.Context, *Request, ...grpc.CallOption) (grpc.ServerStreamingClient[wire.Progress], error)

func seeThrough[Request any](ctx context.Context, c *Client, call longCall[Request], request *Request, progress func(Copied)) (total Copied, _ error) {
	start := func(ctx context.Context) (grpc.ServerStreamingClient[wire.Progress], error) {
		return call(ctx, request)
	}
	for copied, err := range rows(ctx, c, start, func(p *wire.Progress) []Copied { return []Copied{{p.CopiedReplicas, p.CopiedBytes}} }) {
		if err != nil {
			return total, err
		} else if total = copied; progress != nil {
			progress(total)
		}
	}
	return total, nil
}
