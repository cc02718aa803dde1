package agent

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

func TestLogsAreStoredOnTwoNodes(t *testing.T) {
	sizes := append([]int{0, blocks.Size, blocks.Size + 1, 3 * blocks.Size}, slices.Repeat([]int{6}, 20)...)
	j := newTestJob(t, fmt.Sprintf(`set -- %s; shift $GF_RANK; yes | head -c $1; echo $GF_RANK >&2; exit 3`, strings.Trim(fmt.Sprint(sizes), "[]")))
	peer, _ := j.addPeer()
	var tasks []*task
	for index := range sizes {
		tasks = append(tasks, j.start(index))
	}
	for index, size := range sizes {
		report, want := j.result(tasks[index]), strings.Repeat("y\n", size)[:size]
		j.same(j.stdout(report), want)
		j.same(j.stored(peer, report.StdoutLog), want)
		j.same(j.stored(peer, report.StderrLog), fmt.Sprintln(index))
		if o := report.Outcome; o.ExitCode != 3 || o.StdoutBytes+o.StderrBytes != 0 || report.Stdout != nil || report.Stderr != nil ||
			(report.StdoutLog == nil) != (size == 0) || !slices.Equal(report.StderrLog.Nodes, []uint32{1, 2}) || report.StderrLog.Records != 1 {
			t.Error(report)
		}
	}
}

func TestLogSettlesForItsOwnNode(t *testing.T) {
	alone, forsaken := newTestJob(t, "echo a"), newTestJob(t, "echo a")
	_, server := forsaken.addPeer()
	server.Close()
	for _, j := range []*testJob{alone, forsaken} {
		report := j.run()
		if j.same(j.stdout(report), "a\n"); !report.StdoutLog.Rule.Valid() || !slices.Equal(report.StdoutLog.Nodes, []uint32{1}) {
			t.Error(report)
		}
	}
}

func TestLogIsReadWhileItGrowsAndKeptWhenStopped(t *testing.T) {
	const size = 2*blocks.Size + 10
	j := newTestJob(t, fmt.Sprintf("yes abcd | head -c %d; exec sleep 600", size))
	peer, _ := j.addPeer()
	task, want := j.start(0), strings.Repeat("abcd\n", size)[:size]
	j.await("all of the output", func() bool { return j.shown(task, size-1) != "" })
	for _, offset := range []int64{0, 3, blocks.Size + 1, size - 4, size, size + 1, 0} {
		j.same(j.shown(task, offset), want[min(offset, size):])
	}
	theAgent.Obey(&wire.Orders{Stops: []*wire.AttemptID{task.Id}}, nil)
	report := j.result(task)
	if j.same(j.stored(peer, report.StdoutLog), want); !report.Outcome.Stopped {
		t.Error(report)
	}
}

func TestLogOfDamagedInputIsNotKept(t *testing.T) {
	j := newTestJob(t, `cat "$GF_INPUT"`)
	digest := blocks.NewDigest()
	must(t, blocks.Each(strings.NewReader("good"), digest.Add))
	fragment := digest.Fragment(wire.NewID(j.Lease))
	must(t, os.WriteFile(theAgent.Store.Path(fragment.Id), []byte("good"), readOnly|0o200))
	input := &wire.Input{Source: []byte("/in"), Page: &wire.Page{Fragments: []*wire.Fragment{fragment}}}
	j.same(j.stdout(j.result(j.start(0, input))), "good")

	j = newTestJob(t, `echo early; chmod +w "$GF_INPUT"; echo evil >>"$GF_INPUT"; cat "$GF_INPUT"`)
	task := j.start(0, input)
	if report := j.result(task); report.Outcome.Setback == nil || report.StdoutLog != nil || j.shown(task, 0) != "" {
		t.Error(report)
	}
}

func TestLogIsCutAtItsLimit(t *testing.T) {
	const notice = "gridfield: this log reached its limit of 4B, and the rest was dropped\n"
	for written, want := range map[string]string{"ab cd": "abcd", "ab cde f": "abcd\n" + notice, "abc\n d": "abc\n" + notice} {
		log := &taskLog{limit: 4}
		for piece := range bytes.SplitSeq([]byte(written), []byte(" ")) {
			if n, err := log.Write(piece); n != len(piece) || err != nil {
				t.Errorf("%q: a write gave %d, %v", written, n, err)
			}
		}
		if _, got, _ := log.seal(); string(got) != want {
			t.Errorf("%q gave %q", written, got)
		}
	}
}
