package cluster_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"gridfield/internal/cli/gf"
	"gridfield/internal/cli/gfd"
	"gridfield/internal/cli/gfrun"
	"gridfield/torture/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, for Slurm and for nodes to be missed.
	_ = flag.Set("test.parallel", "8")
	os.Exit(rig.Main(m, map[string]func([]string) int{"gf": gf.Main, "gfd": gfd.Main, "gfrun": gfrun.Main}))
}

// mainJob is the README's. It fails unless each task read its own node's disk.
const mainJob = `
	seq 40000 | awk '{ print "10.0.0." $1 % 250, "- - [date zone] \"GET /" $1, "HTTP/1.1\"", $1 % 7 ? 200 : 404, $1 }' >/tmp/access.log
	gf put -n 8 /tmp/access.log /logs/
	gfrun awk '$9 == 404' gf:/logs/access.log >/tmp/found
	test -s /tmp/found; awk '$9 == 404' /tmp/access.log | cmp - /tmp/found
	gf job last --json | grep -q '"remote_bytes": 0'
	gfrun -o /logs/ips cut -d' ' -f1 gf:/logs/access.log
	test "$(gf cat /logs/ips | cksum)" = "$(cut -d' ' -f1 /tmp/access.log | cksum)"
	`

// scene is a LAN whose first host, head, is where Alice types.
type scene struct {
	*testing.T
	*rig.LAN
	head *rig.Host
}

func newScene(t *testing.T, options rig.LANOptions, programs []string) *scene {
	t.Parallel()
	rig.SkipWithout(t, programs...)
	options.Hosts = append([]string{"head"}, options.Hosts...)
	lan := rig.LANFor(t, options, "gf", "gfd", "gfrun")
	return &scene{T: t, LAN: lan, head: lan.Hosts[0]}
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// on runs a script as Alice, and returns the words that it prints.
func (s *scene) on(h *rig.Host, script string, args ...string) string {
	s.Helper()
	out, err := h.Shell(rig.Alice, script, args...)
	s.check(err)
	return strings.Join(strings.Fields(out), " ")
}

func (s *scene) asRoot(host, script string) {
	s.Helper()
	_, err := s.Host(host).Shell(rig.Root, script)
	s.check(err)
}

func (s *scene) expect(script, want string, args ...string) {
	s.Helper()
	if got := s.on(s.head, script, args...); got != want {
		s.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

func (s *scene) eventually(script, want string) {
	s.Helper()
	s.check(rig.Await(func() error {
		if got := s.on(s.head, script); got != want {
			return fmt.Errorf("%s: got %q, want %q", script, got, want)
		}
		return nil
	}))
}

// refuses wants an exit code, and one line on stderr that has the complaint.
func (s *scene) refuses(script string, code int, complaint string) {
	s.Helper()
	_, err := s.head.Shell(rig.Alice, script)
	if failure, ok := errors.AsType[*rig.ScriptError](err); !ok || failure.Code != code || !strings.Contains(failure.Said, complaint) || strings.Count(failure.Said, "\n") > 1 {
		s.Fatalf("%s: got %v; want exit code %d and %q", script, err, code, complaint)
	}
}

// traces fails if a host runs gfd, or has a file or directory of a cluster.
func (s *scene) traces(hosts ...*rig.Host) error {
	for _, h := range hosts {
		if running := h.Processes("gfd"); running != nil {
			return fmt.Errorf("%s still runs %v", h.Name, running)
		}
		if files, err := h.Shell(rig.Root, `find /home /tmp /var/tmp -name 'gf*' -o -name 'gridfield*' ! -name '*.out' -o -name .local`); files != "" || err != nil {
			return errors.Join(err, fmt.Errorf("%s still has %s", h.Name, files))
		}
	}
	return nil
}

func (s *scene) signal(h *rig.Host, signal syscall.Signal, program string, args ...string) {
	s.Helper()
	found := h.Processes(program, args...)
	if len(found) != 1 {
		s.Fatalf("%s runs %v, not one %s", h.Name, found, program)
	}
	s.check(syscall.Kill(found[0].PID, signal))
}

// background starts a script as Alice, and returns a function that waits for its stderr and its exit code.
func (s *scene) background(script string) func() (string, int) {
	var stderr bytes.Buffer
	command := s.head.Command(s.Context(), rig.Alice, "sh", "-ec", script)
	command.Stderr = &stderr
	s.check(command.Start())
	return func() (string, int) {
		_ = command.Wait()
		return stderr.String(), command.ProcessState.ExitCode()
	}
}
