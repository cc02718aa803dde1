// Package rules reads a workflow written as Makeflow's or make's rules. It learns what exists only through Files.
package rules

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/launch/workflow/dag"
)

const (
	// MaxSize bounds a file of rules.
	MaxSize = 256 << 20
	// maxExpansion bounds the text that one line becomes.
	maxExpansion = 64 << 20
	// maxNesting bounds references within references, and maxDepth chains of pattern rules and the levels of a directory.
	maxNesting = 100
	maxDepth   = 32
	maxPasses  = 8
	// maxBeneath bounds the files of a directory that is an input.
	maxBeneath = wire.MaxStepFragments

	// Work is counted in about the bytes handled. What is allowed grows with the rules and with the files listed.
	baseWork     = 256 << 20
	workPerByte  = 64
	workPerEntry = 8 << 10
	workPerItem  = 48
)

// Options say what to make, and where.
type Options struct {
	// Dir is the clean, absolute cluster path that relative names are under.
	Dir     string
	Targets []string
	// Variables, as NAME=VALUE, override the file's, which override those of the Environment.
	Variables, Environment []string
	Files                  Files
	// With NoCluster, Files is asked only about the local disk, and what is not there is taken to be in the cluster.
	NoCluster bool
}

// TargetError says that no rule makes a target that was asked for.
type TargetError struct {
	Target string
	cause  error
}

func (e *TargetError) Error() string { return e.cause.Error() }

func (e *TargetError) Unwrap() error { return e.cause }

// Load returns the steps that make the targets. The file's name is for messages.
func Load(file string, text []byte, options Options) (*dag.Graph, error) {
	r := &report{source: file, work: baseWork + workPerByte*int64(len(text))}
	lines := r.splitLines(text)
	disks := &disks{report: r, files: options.Files, noCluster: options.NoCluster, dir: options.Dir, listings: map[location]*listing{}}
	disks.links, disks.probed = map[string]string{}, map[string]bool{}
	// $(wildcard) leaves out what the rules make, and the rules depend on what it finds. So they are read until the two agree.
	hidden := map[string]bool{}
	for range maxPasses {
		l := newLoader(disks, options, hidden)
		l.parse(lines)
		l.prefetch()
		if r.err == nil && l.hideOutputs() {
			continue
		}
		if graph := l.build(options.Targets); r.err == nil {
			return graph, nil
		}
		return nil, r.err
	}
	r.line = 0
	r.fail("what $(wildcard) finds keeps changing what the rules make")
	return nil, r.err
}

// loader is one reading of the rules.
type loader struct {
	*disks
	vars *variables

	files map[string]*file
	// named lists the targets of rules other than patterns, in the order written.
	named    []*file
	byName   *listing
	patterns []*rule
	chain    []attempt
	tasks    []*task
	// twice is the first complaint of two rules for one output. It waits until wildcards have settled.
	twice func()

	parsed bool
	// sifting is set while a wildcard's match is looked into. No file is assumed then, or any pattern rule would make it.
	sifting bool
	// found is what $(wildcard) has matched while parsing, and hidden what it must not.
	found  []match
	hidden map[string]bool
	// planned lists, by directory, what the workflow makes.
	planned map[string]*listing
}

func newLoader(d *disks, options Options, hidden map[string]bool) *loader {
	return &loader{disks: d, vars: newVariables(d.report, options), files: map[string]*file{}, hidden: hidden}
}

// report keeps the first error. Once there is one, spend refuses, which ends all loops and recursion.
type report struct {
	source string
	// line is the one being worked on, or 0.
	line int
	work int64
	err  error
}

func (r *report) place(line int) string {
	if line == 0 {
		return names.Quote(r.source)
	}
	return names.Quote(r.source) + ":" + strconv.Itoa(line)
}

func (r *report) blame(err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", r.place(r.line), err)
	}
}

func (r *report) fail(format string, args ...any) {
	r.blame(wire.Faultf(wire.Fault_INVALID, format, args...))
}

func (r *report) overLimit(format string, args ...any) {
	r.blame(wire.Faultf(wire.Fault_LIMIT, format, args...))
}

func (r *report) unsupported(feature string, advice ...string) {
	r.fail("%s", strings.Join(append([]string{feature + " is not supported"}, advice...), "; "))
}

// spend reports whether work can go on.
func (r *report) spend(work int) bool {
	if r.work -= int64(work); r.work < 0 && r.err == nil {
		r.overLimit("the rules expand to too much for their size")
	}
	return r.err == nil
}

// fits reports whether a text of that size may be made.
func (r *report) fits(size int) bool {
	if size > maxExpansion {
		r.overLimit("the line expands to more than %d MiB", maxExpansion>>20)
	}
	return r.err == nil
}

// shorten keeps the start of a text.
func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return cmp.Or(strings.ToValidUTF8(text[:most], ""), "?") + "..."
}

// show fits a user's text for a message.
func show(text string) string { return names.Quote(shorten(unescape(text), 200)) }
