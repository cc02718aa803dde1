package consensus

import (
	"sync"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// These keep a gathered command far below what the store can take in one step, so that no caller's op can fail another's.
const (
	maxGathered     = 128
	maxGatheredSize = 512
)

// gatherer puts the single ops that a user's clients send at about the same time into one command.
type gatherer struct {
	// turn is held by the command that is being committed. The next one grows meanwhile.
	turn    sync.Mutex
	mu      sync.Mutex
	growing map[string]*gathered
}

type gathered struct {
	ops      []*wire.Op
	requests [][]byte
	done     chan struct{}
	result   *state.Result
	err      error
}

// CommitEach is CommitOnce for ops that each succeed or fail alone.
func (g *Group) CommitEach(request []byte, user string, ops ...*wire.Op) (*state.Result, error) {
	if len(ops) != 1 || proto.Size(ops[0]) > maxGatheredSize {
		return g.commit(&wire.Command{User: user, Ops: ops, Requests: [][]byte{request}, Independent: true})
	}
	command, place := g.gatherer.join(request, user, ops[0])
	if place == 0 {
		g.gatherer.turn.Lock()
		g.gatherer.seal(user, command)
		command.result, command.err = g.commit(&wire.Command{User: user, Ops: command.ops, Requests: command.requests, Independent: true})
		g.gatherer.turn.Unlock()
		close(command.done)
	}
	if <-command.done; command.err != nil {
		return nil, command.err
	}
	own := &state.Result{Made: map[uint32]uint64{0: command.result.Made[place]}}
	if refusal := command.result.Refusals[place]; refusal != nil {
		own.Refusals = map[uint32]*wire.Fault{0: refusal}
	}
	if earlier := command.result.Repeats[place]; earlier != nil {
		own.Repeats = map[uint32]*wire.Receipt{0: earlier}
	}
	if place == 0 {
		own.Freed = command.result.Freed
	}
	return own, nil
}

func (g *gatherer) join(request []byte, user string, op *wire.Op) (command *gathered, place uint32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if command = g.growing[user]; command == nil || len(command.ops) == maxGathered {
		command = &gathered{done: make(chan struct{})}
		g.growing[user] = command
	}
	command.ops, command.requests = append(command.ops, op), append(command.requests, request)
	return command, uint32(len(command.ops) - 1)
}

func (g *gatherer) seal(user string, command *gathered) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.growing[user] == command {
		delete(g.growing, user)
	}
}
