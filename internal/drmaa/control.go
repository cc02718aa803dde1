package drmaa

import (
	"cmp"
	"errors"
	"slices"

	"gridfield/internal/gridengine"
)

// Action is what drmaa_control does to a job.
type Action int

// The actions, in the standard's order.
const (
	Suspend Action = iota
	Resume
	Hold
	Release
	Terminate
)

// Control acts on a job, or with AllJobs on those of the session's that it can act on.
func (s *Session) Control(text string, action Action) error {
	if action < Suspend || action > Terminate {
		return Errorf(InvalidArgument, "there is no action %d", action)
	}
	if text != AllJobs {
		id, err := parseID(text)
		if err != nil {
			return err
		}
		return s.control(id, action)
	}
	var failure error
	// The newest go first, so that none starts in the slot that an older one leaves.
	for _, j := range slices.Backward(s.openJobs()) {
		err := s.control(gridengine.ID{Job: j.info.ID}, action)
		if passing(err) {
			return err
		}
		if !errors.Is(err, CannotHold) && !errors.Is(err, CannotRelease) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

// The cluster holds only whole jobs, so a hold or release of a member is that of its array.
func (s *Session) control(id gridengine.ID, action Action) error {
	members, err := s.find(id.String())
	if err != nil {
		return err
	}
	state, err := s.state(id)
	if err != nil {
		return err
	}
	tooLate := state.Over() || state == gridengine.Running && len(members) == 1
	switch {
	case action == Suspend:
		return Errorf(CannotSuspend, "job %s: Gridfield does not suspend jobs", id)
	case action == Resume:
		return Errorf(CannotResume, "job %s is not suspended", id)
	case action == Hold && tooLate:
		return Errorf(CannotHold, "job %s has started or ended already", id)
	case action == Hold:
		_, err = s.cluster.Hold(s.ctx, id.Job)
	case action == Release && tooLate && id.Tasks.IsArray():
		// A client releases each member in turn, and the first call has set them all going.
	case action == Release && tooLate:
		return Errorf(CannotRelease, "job %s has started or ended already", id)
	case action == Release:
		_, err = s.cluster.Release(s.ctx, id.Job)
	case !state.Over():
		if err = gridengine.Cancel(s.ctx, s.cluster, id); err == nil {
			// This records the end, for a wait of no time.
			_, err = s.state(id)
		}
	}
	return err
}
