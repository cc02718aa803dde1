package torture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridfield/client"
)

const (
	inputsDir, outputsDir = "/inputs", "/outputs"
	// tagVariable marks the processes of one job.
	tagVariable = "TORTURE_JOB"
	// copyScript copies its input in two parts, so that faults find it half printed. It leaves a process
	// behind in a session of its own, for the node to end. $0 is the input, and $1 the pause in seconds.
	copyScript = `setsid sleep 86400 </dev/null >/dev/null 2>&1 &
head -c 5000 "$0" && sleep "$1" && tail -c +5001 "$0" && echo "$GF_RANK" >&2`
)

// input is a file that jobs read.
type input struct {
	size, fragments int
}

// The output of a small fragment rides up the tree, and that of a large one is pulled from its node.
var inputs = []input{{60_000, 5}, {200_000, 4}, {900_000, 6}, {1_500_000, 3}}

func (i input) version() version { return newVersion(0, i.size) }
func (i input) path() string     { return inputsDir + "/" + strconv.Itoa(i.size) }

var jobOperations = []operation{
	{"job, printed", (*worker).runPrinted}, {"job, printed", (*worker).runPrinted},
	{"job, stored", (*worker).runStored}, {"job, stored", (*worker).runStored}, {"job, cancelled", (*worker).runCancelled},
	{"job, submitted", (*worker).runSubmitted}, {"job, submitted", (*worker).runSubmitted},
}

func (w *worker) putInputs(ctx context.Context) error {
	for _, i := range inputs {
		if err := i.version().put(ctx, w.client, i.path(), client.PutOptions{Fragments: i.fragments}); err != nil {
			return err
		}
	}
	return nil
}

func (i input) verify(ctx context.Context, c *client.Client) error {
	return keptFile{i.path(), i.version(), true}.verify(ctx, c)
}

func (w *worker) readInput(ctx context.Context) error {
	return pick(inputs, w.random.Int()).verify(ctx, w.client)
}

func (w *worker) tag() string { return fmt.Sprintf("%d.%d", w.id, w.serial) }

func (w *worker) newJob() (client.Job, input) {
	i, pause := pick(inputs, w.random.Int()), between(w.random, 0, 1500*time.Millisecond)
	return client.Job{
		Args: []string{"sh", "-c", copyScript, "gf:" + i.path(), fmt.Sprintf("%.2f", pause.Seconds())},
		Env:  []string{"PATH=" + os.Getenv("PATH"), tagVariable + "=" + w.tag()},
	}, i
}

// runJob fails unless the job exits with 0. The attempts that count must then have left no process.
func (w *worker) runJob(ctx context.Context, job client.Job) error {
	var tasks []client.Task
	var stderr bytes.Buffer
	job.Stderr, job.Finished = &stderr, func(t client.Task) { tasks = append(tasks, t) }
	info, err := w.client.Run(ctx, job)
	if err != nil {
		return err
	}
	counted := map[int]bool{}
	for _, t := range tasks {
		if counted[t.Rank] {
			return broken(once, "job %d: task %d finished twice", info.ID, t.Rank)
		} else if counted[t.Rank] = true; *t.ExitCode != 0 {
			return fmt.Errorf("job %d: task %d on %s exited with %d: %s %q", info.ID, t.Rank, t.Node, *t.ExitCode, t.Reason, &stderr)
		}
		if left := processesWith(tagVariable+"="+w.tag(), fmt.Sprint("GF_RANK=", t.Rank), fmt.Sprint("GF_ATTEMPT=", t.Attempts)); left != nil {
			return broken(noOrphans, "job %d: task %d has ended on %s, and left %v", info.ID, t.Rank, t.Node, left)
		}
	}
	if info.ExitCode == nil || *info.ExitCode != 0 || len(counted) != info.TaskCount {
		return broken(once, "job %d: %d tasks succeeded and none failed, and it ended as %+v", info.ID, len(counted), info)
	}
	return nil
}

func (w *worker) runPrinted(ctx context.Context) error {
	job, i := w.newJob()
	var stdout bytes.Buffer
	job.Stdout = &stdout
	flips := w.flips.Load()
	err := w.runJob(ctx, job)
	got, want := stdout.Bytes(), i.version().content()
	flipped := differsByFlips(got, want)
	switch {
	case flipped && err != nil && w.flips.Load() != flips:
		w.lateFlips.Add(1)
		return fmt.Errorf("%w: %w", errLateFlip, err)
	case flipped:
		return broken(rightBytes, "a job over %s: %s", i.path(), difference(got, want))
	case err == nil && !bytes.Equal(got, want):
		return broken(once, "a job over %s: %s", i.path(), difference(got, want))
	default:
		return err
	}
}

// errLateFlip is a known limit of the product. Output flows once the input has passed its check, so a bit that flips
// under a running task may be printed. The job must then fail.
var errLateFlip = errors.New("it printed a bit that flipped while its task ran")

// differsByFlips reports whether got would be the start of want, but for bits such as the injector flips.
func differsByFlips(got, want []byte) (differs bool) {
	for i := range got {
		if i == len(want) || got[i]|1 != want[i]|1 {
			return false
		}
		differs = differs || got[i] != want[i]
	}
	return differs
}

// runStored has a job store two outputs, which must appear together if at all.
func (w *worker) runStored(ctx context.Context) error {
	job, i := w.newJob()
	job.StdoutPath, job.StderrPath = outputsDir+"/"+w.tag()+".out", outputsDir+"/"+w.tag()+".err"
	err := w.runJob(ctx, job)
	return errors.Join(err, w.checkRanks(ctx, job, i, err == nil), w.keep(ctx, keptFile{job.StdoutPath, i.version(), err == nil}))
}

// checkRanks reads and removes the stored stderr, in which each task wrote its rank. It returns only violations.
func (w *worker) checkRanks(ctx context.Context, job client.Job, i input, acknowledged bool) error {
	_, outBefore := w.client.Stat(ctx, job.StdoutPath)
	f, err := w.client.Open(ctx, job.StderrPath)
	if errors.Is(err, fs.ErrNotExist) && (acknowledged || outBefore == nil) {
		return broken(allOrNothing, "%s is missing, though its job stored its outputs", job.StderrPath)
	} else if err != nil {
		return nil
	}
	defer f.Close()
	if _, outAfter := w.client.Stat(ctx, job.StdoutPath); errors.Is(outAfter, fs.ErrNotExist) {
		return broken(allOrNothing, "%s is there without %s", job.StderrPath, job.StdoutPath)
	}
	var ranks []byte
	for rank := range i.fragments {
		ranks = fmt.Appendln(ranks, rank)
	}
	if v, ok := errors.AsType[*violation](readChecked(ctx, f, ranks)); ok {
		return broken(once, "%s", v.detail)
	}
	// One that stays is only a small file more.
	_ = w.client.Remove(ctx, job.StderrPath)
	return nil
}

// runSubmitted queues a job behind another, and reads its logs. A job that was accepted must come to an end.
func (w *worker) runSubmitted(ctx context.Context) error {
	first, err := w.client.Submit(ctx, client.Job{Args: []string{"/bin/true"}})
	if err != nil {
		return err
	}
	job, i := w.newJob()
	job.AfterAny = []client.JobID{first.ID}
	info, err := w.client.Submit(ctx, job)
	if err == nil {
		info, err = w.client.Wait(ctx, info.ID)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) || info.State == client.JobCancelled:
		return broken(durable, "a job after job %d was lost: %+v, %v", first.ID, info, err)
	case err != nil:
		return err
	case info.State != client.JobDone:
		why, err := w.client.Why(ctx, info.ID)
		return errors.Join(err, fmt.Errorf("%q", why))
	case info.TasksFinished != i.fragments || info.TasksRunning != 0:
		return broken(once, "job %d is done, as %+v", info.ID, info)
	}
	var stdout bytes.Buffer
	if _, err := w.client.Logs(ctx, info.ID, client.LogOptions{Stdout: &stdout, Stderr: io.Discard}); err != nil {
		return err
	} else if got, want := stdout.Bytes(), i.version().content(); !bytes.Equal(got, want) {
		return broken(once, "the logs of job %d: %s", info.ID, difference(got, want))
	}
	return nil
}

// runCancelled ends a job that would run for a day. What it leaves is looked for once the cluster is healed.
func (w *worker) runCancelled(ctx context.Context) error {
	job, _ := w.newJob()
	job.Args[len(job.Args)-1] = "86400"
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	time.AfterFunc(between(w.random, 0, time.Second), cancel)
	if err := w.runJob(ctx, job); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// processesWith returns the live processes whose environments have all the variables. One that ends with = may have any value.
func processesWith(variables ...string) (found []string) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		environ, _ := os.ReadFile(dir + "/environ")
		lacks := func(variable string) bool {
			if !strings.HasSuffix(variable, "=") {
				variable += "\x00"
			}
			return !strings.Contains("\x00"+string(environ), "\x00"+variable)
		}
		if !slices.ContainsFunc(variables, lacks) {
			command, _ := os.ReadFile(dir + "/cmdline")
			found = append(found, fmt.Sprintf("%s %.20q", filepath.Base(dir), command))
		}
	}
	return found
}
