//go:build !linux

package cli

import "os"

// WidenPipe does nothing where a pipe's size is fixed.
func WidenPipe(*os.File) {}
