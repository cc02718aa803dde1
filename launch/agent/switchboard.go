package agent

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"gridfield/internal/mailbox"
	"gridfield/internal/wire"
	"gridfield/launch/pmi"
)

// switchboard serves PMI to all of a node's ranks from one goroutine, so a rank that never speaks costs only a socket.
type switchboard struct {
	news mailbox.Bell
	// epoll is the descriptor of poller, on which Go's own poller waits.
	epoll  int
	poller *os.File

	mu     sync.Mutex
	worlds map[uint64]*pmi.Node
	dirty  map[uint64]bool
	lines  map[socket]*member
	buffer [4096]byte
}

// member is a rank, with the node's end of its line while that is open.
type member struct {
	rank  *pmi.Rank
	line  socket
	heard bool
}

type socket int

const noSocket socket = -1

// Write never waits: a rank reads each reply before it asks again. One that has hung up is judged by its exit.
func (s socket) Write(p []byte) (int, error) {
	n, err := unix.SendmsgN(int(s), p, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return len(p), nil
	} else if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	return n, err
}

func newSwitchboard(news mailbox.Bell) (*switchboard, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(epoll, true)
	b := &switchboard{
		news: news, epoll: epoll, poller: os.NewFile(uintptr(epoll), "epoll"),
		worlds: map[uint64]*pmi.Node{}, dirty: map[uint64]bool{}, lines: map[socket]*member{},
	}
	raw, rawErr := b.poller.SyscallConn()
	if err := errors.Join(err, rawErr); err != nil {
		b.close()
		return nil, err
	}
	go func() { _ = raw.Read(b.serveReady) }()
	return b, nil
}

func (b *switchboard) close() { _ = b.poller.Close() }

// serveReady answers until no rank has anything to say. It is never done.
func (b *switchboard) serveReady(uintptr) (done bool) {
	var events [64]unix.EpollEvent
	for {
		ready, err := unix.EpollWait(b.epoll, events[:], 0)
		if ready <= 0 && !errors.Is(err, unix.EINTR) {
			return false
		}
		b.mu.Lock()
		for _, event := range events[:max(0, ready)] {
			if m := b.lines[socket(event.Fd)]; m != nil {
				b.listen(m)
			}
		}
		b.mu.Unlock()
	}
}

// listen reads once, and reports whether there may be more.
func (b *switchboard) listen(m *member) bool {
	if !m.heard {
		m.heard = true
		m.line.shortenTurns()
	}
	n, _, err := unix.Recvfrom(int(m.line), b.buffer[:], unix.MSG_DONTWAIT)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return false
	case n > 0:
		// A rank that has aborted keeps its line, so that it waits to be stopped with the others.
		return m.rank.Hear(b.buffer[:n])
	default:
		b.disconnect(m)
		return false
	}
}

// join returns nil if the job is offered no PMI.
func (b *switchboard) join(launch *wire.Launch, rank uint32) *member {
	if !launch.Pmi {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if id := launch.Job; b.worlds[id] == nil || !b.worlds[id].Admits(launch) {
		b.worlds[id] = pmi.NewNode(launch, func() {
			b.dirty[id] = true
			b.news.Ring()
		})
	}
	return &member{rank: b.worlds[launch.Job].Join(rank), line: noSocket}
}

// connect opens a member's line, and returns the process's end.
func (b *switchboard) connect(m *member) (int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	err = errors.Join(
		unix.SetsockoptInt(ends[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1),
		unix.EpollCtl(b.epoll, unix.EPOLL_CTL_ADD, ends[0], &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(ends[0])}),
	)
	if err != nil {
		return 0, errors.Join(err, unix.Close(ends[0]), unix.Close(ends[1]))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	m.line = socket(ends[0])
	m.rank.Connect(m.line)
	b.lines[m.line] = m
	return ends[1], nil
}

func (b *switchboard) disconnect(m *member) {
	if m.line == noSocket {
		return
	}
	// Closing would not take it out of the set while another task's fork holds a copy.
	_ = unix.EpollCtl(b.epoll, unix.EPOLL_CTL_DEL, int(m.line), nil)
	_ = unix.Close(int(m.line))
	delete(b.lines, m.line)
	m.rank.Connect(io.Discard)
	m.line = noSocket
}

func (b *switchboard) hangUp(m *member) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.disconnect(m)
}

// leave hears the last words of a process that has ended.
func (b *switchboard) leave(m *member, succeeded bool) (*wire.Passage, *pmi.Failure) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for m.line != noSocket && b.listen(m) {
		continue
	}
	return m.rank.Passage(), m.rank.Leave(succeeded)
}

func (b *switchboard) release(job uint64, barrier *wire.Barrier) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if world := b.worlds[job]; world != nil {
		world.Release(barrier)
	}
}

func (b *switchboard) forget(job uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.worlds, job)
}

// report returns the worlds that have news or, for the first report of a session, all.
func (b *switchboard) report(first bool) (news map[uint64]*wire.World) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if first {
		for job := range b.worlds {
			b.dirty[job] = true
		}
	}
	for job := range b.dirty {
		if world := b.worlds[job]; world != nil {
			if news == nil {
				news = map[uint64]*wire.World{}
			}
			news[job] = world.Report(first)
		}
	}
	clear(b.dirty)
	return news
}
