package cluster

import (
	"context"
	"errors"
	"time"

	"gridfield/internal/wire"
)

const (
	// lastChance is within the 30 s that Slurm by default leaves between SIGTERM and SIGKILL.
	lastChance = 20 * time.Second
	// brokenOff bounds the leaving of a node that was never kept.
	brokenOff     = 10 * time.Second
	leavePollTime = 200 * time.Millisecond
)

var errLastCopy = errors.New("it has the last copy of some data, and no other node took that in time")

// leave drains the node and has it removed. For the last quarter of its time, or when warned, it waits only for
// the replicas that have no other copy.
func (s *steward) leave(warned context.Context, within time.Duration) error {
	config, err := s.node.Config()
	if err != nil {
		return err
	}
	creds, err := config.Profile.Credentials()
	if err != nil {
		return err
	}
	meta := creds.DialMeta(config.Profile.Servers, "")
	defer meta.Close()
	ctx, giveUp := context.WithTimeout(context.WithoutCancel(warned), within+brokenOff)
	defer giveUp()
	hurryAt := time.Now().Add(within - within/4)
	hurried, hurry := context.WithDeadline(ctx, hurryAt)
	defer hurry()
	defer context.AfterFunc(warned, func() {
		time.AfterFunc(lastChance/2, hurry)
		time.AfterFunc(lastChance, giveUp)
	})()
	var trouble error
	for ctx.Err() == nil {
		switch reply, err := meta.Leave(ctx, &wire.LeaveRequest{Hurry: hurried.Err() != nil}); {
		case reply.GetLeft():
			return nil
		case err == nil:
			trouble = errLastCopy
		case ctx.Err() == nil || trouble == nil:
			trouble = meta.Explain(err)
		}
		// Slurm's SIGTERM stops the daemon too, which must serve its replicas until they are copied.
		if len(s.started) > 0 && !s.starting(stewardedName) {
			if _, err := s.start(); err != nil {
				return err
			}
		}
		time.Sleep(leavePollTime)
	}
	return trouble
}
