// Package history records what clients did to the names in one directory, and checks that it is linearizable.
package history

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// Names is how many names a directory has.
const Names = 3

// State is the version of the file at each name, or 0 where there is none.
type State [Names]int64

// Verb is what an operation does.
type Verb string

// The verbs. Create is a Put that refuses to replace.
const (
	Put    Verb = "put"
	Create Verb = "create"
	Rename Verb = "rename"
	Remove Verb = "remove"
	Read   Verb = "read"
	List   Verb = "list"
)

// Outcome is how an operation ended.
type Outcome string

// The outcomes. A change whose outcome is Unknown may take effect at any later time, or never.
const (
	Done    Outcome = "done"
	Refused Outcome = "refused"
	Unknown Outcome = "unknown"
)

// Op is one operation and its result.
type Op struct {
	Verb Verb
	// To is the name that a Rename gives.
	Name, To int
	// Version is what was put or read, and Listed what a List saw.
	Version int64
	Listed  State
	Outcome Outcome
}

// Log is a directory's history. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	ops     []porcupine.Operation
	unknown int
}

var epoch = time.Now()

// Add records an operation of a client, which began then and has just ended.
func (l *Log) Add(client int, began time.Time, op Op) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ended := int64(time.Since(epoch))
	if op.Outcome == Unknown {
		if op.Verb == Read || op.Verb == List {
			return
		}
		ended = math.MaxInt64
		l.unknown++
	}
	l.ops = append(l.ops, porcupine.Operation{ClientId: client, Input: op, Call: int64(began.Sub(epoch)), Return: ended})
}

// Size returns how many operations there are, and how many have no known outcome. Each of those may double the cost of Check.
func (l *Log) Size() (all, unknown int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.ops), l.unknown
}

// The failures of Check.
var (
	ErrNotLinearizable = errors.New("no order of its operations explains their results")
	ErrUndecided       = errors.New("its history could not be checked in time")
)

const checkPatience = time.Minute

// Check fails unless the history is linearizable, and then draws it as a web page in the file at drawing.
func (l *Log) Check(drawing string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch porcupine.CheckOperationsTimeout(model, l.ops, checkPatience) {
	case porcupine.Ok:
		return nil
	case porcupine.Unknown:
		return ErrUndecided
	}
	// Operations that never end would stretch the drawing without limit.
	ops, now := slices.Clone(l.ops), int64(time.Since(epoch))
	for i := range ops {
		ops[i].Return = min(ops[i].Return, now)
	}
	_, info := porcupine.CheckOperationsVerbose(model, ops, checkPatience)
	return errors.Join(ErrNotLinearizable, porcupine.VisualizePath(model, info, drawing))
}

var model = porcupine.Model{
	Init: func() any { return State{} },
	Step: func(state, input, _ any) (bool, any) {
		op := input.(Op)
		next, outcome, seen := state.(State).apply(op)
		return op.Outcome == Unknown || op.Outcome == outcome && seen, next
	},
	DescribeOperation: func(input, _ any) string { return fmt.Sprintf("%+v", input) },
}

// apply returns the state after op, how op ends, and whether it would see what it saw.
func (s State) apply(op Op) (next State, outcome Outcome, seen bool) {
	exists := s[op.Name] != 0
	switch {
	case op.Verb == List:
		return s, Done, op.Listed == s
	case op.Verb == Put, op.Verb == Create && !exists:
		s[op.Name] = op.Version
	case op.Verb == Create, !exists:
		return s, Refused, true
	case op.Verb == Read:
		return s, Done, op.Version == s[op.Name]
	case op.Verb == Rename:
		s[op.To], s[op.Name] = s[op.Name], 0
	case op.Verb == Remove:
		s[op.Name] = 0
	}
	return s, Done, true
}
