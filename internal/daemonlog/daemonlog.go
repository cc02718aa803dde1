// Package daemonlog sends a daemon's structured log to stderr, and bounds it when that is the daemon's own file.
package daemonlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// MaxSize is the size at which a log is renamed to end in .1, over the one before.
const MaxSize = 10 << 20

// The records of those levels so far.
var (
	Errors   atomic.Uint64
	Warnings atomic.Uint64
)

// Start sets slog's default. own is the path of the file that stderr may be.
func Start(own string, level slog.Level, asJSON bool) {
	out, options := &stderr{}, &slog.HandlerOptions{Level: level, ReplaceAttr: spell}
	open, err := os.Stderr.Stat()
	if named, missing := os.Stat(own); err == nil && missing == nil && os.SameFile(open, named) {
		out.path = own
	}
	var handler slog.Handler = slog.NewTextHandler(out, options)
	if asJSON {
		handler = slog.NewJSONHandler(out, options)
	}
	slog.SetDefault(slog.New(counted{handler}))
}

// spell gives an address or an identity in JSON the words that it has in text.
func spell(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindAny && attr.Key != slog.LevelKey {
		attr.Value = slog.StringValue(fmt.Sprint(attr.Value.Any()))
	}
	return attr
}

type counted struct{ slog.Handler }

func (c counted) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelError {
		Errors.Add(1)
	} else if record.Level >= slog.LevelWarn {
		Warnings.Add(1)
	}
	return c.Handler.Handle(ctx, record)
}

// stderr is written under its handler's lock.
type stderr struct{ path string }

func (s *stderr) Write(record []byte) (int, error) {
	if s.path != "" {
		if info, err := os.Stderr.Stat(); err == nil && info.Size()+int64(len(record)) > MaxSize && s.rotate() != nil {
			// A full disk may have no room for another file.
			_ = os.Stderr.Truncate(0)
		}
	}
	return os.Stderr.Write(record)
}

// rotate moves the descriptors themselves, so that a crash's trace goes to the new file too.
func (s *stderr) rotate() error {
	if err := os.Rename(s.path, s.path+".1"); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(unix.Dup2(int(file.Fd()), unix.Stdout), unix.Dup2(int(file.Fd()), unix.Stderr), file.Close())
}
