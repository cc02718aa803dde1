package proc

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// The name is random because a runner kills the processes of any other with its name.
var (
	runnerName = rand.Text()
	theRunner  = sync.OnceValues(func() (*Runner, error) { return NewRunner(runnerName) })
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type task struct {
	*Process
	stdin  *Pipe
	stdout *bufio.Reader
}

func start(t *testing.T, dir string, args ...string) (task, error) {
	r, err := theRunner()
	must(t, err)
	in, inErr := NewPipe(false)
	out, outErr := NewPipe(true)
	must(t, errors.Join(inErr, outErr))
	p, err := r.Start(Command{
		Program: args[0], Args: args, Dir: dir, Env: []string{"PATH=:" + os.Getenv("PATH")}, Files: [3]int{in.Theirs, out.Theirs, out.Theirs},
	})
	in.Started()
	out.Started()
	t.Cleanup(func() {
		if p != nil {
			p.Stop(0)
		}
		in.Close()
		out.Close()
	})
	return task{p, in, bufio.NewReader(out)}, err
}

// shell runs a script until it has printed the number of a process.
func shell(t *testing.T, script string) (task, int) {
	p, err := start(t, "/", "sh", "-c", script)
	must(t, err)
	var pid int
	_, err = fmt.Fscanln(p.stdout, &pid)
	must(t, err)
	return p, pid
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

const sleeper = `sh -c 'echo $$; exec sleep 60'`

func TestDescendantsEndWithTheirTask(t *testing.T) {
	_, bystander := shell(t, "(setsid "+sleeper+" &); read x")
	for _, script := range []string{
		sleeper + " &",
		"setsid " + sleeper + " &",
		"(setsid env -i " + sleeper + " &);",
		`setsid sh -c 'setsid sleep 60 & echo $!; wait' &`,
	} {
		p, descendant := shell(t, script+" read x; exit 3")
		if !alive(descendant) {
			t.Errorf("%s: killed while its task ran", script)
		}
		p.stdin.Close()
		<-p.Done()
		if alive(descendant) || !alive(bystander) || p.Status().ExitStatus() != 3 {
			t.Errorf("%s: alive %v, another task's alive %v, status %x", script, alive(descendant), alive(bystander), p.Status())
		}
	}
}

func TestStop(t *testing.T) {
	for _, c := range []struct {
		script string
		grace  time.Duration
		want   syscall.Signal
	}{
		{"setsid " + sleeper + " & wait", time.Hour, syscall.SIGTERM},
		{"trap '' TERM; " + sleeper + " & wait", time.Millisecond, syscall.SIGKILL},
	} {
		p, descendant := shell(t, c.script)
		if p.Stop(c.grace); p.Status().Signal() != c.want || alive(descendant) {
			t.Errorf("%s: signal %v, descendant alive %v", c.script, p.Status().Signal(), alive(descendant))
		}
	}
}

func TestSweepKillsOnlyItsOwn(t *testing.T) {
	p, descendant := shell(t, "setsid "+sleeper+" & read x")
	if must(t, Sweep(rand.Text())); !alive(descendant) {
		t.Error("another runner's sweep killed it")
	}
	must(t, Sweep(runnerName))
	if <-p.Done(); p.Status().Signal() != syscall.SIGKILL || alive(descendant) {
		t.Errorf("status %x, descendant alive %v", p.Status(), alive(descendant))
	}
}

func TestStartsAsAShellWould(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		program, text string
		mode          os.FileMode
		want          string
	}{
		{"bare-script", `echo "$1"`, 0o700, "a b\n"},
		{"no-such-program", "", 0, "127 command not found"},
		{"./missing", "", 0, "127 no such file"},
		{"plain-text", "echo", 0o600, "126 permission denied"},
		{"./binary", "\x7fELF\x00", 0o700, "126 exec format error"},
		{"./dos", "#!/bin/sh\r\n", 0o700, `127 its interpreter "/bin/sh\r" was not found; the script has CRLF`},
	} {
		if c.mode != 0 {
			must(t, os.WriteFile(filepath.Join(dir, c.program), []byte(c.text), c.mode))
		}
		p, err := start(t, dir, c.program, "a b")
		got, _ := p.stdout.ReadString('\n')
		if failure, ok := errors.AsType[*StartError](err); ok {
			got = fmt.Sprint(failure.ExitCode, " ", failure.Cause)
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, %v; want %q", c.program, got, err, c.want)
		}
	}
}

func TestCutPipeEndsThoughItIsHeldOpen(t *testing.T) {
	p, err := NewPipe(true)
	must(t, err)
	defer p.Close()
	defer p.Started()
	_, err = syscall.Write(p.Theirs, []byte("last words"))
	must(t, err)
	p.Cut()
	if got, err := io.ReadAll(p); err != nil || string(got) != "last words" {
		t.Errorf("got %q, %v", got, err)
	}
}
