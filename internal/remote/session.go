package remote

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"gridfield/internal/names"
)

// Bootstrap is what sh is to run on the host. In single quotes it passes through a login shell of any kind.
const Bootstrap = `IFS= read -r script && eval "$script"`

//go:embed arrive.sh
var arriveScript string

// Target is a host, and the place on it where its node lives.
type Target struct {
	Name string
	// Command runs Bootstrap there.
	Command *exec.Cmd
	// Patience is how long the host may be silent when an answer is due, or take no bytes of a copy.
	Patience time.Duration
	// Base is relative to the home directory. If it is empty, Scratch chooses between the local disk and the home.
	Base, Leaf string
	Scratch    bool
}

// Session is one host's ssh or srun. Its errors name the host.
type Session struct {
	Target
	// Caller is this machine's address as the host sees it, if ssh or Slurm says.
	Caller netip.Addr
	// HasNode is set if the place holds a node already, and Copied if gfd had to be sent.
	HasNode, Copied bool

	system, machine string
	process         *os.Process
	stdin           *os.File
	news            chan report
	ended           chan struct{}
	// failure is set before ended is closed.
	failure error
}

type report struct {
	News
	detail string
}

// Open returns when the host has answered. It changes nothing there.
func Open(ctx context.Context, target Target) (*Session, error) {
	if strings.Contains(target.Base, "\n") {
		return nil, fmt.Errorf("%s: a directory on a host may not have a line break in its name", names.Quote(target.Base))
	}
	s := &Session{Target: target, news: make(chan report, 8), ended: make(chan struct{})}
	if err := s.start(s.Command); err != nil {
		return nil, err
	}
	purpose := "home"
	if target.Scratch {
		purpose = "scratch"
	}
	detail, err := s.ask(ctx, hello, oneLine(arriveScript), purpose, target.Base, target.Leaf)
	if err != nil {
		_ = s.process.Kill()
		s.Close(0)
		return nil, err
	}
	words := append(strings.Fields(detail), "", "", "", "")
	s.HasNode, s.system, s.machine = words[0] == "node", words[1], words[2]
	s.Caller, _ = netip.ParseAddr(words[3])
	return s, nil
}

func oneLine(script string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(script, "\n"), func(line string) bool { return strings.HasPrefix(line, "#") }), " ")
}

func (s *Session) start(command *exec.Cmd) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	stdout, printed := io.Pipe()
	var stderr lastLines
	// With no terminal it cannot prompt, and a Ctrl-C that is meant for another program does not reach it.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// An ssh that leaves a ControlMaster behind leaves its stderr open too.
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = theirs, printed, &stderr, 100*time.Millisecond
	if err := command.Start(); err != nil {
		ours.Close()
		return err
	}
	s.process, s.stdin = command.Process, ours
	var listening sync.WaitGroup
	var said string
	listening.Go(func() { said = s.listen(stdout) })
	go func() {
		defer close(s.ended)
		_ = command.Wait()
		printed.Close()
		listening.Wait()
		if said != "" || !command.ProcessState.Success() {
			s.failure = s.errorf("%s", names.Quote(cmp.Or(said, stderr.String(), command.ProcessState.String())))
		}
	}()
	return nil
}

// listen passes on the news, and returns the failure that the host reported, if any.
func (s *Session) listen(stdout io.Reader) (failure string) {
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		line, isNews := strings.CutPrefix(lines.Text(), marker)
		if word, detail, _ := strings.Cut(line, " "); isNews && News(word) == Failed {
			failure = detail
		} else if isNews && len(s.news) < cap(s.news) {
			s.news <- report{News(word), detail}
		}
	}
	_, _ = io.Copy(io.Discard, stdout)
	return failure
}

func (s *Session) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", s.Name, fmt.Errorf(format, args...))
}

// next sends lines, and waits for the answer.
func (s *Session) next(ctx context.Context, lines ...string) (report, error) {
	for _, line := range lines {
		// If it has gone, its own last words say more than a broken pipe does.
		_, _ = s.stdin.WriteString(line + "\n")
	}
	select {
	case r := <-s.news:
		return r, nil
	case <-s.ended:
		if len(s.news) > 0 {
			return <-s.news, nil
		}
		return report{}, s.Err()
	case <-ctx.Done():
		return report{}, ctx.Err()
	case <-time.After(s.Patience):
		return report{}, s.errorf("no answer in %v", s.Patience)
	}
}

func (s *Session) ask(ctx context.Context, want News, lines ...string) (detail string, err error) {
	r, err := s.next(ctx, lines...)
	if err == nil && r.News != want {
		err = s.errorf("it answered %s, not %s", names.Quote(r.News), want)
	}
	return r.detail, err
}

// Fits fails if there is no build for the host.
func (s *Session) Fits(builds *Builds) error {
	if _, err := builds.choose(s.system, s.machine); err != nil {
		return s.errorf("%w", err)
	}
	return nil
}

// Install returns when gfd runs on the host, having copied it unless the very same build is there.
func (s *Session) Install(ctx context.Context, builds *Builds) error {
	b, err := builds.choose(s.system, s.machine)
	if err != nil {
		return s.errorf("%w", err)
	}
	r, err := s.next(ctx, b.sum, strconv.FormatInt(b.size, 10), b.origin())
	if err != nil || r.News == Listening {
		return err
	}
	s.Copied = true
	if err := s.copy(ctx, b); err != nil {
		return err
	}
	_, err = s.ask(ctx, Listening)
	return err
}

func (s *Session) copy(ctx context.Context, b *build) error {
	file, err := os.Open(b.path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { s.stdin.Close() })()
	for left := b.size; left > 0 && err == nil; {
		var n int64
		_ = s.stdin.SetWriteDeadline(time.Now().Add(s.Patience))
		n, err = io.CopyN(s.stdin, file, min(left, 256<<10))
		left -= n
	}
	_ = s.stdin.SetWriteDeadline(time.Time{})
	if err == nil || errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return cmp.Or(ctx.Err(), s.errorf("cannot copy gfd: %w", err))
}

func (s *Session) order(ctx context.Context, want News, order Order) (string, error) {
	line, err := json.Marshal(order)
	if err != nil {
		return "", err
	}
	return s.ask(ctx, want, string(line))
}

// Enrol has the host make its node's directory, if it has none.
func (s *Session) Enrol(ctx context.Context, order Order) error {
	_, err := s.order(ctx, Enrolled, order)
	return err
}

// Start returns the process ID of the node's daemon, or 0 if that was running already.
func (s *Session) Start(ctx context.Context) (pid int, err error) {
	detail, err := s.ask(ctx, Started, string(Start))
	pid, _ = strconv.Atoi(detail)
	return pid, err
}

// Keep gives the node the lifetime that was ordered. Until then, the session's end takes a new node away again.
func (s *Session) Keep(ctx context.Context) error {
	_, err := s.ask(ctx, Kept, string(Keep))
	return err
}

// Stop stops the host's node, and reports whether it was running.
func (s *Session) Stop(ctx context.Context) (bool, error) {
	pid, err := s.order(ctx, Stopped, Order{Stop: true})
	return err == nil && pid != "0", err
}

// Ended is closed when the command has exited.
func (s *Session) Ended() <-chan struct{} { return s.ended }

// Err returns nil while the session lasts, and then why it ended.
func (s *Session) Err() error {
	select {
	case <-s.ended:
		return cmp.Or(s.failure, s.errorf("the connection ended"))
	default:
		return nil
	}
}

// Close ends the session, and waits for the host to tidy up, which may take extra time. It returns the host's failure, if any.
func (s *Session) Close(extra time.Duration) error {
	s.stdin.Close()
	select {
	case <-s.ended:
	case <-time.After(s.Patience + extra):
		_ = s.process.Kill()
		<-s.ended
	}
	return s.failure
}

// lastLines keeps the end of a stream.
type lastLines struct{ text []byte }

func (l *lastLines) Write(p []byte) (int, error) {
	l.text = append(l.text, p...)
	l.text = l.text[max(0, len(l.text)-4096):]
	return len(p), nil
}

// String returns the last two lines, since ssh and srun often give a cause and then its effect.
func (l *lastLines) String() string {
	lines := strings.FieldsFunc(string(l.text), func(c rune) bool { return c == '\n' || c == '\r' })
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-2):], "; "))
}
