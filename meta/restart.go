package meta

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	restartPoll = 25 * time.Millisecond
	// memberPatience is how long a metadata server may take to come back.
	memberPatience = time.Minute
)

// restartStep reports whether a daemon is back, and else what its restart waits for, if anything.
type restartStep func() (back bool, waitsFor string, err error)

// Restart implements wire.MetaServer. Asked again, of this leader or the next, it restarts nothing twice.
func (s *Server) Restart(request *wire.RestartRequest, stream grpc.ServerStreamingServer[wire.RestartWait]) error {
	ctx := stream.Context()
	c := callerOf(ctx)
	if err := c.mayGovern("restart daemons"); err != nil {
		return err
	}
	step := s.memberRestart(ctx, request)
	if !request.Meta {
		wish := c.jobs.Restart(request.Daemon, request.Incarnation)
		defer wish.Close()
		step = wish.Poll
	}
	for told := ""; ctx.Err() == nil; time.Sleep(restartPoll) {
		back, waitsFor, err := step()
		if back || err != nil {
			return err
		} else if waitsFor == "" || waitsFor == told {
			continue
		}
		told = waitsFor
		if err := stream.Send(&wire.RestartWait{WaitsFor: waitsFor}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *Server) memberRestart(ctx context.Context, request *wire.RestartRequest) restartStep {
	began, asked := time.Now(), false
	return func() (bool, string, error) {
		// One that died a moment ago must not pass for part of the majority.
		group := s.Group.GreetingSince(began)
		member := group.Member(request.Daemon)
		switch silent := indispensable(group, request.Daemon); {
		case member == nil:
			return false, "", wire.Faultf(wire.Fault_NOT_FOUND, "there is no metadata server %s; see: gf meta", names.Quote(request.Daemon))
		case member.Reachable && member.Process != nil && member.Process.Incarnation != request.Incarnation:
			return true, "", nil
		case time.Since(began) > memberPatience:
			return false, "", wire.Faultf(wire.Fault_UNAVAILABLE, "it has not come back in %v; see its log", memberPatience)
		case asked || !member.Reachable:
			return false, "it to come back", nil
		case silent == nil:
			answered, err := s.Credentials.AskRestart(ctx, member.Address, request)
			asked = answered
			return false, "", err
		case time.Since(began) > session.Patience/4:
			return false, "", wire.Faultf(wire.Fault_UNAVAILABLE, "that would leave no majority: no answer from %s", strings.Join(silent, ", "))
		default:
			return false, fmt.Sprint("an answer from ", strings.Join(silent, ", ")), nil
		}
	}
}

// indispensable returns the silent voters, if it is for lack of them that a member cannot be spared.
// A group of one or two can never spare one, and pauses.
func indispensable(group *wire.Greeting, name string) (silent []string) {
	margin := 0
	for _, member := range group.Members {
		switch {
		case member.Joining:
		case member.Name == name:
			margin--
		case member.Reachable:
			margin++
		default:
			margin, silent = margin-1, append(silent, member.Name)
		}
	}
	if margin > 0 {
		return nil
	}
	return silent
}
