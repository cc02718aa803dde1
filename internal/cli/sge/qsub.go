package sge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/gridengine"
	"gridfield/internal/names"
)

const qsubUsage = `[OPTION...] [SCRIPT [ARG...]]
  -N NAME  -q QUEUE  -p PRIORITY  -h  -hold_jid JOB,...  -a TIME  -dl TIME  -r y|n
  -t FIRST[-LAST[:STEP]]  -tc COUNT  -pe ENV SLOTS  -notify
  -l h_rt=HH:MM:SS,s_rt=...,h_vmem=SIZE,slots=N,hostname=NODE,input=PATH,RESOURCE=COUNT
  -cwd  -wd DIR  -o PATH  -e PATH  -i PATH  -j y|n  -V  -v NAME[=VALUE],...
  -S SHELL  -b y|n  -shell y|n  -C PREFIX  -@ FILE  -clear
  -terse  -sync y|n  -verify  -w v
Without SCRIPT, stdin is the script. Its lines that start with #$ hold options too.
Exits 1 if the job is refused, 2 for a bad option, and 14 if the script cannot be read. With -sync y, it exits as the job does.`

const exitBadScript = 14

func qsub(c *call) error {
	request, err := gridengine.ParseCommand(c.words, os.Stdin)
	switch {
	case errors.Is(err, gridengine.ErrTaskZero):
		c.refuse(fmt.Errorf("job rejected: %w", gridengine.ErrTaskZero))
		return nil
	case errors.As(err, &gridengine.ScriptError{}):
		c.failf(exitBadScript, "Unable to read script file because of error: %s\n", scriptTrouble(err))
		return nil
	case err != nil:
		return err
	case request.Help:
		return errHelp
	}
	if c.cluster, err = client.New(); err != nil {
		c.refuse(err)
		return nil
	}
	if request.Describe || request.CheckOnly {
		if err := c.verify(request); err != nil {
			c.refuse(err)
		}
		return nil
	}
	job, err := request.Submit(c.ctx, c.cluster)
	if err != nil {
		c.refuse(err)
		return nil
	}
	id, kind := fmt.Sprint(job.ID), "job"
	if request.Tasks.IsArray() {
		id, kind = id+"."+request.Tasks.String(), "job-array"
	}
	if request.Terse {
		c.printf("%s\n", id)
	} else {
		c.printf("Your %s %s (\"%s\") has been submitted\n", kind, id, request.JobName())
	}
	if request.Sync {
		return c.await(job.ID, request.Terse)
	}
	return nil
}

func (c *call) refuse(err error) {
	c.failf(1, "Unable to run job: %s\nExiting.\n", oneLine(err.Error()))
}

func oneLine(text string) string { return strings.ReplaceAll(text, "\n", "; ") }

// capitalized words an error or a signal as the C library does.
func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func scriptTrouble(err error) string {
	if local, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Sprintf("error opening %s: %s", names.Quote(local.Path), capitalized(local.Err.Error()))
	}
	return err.Error()
}

// verify shows the job, or asks whether it could run, and queues nothing.
func (c *call) verify(request *gridengine.Request) error {
	job, err := request.Job(c.ctx, c.cluster)
	if err != nil {
		return err
	}
	if request.Describe {
		c.printDetail(detailOfRequest(job, request, c.cluster.User()))
		return nil
	}
	for _, err = range c.cluster.DryRun(c.ctx, job) {
		break
	}
	if err == nil {
		c.printf("verification: found suitable queue(s)\n")
	}
	return err
}

// await reports each task of a job once all are over. A signal deletes the job.
func (c *call) await(id client.JobID, terse bool) error {
	c.ctx = cli.Interruptible()
	if err := c.out.Flush(); err != nil {
		return err
	}
	job, err := c.cluster.Wait(c.ctx, id)
	if c.ctx.Err() != nil {
		if _, err := c.cluster.Cancel(context.WithoutCancel(c.ctx), id); err != nil {
			c.failf(1, "Job %d was not deleted: %v\n", id, err)
		}
		return context.Cause(c.ctx)
	}
	if err != nil {
		return err
	}
	succeeded := func(id gridengine.ID) {
		if !terse {
			c.printf("Job %s exited with exit code 0.\n", id)
		}
	}
	if job.State == client.JobDone {
		for index := range job.TaskCount {
			succeeded(gridengine.TaskID(job, index))
		}
		return nil
	}
	started := 0
	for task, err := range c.cluster.Tasks(c.ctx, id) {
		if err != nil {
			return err
		}
		if started++; gridengine.TaskState(job, task.Index, &task) == gridengine.Done {
			succeeded(gridengine.TaskID(job, task.Index))
		} else {
			c.reportFailure(gridengine.TaskID(job, task.Index), task)
		}
	}
	if started < job.TaskCount || c.code == 0 {
		c.failf(1, "Unable to run job %d: %s\n", id, oneLine(cmp.Or(job.Reason, "it was deleted")))
	}
	return nil
}

func (c *call) reportFailure(id gridengine.ID, task client.Task) {
	switch {
	case task.Signal != 0:
		c.failf(1, "Job %s exited because of signal %s\n", id, unix.SignalName(syscall.Signal(task.Signal)))
	case task.ExitCode == nil || task.Stopped:
		c.failf(1, "Job %s was deleted\n", id)
		return
	default:
		c.failf(*task.ExitCode, "Job %s exited with exit code %d.\n", id, *task.ExitCode)
	}
	if task.Reason != "" && (task.Signal == 0 || task.Killed != "") {
		c.failf(1, "Job %s: %s\n", id, oneLine(task.Reason))
	}
}
