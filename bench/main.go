// Command bench times Gridfield beside the peers that are installed, checks every answer, and prints a table.
//
//	go run ./bench [-runs N] [-length D] [ROW...]
//
// Run it from the top of the repository. The peers that need daemons also need root.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"gridfield/bench/sim"
)

// insideVariable holds the work directory, once the commands are built and the network is private.
const insideVariable = "GF_BENCH_DIR"

func main() {
	sim.LeadIfAsked()
	log.SetFlags(0)
	runs := flag.Int("runs", 11, "timed runs of each command")
	length := flag.Duration("length", 20*time.Minute, "how long the mixed load of row MIX lasts")
	flag.Parse()
	chosen, err := choose(flag.Args())
	if dir := os.Getenv(insideVariable); err == nil && dir != "" {
		err = measure(dir, chosen, max(1, *runs), max(time.Second, *length))
	} else if err == nil {
		err = isolate()
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func choose(wanted []string) ([]row, error) {
	all := rows()
	if len(wanted) == 0 {
		return all, nil
	}
	// It runs only when it is named.
	all = append(all, row{"MIX", "a mixed load on 3 metadata servers, 4 nodes, a mount and a console", mixed})
	var chosen []row
	for _, name := range wanted {
		i := slices.IndexFunc(all, func(r row) bool { return strings.EqualFold(r.name, name) })
		if i < 0 {
			var known []string
			for _, r := range all {
				known = append(known, r.name)
			}
			return nil, fmt.Errorf("there is no row %s; there are %s", name, strings.Join(known, " "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// isolate builds the commands and runs this program again. As root that is in a network
// namespace with only loopback, since some peers listen on every address.
func isolate() error {
	dir, err := os.MkdirTemp("", "gfbench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-tags", "urfave_cli_no_docs", "-o", filepath.Join(dir, "bin")+"/", "./cmd/...")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	self, err := os.Executable()
	// The ssh peer's user must be able to reach its home.
	if err := errors.Join(err, build.Run(), os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	again := exec.Command(self, os.Args[1:]...)
	again.Env = append(os.Environ(), insideVariable+"="+dir, "PATH="+filepath.Join(dir, "bin")+":"+os.Getenv("PATH"))
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	if os.Geteuid() == 0 {
		again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	}
	// Ctrl-C fails the command that is being timed, and the rest is then cleaned up as after any failure.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	return again.Run()
}

func measure(dir string, chosen []row, runs int, length time.Duration) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	scripts, err := filepath.Abs(filepath.Join("bench", "peers"))
	if err != nil {
		return err
	}
	b := &bench{dir: dir, scripts: scripts, runs: runs, length: length}
	if os.Geteuid() == 0 {
		if _, err := b.output("ip", "link", "set", "lo", "up"); err != nil {
			return err
		}
	}
	fmt.Printf("%d CPUs; medians of %d runs, with their range.\n\n", runtime.NumCPU(), runs)
	fmt.Println("| Row | Work | Gridfield | Peers | Floor | Target | Result |\n|---|---|---|---|---|---|---|")
	for _, r := range chosen {
		line, err := r.measure(b)
		if err := errors.Join(err, b.cleanUp()); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		fmt.Printf("| %s | %s | %s |\n", r.name, r.work, line)
	}
	return nil
}
