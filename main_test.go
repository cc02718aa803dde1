// Package gridfield_test tests the whole product, through real daemons and real commands.
package gridfield_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"gridfield/internal/cli/gf"
	"gridfield/internal/cli/gfd"
	"gridfield/internal/cli/gfrun"
)

const waitingTests = 6

// The test binary is also each command, so that -race covers the daemons.
func TestMain(m *testing.M) {
	command := func(main func([]string) int) func() { return func() { os.Exit(main(os.Args[1:])) } }
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	followTestClock()
	// It is run through the links that "gf links" makes, too.
	if slices.Contains(gf.LinkNames(), filepath.Base(os.Args[0])) {
		os.Exit(gf.MainAs(os.Args[0], os.Args[1:]))
	}
	// The tests mostly wait, so more run at once than there are CPUs, unless -parallel says otherwise.
	_ = flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+waitingTests))
	testscript.Main(m, map[string]func(){"gf": command(gf.Main), "gfrun": command(gfrun.Main), "gfd": command(gfd.Main)})
}

// TestScripts runs testdata/*.txtar. Beside testscript's commands they have:
//
//	cluster FLAG...     start a cluster in $WORK/cluster
//	exits CODE CMD...   run a command that must exit with that code
//	eventually SCRIPT   run a shell script until it succeeds
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("LC_ALL", "C")
			env.Defer(func() {
				for _, dir := range []string{"cluster", "other", "home/.local/share/gridfield"} {
					if err := shutDown(filepath.Join(env.WorkDir, dir)); err != nil {
						t.Error(err)
					}
				}
			})
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cluster": func(ts *testscript.TestScript, _ bool, flags []string) {
				ts.Check(ts.Exec("gf", append([]string{"up", "--dir", "cluster", "--slots", "4"}, flags...)...))
				ts.Setenv("GF_CONFIG", ts.MkAbs("cluster/profile.json"))
			},
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if code := exitCode(ts.Exec(args[1], args[2:]...)); strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit code %d, want %s", code, args[0])
				}
			},
			"eventually": func(ts *testscript.TestScript, _ bool, args []string) {
				if !poll(func() bool { return ts.Exec("sh", "-c", args[0]) == nil }) {
					ts.Fatalf("it never came true")
				}
			},
		},
	})
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}

// patience ends a wait for something that is never going to happen. No test that passes comes near it.
const patience = 2 * time.Minute

func poll(condition func() bool) bool {
	for deadline, pause := time.Now().Add(patience), 5*time.Millisecond; time.Now().Before(deadline); pause = min(2*pause, 200*time.Millisecond) {
		if condition() {
			return true
		}
		// At a steady pace it could keep missing something that comes round, such as a gang's turn.
		time.Sleep(pause/2 + rand.N(pause/2))
	}
	return false
}

// shutDown stops the cluster in dir, if there is one, and fails if any of its daemons crashed.
func shutDown(dir string) error {
	logs, _ := filepath.Glob(filepath.Join(dir, "*", "log"))
	if logs == nil {
		return nil
	}
	if out, err := exec.Command("gf", "down", "--dir", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("gf down: %w: %s", err, out)
	}
	if crash, err := exec.Command("grep", append([]string{"-A60", "-E", "^(panic|fatal error|WARNING: DATA RACE)"}, logs...)...).Output(); err == nil {
		return fmt.Errorf("a daemon crashed:\n%s", crash)
	}
	return nil
}
