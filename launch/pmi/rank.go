// Package pmi is version 1 of MPICH's process manager interface, with no socket, clock or goroutine.
// A Node answers the ranks of one job on one node, and Barriers merges the nodes' barriers on the leader.
package pmi

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"gridfield/internal/wire"
)

// Limits. The first three are those that Hydra announces, and count a C string's final NUL.
const (
	maxName  = 256
	maxKey   = 64
	maxValue = 1024
	// maxLine has room for a put of the longest name, key and value.
	maxLine = 2048
)

// Failure is why a rank ends its job.
type Failure struct {
	// ExitCode is never 0.
	ExitCode int32
	Reason   string
}

// Rank is one process's side of the conversation.
type Rank struct {
	node    *Node
	number  uint32
	replies io.Writer
	partial []byte
	// active is set from init until finalize.
	active  bool
	entered uint32
	failure *Failure
}

// Connect says where replies go. A write must not block.
func (r *Rank) Connect(replies io.Writer) { r.replies = replies }

// Hear takes bytes from the rank, cut anywhere. It reports whether there is any use in more.
func (r *Rank) Hear(input []byte) bool {
	for r.failure == nil && len(input) > 0 {
		line, rest, whole := bytes.Cut(input, []byte("\n"))
		if len(r.partial)+len(line) > maxLine {
			r.refuse("it sent PMI a line of over %d bytes", maxLine)
		} else if r.partial = append(r.partial, line...); whole {
			r.answer(parse(string(r.partial)))
			r.partial = r.partial[:0]
		}
		input = rest
	}
	return r.failure == nil
}

// Leave notes the end of the process. It returns a failure that says more than its exit code does, or nil.
func (r *Rank) Leave(succeeded bool) *Failure {
	switch r.replies = io.Discard; {
	case r.failure != nil || !succeeded:
		return r.failure
	case r.active && r.node.size > 1:
		// The others may be waiting for it inside MPI, where nothing tells them.
		return &Failure{1, "it exited without calling MPI_Finalize"}
	default:
		r.node.depart(r)
		return nil
	}
}

// Passage says how far the rank came, or is nil if it passed no barrier.
func (r *Rank) Passage() *wire.Passage {
	if r.entered == 0 {
		return nil
	}
	return &wire.Passage{Barriers: r.entered, Puts: len(r.node.last.GetPuts()) > 0}
}

// request is the key=value words of a line.
type request map[string]string

// parse passes over other words, such as those of an abort's message.
func parse(line string) request {
	words := request{}
	for word := range strings.SplitSeq(line, " ") {
		key, value, paired := strings.Cut(word, "=")
		if _, repeated := words[key]; paired && !repeated {
			words[key] = value
		}
	}
	return words
}

func (r *Rank) answer(words request) {
	switch command := cmp.Or(words["cmd"], words["mcmd"]); {
	case command == "abort":
		r.abort(words["exitcode"])
	case r.entered > r.node.passed:
		r.refuse("it sent PMI %.40q from inside a barrier", command)
	case command == "init":
		r.begin(words["pmi_version"])
	case !r.active:
		r.refuse("it sent PMI %.40q before init", command)
	default:
		r.serve(command, words)
	}
}

func (r *Rank) begin(version string) {
	if version != "1" {
		r.refuse("it asked for version %.40q of PMI, and only 1 is served", version)
		return
	}
	r.active = true
	r.node.speak()
	r.reply("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0")
}

func (r *Rank) serve(command string, words request) {
	switch n := r.node; command {
	case "get_maxes":
		r.reply("cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d", maxName, maxKey, maxValue)
	case "get_appnum":
		r.reply("cmd=appnum appnum=0")
	case "get_universe_size":
		r.reply("cmd=universe_size size=%d", n.size)
	case "get_my_kvsname":
		r.reply("cmd=my_kvsname kvsname=%s", n.name)
	case "get":
		if value, found := n.store[words["key"]]; found {
			r.reply("cmd=get_result rc=0 msg=success value=%s", value)
		} else {
			r.reply("cmd=get_result rc=-1 msg=not_found value=unknown")
		}
	case "put":
		r.put(words["key"], words["value"])
	case "barrier_in":
		r.entered++
		n.enter()
	case "finalize":
		r.active = false
		r.reply("cmd=finalize_ack")
	default:
		r.refuse("it sent PMI %.40q, which is not supported", command)
	}
}

func (r *Rank) put(key, value string) {
	switch {
	case key == "" || len(key) >= maxKey || len(value) >= maxValue:
		r.reply("cmd=put_result rc=-1 msg=bad_length")
	case !r.node.put(key, value):
		r.refuse("the job has put over %d MiB into PMI", maxStore>>20)
	default:
		r.reply("cmd=put_result rc=0 msg=success")
	}
}

func (r *Rank) abort(text string) {
	code, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		r.refuse("it called MPI_Abort")
		return
	}
	// An aborted job publishes nothing, so it must not look like a success.
	r.fail(&Failure{cmp.Or(int32(code)&0xff, 1), fmt.Sprint("it called MPI_Abort with code ", code)})
}

func (r *Rank) reply(format string, args ...any) {
	if _, err := fmt.Fprintf(r.replies, format+"\n", args...); err != nil {
		r.refuse("it does not read PMI's replies")
	}
}

func (r *Rank) refuse(format string, args ...any) { r.fail(&Failure{1, fmt.Sprintf(format, args...)}) }

func (r *Rank) fail(failure *Failure) {
	r.failure = cmp.Or(r.failure, failure)
	r.node.abort(failure.ExitCode)
}
