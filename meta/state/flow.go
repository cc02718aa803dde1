package state

import (
	"fmt"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

func flowPageKey(lease []byte, index uint32) []byte { return key(tableFlowPages, lease, u32(index)) }

// FlowPage returns a page of the workflow that is stored under a lease, or nil.
func (tx *Tx) FlowPage(lease []byte, index uint32) *wire.FlowPage {
	return find[wire.FlowPage](tx, flowPageKey(lease, index))
}

func (c *change) addFlowPage(page *wire.FlowPage) error {
	lease, err := c.ownLease(page.GetLease())
	switch {
	case err != nil:
		return err
	case lease.Job != 0 || page.Index != lease.FlowPages:
		return wire.Faultf(wire.Fault_INVALID, "a workflow's pages must come in order, and before its job")
	case page.Index >= wire.MaxFlowPages || page.TooLarge():
		return wire.Faultf(wire.Fault_LIMIT, "a workflow's graph can have at most %d pages of %d MiB", wire.MaxFlowPages, wire.MaxFlowPageSize>>20)
	}
	lease.FlowPages++
	c.put(flowPageKey(lease.Id, page.Index), page)
	c.put(key(tableLeases, lease.Id), lease)
	return nil
}

// reuse does no harm if it is repeated.
func (c *change) reuse(op *wire.Reuse) error {
	lease, err := c.ownLease(wire.LeaseOf(op.Content))
	if err != nil {
		return err
	}
	content := find[wire.Content](c.Tx, key(tableContents, op.Content))
	if content.GetPublished() {
		return nil
	}
	content = c.ensureContent(lease, op.Content, content)
	for _, index := range op.Indexes {
		fragment := c.Piece(op.From, index)
		switch {
		case fragment == nil:
			return wire.Faultf(wire.Fault_INVALID, "fragment %d of an earlier output is gone", index)
		case c.hasPiece(op.Content, index, fragment.Id):
			continue
		case fragment.HeaderDiffers(content.HeaderSha256):
			return errHeadersDiffer(index)
		}
		fragment.Refs++
		c.put(key(tableFragments, fragment.Id), fragment)
		c.setPiece(op.Content, content, index, fragment)
	}
	c.put(key(tableContents, op.Content), content)
	return nil
}

func (tx *Tx) isUnpublished(id []byte) bool {
	content := find[wire.Content](tx, key(tableContents, id))
	return content != nil && !content.Published
}

// Published reports whether a content has been given a path.
func (tx *Tx) Published(id []byte) bool {
	return find[wire.Content](tx, key(tableContents, id)).GetPublished()
}

// finishStep does no harm if it is repeated, even if its outputs have been replaced since.
func (c *change) finishStep(op *wire.FinishStep) error {
	if len(op.Outputs) > 0 && c.Published(op.Outputs[0].Content) {
		return nil
	}
	for _, output := range op.Outputs {
		if err := c.publishMade(output, op.Origin); err != nil {
			return fmt.Errorf("%s: cannot publish %s: %w", op.Origin.GetPlace(), names.Quote(output.Path), err)
		}
	}
	if op.Observed != nil {
		c.learn(op.Observed)
	}
	return nil
}

func (c *change) publishMade(output *wire.Publish, origin *wire.Origin) error {
	return c.publishThen(output, func(file step) {
		content := need[wire.Content](c.Tx, key(tableContents, output.Content))
		content.HasOrigin = true
		c.put(key(tableContents, output.Content), content)
		c.put(key(tableOrigins, output.Content), origin)
		mode := file.Mode &^ 0o111
		if c.Piece(output.Content, 0).GetMaking().GetExecutable() {
			// Whoever may read it may run it.
			mode = file.Mode | file.Mode&0o444>>2
		}
		if mode != file.Mode && c.owns(file.Inode) {
			file.Mode = mode
			c.save(file)
		}
	})
}

// Origin returns what made a content, if a workflow did. Another user's command and inputs are left out.
func (a *Access) Origin(content []byte) *wire.Origin {
	if content == nil {
		return nil
	}
	origin := find[wire.Origin](a.Tx, key(tableOrigins, content))
	if origin == nil || origin.User == a.user.Name || a.user.Admin {
		return origin
	}
	return &wire.Origin{Job: origin.Job, User: origin.User}
}

// estimateKey is short, so that the table has a bound. A kind pushes out whichever had its place.
func estimateKey(kind uint64) []byte { return key(tableEstimates, u64(kind)[:2]) }

// Estimate returns what has been learned of a kind of step, or nil.
func (tx *Tx) Estimate(kind uint64) *wire.Estimate {
	if estimate := find[wire.Estimate](tx, estimateKey(kind)); estimate.GetKind() == kind {
		return estimate
	}
	return nil
}

func (c *change) learn(observed *wire.Estimate) {
	// The share of the latest step.
	const weight = 4
	estimate := c.Estimate(observed.Kind)
	if estimate == nil {
		estimate = observed
	}
	estimate.RunNanos += (observed.RunNanos - estimate.RunNanos) / weight
	estimate.Bytes += (observed.Bytes - estimate.Bytes) / weight
	c.put(estimateKey(observed.Kind), estimate)
}

// Unfinished returns the outputs that a workflow of the user's began, and has kept for its next run.
func (a *Access) Unfinished(job *wire.Job) [][]byte {
	if job.GetUser() != a.user.Name {
		return nil
	}
	return unfinished(job)
}

func unfinished(job *wire.Job) (contents [][]byte) {
	if !job.GetNeeds().GetFlow() {
		return nil
	}
	for _, id := range job.Kept {
		if !isLog(job, id) {
			contents = append(contents, id)
		}
	}
	return contents
}
