package proc

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/internal/blocks"
)

// Pipe carries one stream between the daemon and a process.
type Pipe struct {
	*os.File
	// Theirs is the process's end, until Started.
	Theirs int
	// left is what remains to read once the pipe has been cut.
	left    io.Reader
	widened bool
}

// NewPipe returns a pipe that the process reads or, if it is for output, writes.
func NewPipe(output bool) (*Pipe, error) {
	var ends [2]int
	if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC); err != nil {
		return nil, err
	}
	ours, theirs := ends[1], ends[0]
	if output {
		ours, theirs = theirs, ours
	}
	_, err := unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK)
	return &Pipe{File: os.NewFile(uintptr(ours), "pipe"), Theirs: theirs}, err
}

// Started closes the daemon's copy of the process's end. It may be called again.
func (p *Pipe) Started() {
	if p.Theirs >= 0 {
		_ = syscall.Close(p.Theirs)
		p.Theirs = -1
	}
}

// Cut makes Read end after what is in the pipe now, even if a process that could not be killed holds it open.
func (p *Pipe) Cut() { _ = p.SetReadDeadline(time.Unix(1, 0)) }

func (p *Pipe) Read(buf []byte) (int, error) {
	if p.left != nil {
		return p.left.Read(buf)
	}
	n, err := p.File.Read(buf)
	if n == len(buf) && !p.widened {
		// A busy stream gets a larger pipe, if the user's allowance has room.
		p.widened = true
		_ = p.control(func(fd int) error {
			_, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 2*blocks.Size)
			return err
		})
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	var waiting int
	err = p.control(func(fd int) (err error) {
		waiting, err = unix.IoctlGetInt(fd, unix.TIOCINQ)
		return err
	})
	if err = errors.Join(err, p.SetReadDeadline(time.Time{})); err != nil {
		return 0, err
	}
	p.left = io.LimitReader(p.File, int64(waiting))
	return p.left.Read(buf)
}

func (p *Pipe) control(use func(fd int) error) error {
	raw, err := p.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}
