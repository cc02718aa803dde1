package client_test

import (
	"os"
	"strings"
	"testing"

	"gridfield/client"
)

func logsOf(t *testing.T, id client.JobID, tail int64) (text string, skipped bool) {
	var both strings.Builder
	must(t, errOf(owner.Logs(t.Context(), id, client.LogOptions{Stdout: &both, Stderr: &both, Tail: tail, Skipped: func() { skipped = true }})))
	return both.String(), skipped
}

func TestTailIsTheEndOfTheLogs(t *testing.T) {
	t.Parallel()
	// The first task's log is too large to be read in a batch.
	script := `seq $((GF_RANK == 1 ? 300000 : 100)); echo "end of $GF_RANK" >&2`
	job, err := owner.Submit(t.Context(), client.Job{Args: []string{"sh", "-c", script}, Env: os.Environ(), Array: []client.Range{{First: 1, Last: 4}}})
	must(t, err)
	must(t, errOf(owner.Wait(t.Context(), job.ID)))
	whole, _ := logsOf(t, job.ID, 0)
	for _, tail := range []int{9, 20, 301, 500, 100_000, len(whole) - 1, len(whole), len(whole) + 1} {
		got, skipped := logsOf(t, job.ID, int64(tail))
		equal(t, skipped, tail < len(whole))
		if !strings.HasSuffix("\n"+whole, "\n"+got) || len(got) > tail || len(got) < tail-len("300000\n") {
			t.Errorf("a tail of %d has %d bytes, and starts with %.20q", tail, len(got), got)
		}
	}
}
