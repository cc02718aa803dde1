package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	statusDelay  = 500 * time.Millisecond
	statusPeriod = 200 * time.Millisecond
	eraseLine    = "\r\x1b[K"
)

// StatusLine shows long work's progress on a terminal, below whatever else is printed. Elsewhere it does nothing.
type StatusLine struct {
	text func() string
	mu   sync.Mutex
	// timer is nil when there is nothing more to show.
	timer          *time.Timer
	shown, midLine bool
}

// NewStatusLine shows what text returns, once the work has gone on for a while.
func NewStatusLine(text func() string) *StatusLine {
	s := &StatusLine{text: text}
	if IsTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.timer = time.AfterFunc(statusDelay, s.draw)
	}
	return s
}

func (s *StatusLine) draw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer == nil {
		return
	}
	s.timer.Reset(statusPeriod)
	if s.midLine || !InForeground(os.Stderr) {
		return
	}
	line := []rune(s.text())
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 0 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(os.Stderr, eraseLine+string(line))
	s.shown = true
}

func (s *StatusLine) erase() {
	if s.shown {
		fmt.Fprint(os.Stderr, eraseLine)
	}
	s.shown = false
}

// Above runs write, which prints whole lines on stderr, with the status out of the way.
func (s *StatusLine) Above(write func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	if s.midLine {
		fmt.Fprintln(os.Stderr)
	}
	s.midLine = false
	write()
}

// Close removes the status for good.
func (s *StatusLine) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	s.timer = nil
}

// Share returns a writer to file that keeps clear of the status.
func (s *StatusLine) Share(file *os.File) io.Writer {
	if IsTerminal(file) {
		return shared{s, file}
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file
	}
	return piped{file, s}
}

// piped output may come back to the terminal at any time, so the status gives way to it for good.
type piped struct {
	*os.File
	status *StatusLine
}

func (p piped) Write(data []byte) (int, error) {
	p.status.Close()
	return p.File.Write(data)
}

type shared struct {
	*StatusLine
	file *os.File
}

func (s shared) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	if len(p) > 0 {
		s.midLine = p[len(p)-1] != '\n'
	}
	return s.file.Write(p)
}
