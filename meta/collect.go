package meta

import (
	"context"
	"time"

	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

const (
	collectBudget = 512
	// collectPause lets garbage gather, and keeps collection out of the way of the command that made it.
	collectPause  = 100 * time.Millisecond
	compactPeriod = 10 * time.Minute
	expiryPeriod  = time.Minute
)

// collect frees what nothing refers to: first its records, then its bytes.
func (s *Server) collect(t *term) error {
	for {
		if err := s.collectAll(t.ctx, t); err != nil {
			return err
		}
		select {
		case <-t.ctx.Done():
			return nil
		case <-s.Group.Garbage:
			time.Sleep(collectPause)
		}
	}
}

// compact runs on followers too, since each server has a store of its own.
func (s *Server) compact(ctx context.Context) error {
	for due := time.Tick(compactPeriod); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-due:
			s.Group.State.Compact()
		}
	}
}

func (s *Server) collectAll(ctx context.Context, t *term) error {
	for more := true; more && ctx.Err() == nil; {
		result, err := s.Group.Commit("", &wire.Op{Op: &wire.Op_Collect{Collect: collectBudget}})
		if err != nil {
			return err
		}
		t.roster.Free(result.Freed)
		more = result.Garbage
	}
	return nil
}

// expireJobs has jobs give up their logs, and what they keep for a retry, when the time for those is over.
func (s *Server) expireJobs(t *term) error {
	for {
		op, pause := &wire.Expire{}, expiryPeriod
		due, err := state.Read(s.Group.State, func(tx *state.Tx) (bool, error) {
			settings, err := tx.Settings()
			op.RetriesBeforeNanos, op.LogsBeforeNanos = wallclock.Now().Add(-settings.RetryKeep).UnixNano(), wallclock.Now().Add(-settings.LogsKeep).UnixNano()
			pause = max(time.Second, min(pause, settings.RetryKeep, settings.LogsKeep))
			return tx.HasExpired(op), err
		})
		if due && err == nil {
			_, err = s.Group.Commit("", &wire.Op{Op: &wire.Op_Expire{Expire: op}})
			pause = 0
		}
		if err != nil {
			return err
		}
		select {
		case <-t.ctx.Done():
			return nil
		case <-t.expiries:
		case <-time.After(pause):
		}
	}
}
