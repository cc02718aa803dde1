package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// bench is the machine as one row sets it up.
type bench struct {
	dir, scripts string
	runs         int
	length       time.Duration
	env          []string
	undo         []func() error
	log          *logFile
}

func (b *bench) command(args ...string) *exec.Cmd {
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Env = b.dir, append(os.Environ(), b.env...)
	return command
}

func (b *bench) output(args ...string) (string, error) {
	command := b.command(args...)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", strings.Join(args[:min(len(args), 4)], " "), err, &stderr)
	}
	return string(out), nil
}

func (b *bench) cleanUp() (err error) {
	for _, undo := range slices.Backward(b.undo) {
		err = errors.Join(err, undo())
	}
	b.undo, b.env = nil, nil
	return err
}

// start runs up, adopts the variables in dir's env, and has down run when the row is over.
func (b *bench) start(dir string, up, down []string) error {
	b.undo = append(b.undo, func() error {
		_, err := b.output(down...)
		return errors.Join(err, os.RemoveAll(dir))
	})
	// A daemon that kept a pipe open would hold up the wait for it.
	starting := b.command(up...)
	if err := starting.Run(); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(up, " "), err)
	}
	env, err := b.output("sh", "-c", `. "$0"/env && env -0`, dir)
	b.env = strings.Split(strings.TrimSuffix(env, "\x00"), "\x00")
	return err
}

func (b *bench) startGridfield(nodes int, flags ...string) error {
	dir := filepath.Join(b.dir, "gridfield")
	return b.start(dir, append([]string{"gf", "up", "--dir", dir, "--nodes", strconv.Itoa(nodes)}, flags...), []string{"gf", "down", "--dir", dir})
}

// startPeer takes settings such as COPIES=2.
func (b *bench) startPeer(name string, nodes int, settings ...string) error {
	script, dir := filepath.Join(b.scripts, name+".sh"), filepath.Join(b.dir, name)
	return b.start(dir, slices.Concat([]string{"env"}, settings, []string{script, "up", dir, strconv.Itoa(nodes)}), []string{script, "down", dir})
}

// installed reports whether all the programs are there, and says so if they are not.
func installed(needsRoot bool, programs ...string) bool {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			log.Printf("skipping a peer: %s is not installed", program)
			return false
		}
	}
	if needsRoot && os.Geteuid() != 0 {
		log.Printf("skipping a peer: %s needs root", programs[0])
		return false
	}
	return true
}

const (
	logSize  = 1 << 30
	logParts = 16
)

// logFile is a made-up web log, whole and in parts.
type logFile struct {
	path   string
	parts  []string
	size   int64
	errors int
}

// putLog starts 4 nodes, and stores the log there in as many fragments as it has parts.
func (b *bench) putLog() (err error) {
	if err := b.needLog(); err != nil {
		return err
	}
	if err := b.startGridfield(4, "--slots", strconv.Itoa(max(2, runtime.NumCPU()))); err != nil {
		return err
	}
	_, err = b.output("gf", "put", "-n", strconv.Itoa(logParts), b.log.path, "/web.log")
	return err
}

func (b *bench) needLog() (err error) {
	if b.log == nil {
		b.log, err = b.makeLog()
	}
	return err
}

func (b *bench) makeLog() (*logFile, error) {
	l := &logFile{path: filepath.Join(b.dir, "web.log")}
	file, err := os.Create(l.path)
	if err != nil {
		return nil, err
	}
	out, random := bufio.NewWriterSize(file, 1<<20), rand.New(rand.NewPCG(1, 2))
	for l.size < logSize {
		level, status := "INFO", 200
		if random.IntN(100) == 0 {
			level, status = "ERROR", 500
			l.errors++
		}
		n, _ := fmt.Fprintf(out, "2026-03-%02dT%02d:%02d:%02d %s 10.%d.%d.%d GET /items/%x status=%d bytes=%d\n", 1+random.IntN(28),
			random.IntN(24), random.IntN(60), random.IntN(60), level, random.IntN(256), random.IntN(256), random.IntN(256), random.Uint64(), status, random.IntN(99999))
		l.size += int64(n)
	}
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		return nil, err
	}
	for i := range logParts {
		l.parts = append(l.parts, "part."+strconv.Itoa(i))
		if _, err := b.output("sh", "-c", `split -n "l/$0" web.log >"$1"`, fmt.Sprintf("%d/%d", i+1, logParts), l.parts[i]); err != nil {
			return nil, err
		}
	}
	_, err = b.output("sync")
	return l, err
}
