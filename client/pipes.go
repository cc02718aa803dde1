package client

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// restDelay is how long a write of output may block before the job lends its slots.
const restDelay = time.Second

type stater interface{ Stat() (fs.FileInfo, error) }

// pipeID names the pipe that a file is, the same from both its ends. It is nil for anything else.
func pipeID(file stater) []byte {
	if file == nil {
		return nil
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return nil
	}
	host, _ := os.Hostname()
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Append(nil, host, " ", stat.Dev, stat.Ino)
}

// resting tells the leader while a write is held up. The reader may be a job that is waiting for this one's slots.
type resting struct {
	io.Writer
	feed *feed
}

func (r resting) Write(p []byte) (int, error) {
	told := make(chan struct{})
	timer := time.AfterFunc(restDelay, func() {
		r.feed.rest(true)
		close(told)
	})
	n, err := r.Writer.Write(p)
	if !timer.Stop() {
		<-told
		r.feed.rest(false)
	}
	return n, err
}
