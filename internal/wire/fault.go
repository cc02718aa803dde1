package wire

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxFaultText has room for two of the longest paths. Faults quote what was sent, and are stored.
const maxFaultText = 12 << 10

// Faultf returns a fault with a formatted message. One that is too long loses its middle.
func Faultf(kind Fault_Kind, format string, args ...any) *Fault {
	return &Fault{Kind: kind, Message: faultText(fmt.Sprintf(format, args...))}
}

func faultText(text string) string {
	const kept = 256
	if len(text) > maxFaultText {
		text = text[:kept] + "..." + text[len(text)-kept:]
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// AsFault returns err, with its whole message, as a fault of the kind that it wraps. It returns nil for nil.
func AsFault(err error) *Fault {
	if err == nil {
		return nil
	}
	fault := Faultf(Fault_INTERNAL, "%v", err)
	if inner, ok := errors.AsType[*Fault](err); ok {
		fault.Kind, fault.Node = inner.Kind, faultText(inner.Node)
	} else if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		fault.Kind = Fault_NO_SPACE
	}
	return fault
}

// Reasons are the usual words for what can be wrong with a path.
var Reasons = map[Fault_Kind]string{
	Fault_NOT_FOUND: "no such file or directory",
	Fault_EXISTS:    "already exists",
	Fault_NOT_DIR:   "not a directory",
	Fault_IS_DIR:    "is a directory",
	Fault_DENIED:    "permission denied",
	Fault_NOT_EMPTY: "directory not empty",
	Fault_LOOP:      "too many levels of symbolic links",
	Fault_QUOTA:     "disk quota exceeded",
	Fault_STALE:     "it has been removed",
}

// IsKind reports whether err is a fault of that kind.
func IsKind(err error, kind Fault_Kind) bool {
	fault, ok := errors.AsType[*Fault](err)
	return ok && fault.Kind == kind
}

// Blame returns err as a fault of the named node, unless it already names one.
func Blame(node string, err error) *Fault {
	fault := AsFault(err)
	if fault != nil && fault.Node == "" {
		fault.Node, fault.Message = node, "node "+node+": "+fault.Message
	}
	return fault
}

func (f *Fault) Error() string { return f.GetMessage() }

// Err returns the fault as an error that is nil when the fault is.
func (f *Fault) Err() error {
	if f == nil {
		return nil
	}
	return f
}

// Is matches any fault of the same kind, and the standard library's errors of that meaning.
func (f *Fault) Is(target error) bool {
	if other, ok := target.(*Fault); ok {
		return other.Kind == f.Kind
	}
	switch f.Kind {
	case Fault_NOT_FOUND, Fault_STALE, Fault_NO_XATTR:
		return target == fs.ErrNotExist
	case Fault_EXISTS, Fault_NOT_EMPTY:
		return target == fs.ErrExist
	case Fault_DENIED:
		return target == fs.ErrPermission
	case Fault_INVALID:
		return target == fs.ErrInvalid
	default:
		return false
	}
}

// ToStatus packs an error for gRPC, so that FromStatus can tell it from a failure of the transport.
func ToStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	fault := AsFault(err)
	packed, err := status.New(codes.Unknown, fault.Message).WithDetails(fault)
	if err != nil {
		return err
	}
	return packed.Err()
}

// FromStatus returns the fault that a server sent, or nil if err is something else.
func FromStatus(err error) *Fault {
	for _, detail := range status.Convert(err).Details() {
		if fault, ok := detail.(*Fault); ok {
			return fault
		}
	}
	return nil
}
