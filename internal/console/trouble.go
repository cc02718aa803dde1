package console

import (
	"errors"
	"io/fs"
	"net/http"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/wire"
)

var errTooLarge = wire.Faultf(wire.Fault_LIMIT, "a request can have at most %d KiB", maxRequest>>10)

// trouble is an error as the user sees it.
type trouble struct {
	Status         int
	Title, Message string
}

func troubleOf(err error) trouble {
	t := trouble{http.StatusInternalServerError, "That did not work", visible(err.Error())}
	_, misused := errors.AsType[cli.UsageError](err)
	_, cut := errors.AsType[*http.MaxBytesError](err)
	fault, _ := errors.AsType[*wire.Fault](err)
	switch {
	case cut || fault == errTooLarge:
		t.Status, t.Message = http.StatusRequestEntityTooLarge, errTooLarge.Message
	case errors.Is(err, client.ErrNoServer):
		t.Status, t.Title = http.StatusServiceUnavailable, "The cluster is not answering"
	case errors.Is(err, client.ErrUnavailable), errors.Is(err, client.ErrCorrupt):
		t.Status, t.Title = http.StatusBadGateway, "This cannot be read now"
	case errors.Is(err, fs.ErrPermission):
		t.Status, t.Title = http.StatusForbidden, "You do not have permission"
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, client.ErrNotDir):
		t.Status, t.Title = http.StatusNotFound, "Not found"
	case misused, fault.GetKind() != wire.Fault_INTERNAL:
		t.Status = http.StatusBadRequest
	}
	return t
}

// retry returns how often to look whether the trouble has passed.
func (t trouble) retry() time.Duration {
	if t.Status == http.StatusBadRequest {
		return 0
	}
	return 2 * live
}

func noSuchPage(*http.Request) (view, error) {
	return view{}, wire.Faultf(wire.Fault_NOT_FOUND, "the console has no such page")
}
