package consensus

import (
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/hashicorp/go-hclog"
)

func raftLogger() hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Level: hclog.Off, Output: io.Discard})
	logger.RegisterSink(raftLog{})
	return logger
}

// raftLog passes raft's log on to slog. All but its errors are for debugging.
type raftLog struct{}

func (raftLog) Accept(_ string, level hclog.Level, message string, args ...any) {
	write := slog.Debug
	// A member that is down would otherwise be logged several times a second.
	if level >= hclog.Error && !strings.HasPrefix(message, "failed to heartbeat") {
		write = slog.Error
	}
	// As text, since some of raft's values are its live structures.
	texts := make([]any, len(args))
	for i, arg := range args {
		if format, ok := arg.(hclog.Format); ok && len(format) > 0 {
			arg = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		}
		texts[i] = fmt.Sprint(arg)
	}
	write("raft: "+message, texts...)
}
