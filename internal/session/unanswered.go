package session

import (
	"errors"
	"fmt"
	"slices"

	"gridfield/internal/wire"
)

// ErrUnanswered is wrapped by the error of a change that was sent, and whose fate is not known.
var ErrUnanswered = errors.New("the change was sent and may yet be done, so look before you repeat it")

// changes are the calls whose effect outlasts their caller.
var changes = []string{
	wire.Meta_Change_FullMethodName, wire.Meta_Set_FullMethodName, wire.Meta_SetPolicy_FullMethodName,
	wire.Meta_AddUser_FullMethodName, wire.Meta_RemoveUser_FullMethodName,
	wire.Meta_DrainNode_FullMethodName, wire.Meta_RemoveNode_FullMethodName,
	wire.Meta_SubmitJob_FullMethodName, wire.Meta_ControlJob_FullMethodName, wire.Meta_Retry_FullMethodName, wire.Meta_Cancel_FullMethodName,
	wire.MetaGroup_AddMember_FullMethodName, wire.MetaGroup_RemoveMember_FullMethodName,
}

// doubt marks the error that a call ends with, if a server that was only stalled or cut off may still act on it.
func (a *attempts) doubt(err error) error {
	unanswered := errors.Is(err, ErrNoServer) || errors.Is(err, ErrNotServed)
	if !a.sent || !unanswered || !slices.Contains(changes, a.method) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnanswered, a.meta.Explain(err))
}
