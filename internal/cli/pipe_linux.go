package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// WidenPipe lets a pipe take a megabyte, so that its two ends wake each other less often. It is only a hint.
func WidenPipe(file *os.File) { _, _ = unix.FcntlInt(file.Fd(), unix.F_SETPIPE_SZ, 1<<20) }
