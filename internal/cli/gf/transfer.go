package gf

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
)

type transferSummary struct {
	Copied       int   `json:"copied"`
	CopiedBytes  int64 `json:"copied_bytes"`
	Skipped      int   `json:"skipped"`
	SkippedBytes int64 `json:"skipped_bytes"`
	Failed       int   `json:"failed"`
}

// transfer runs a put or a get with the flags that they share, and a progress bar.
func (c *call) transfer(run func(client.TreeOptions, *meter) (client.TreeResult, error)) error {
	m := newMeter()
	defer m.Close()
	options := client.TreeOptions{
		Recursive: c.Bool("recursive"), Update: c.Bool("update"), KeepTimes: c.Bool("preserve"),
		Failed: func(err error) { m.Above(func() { cli.Complain(name, err) }) },
		Progress: func(found, done int64) {
			m.found.Store(found)
			m.done.Store(done)
		},
	}
	return unlessInterrupted(c.Ctx, func() error {
		r, err := run(options, m)
		if m.Close(); errors.Is(err, client.ErrIncomplete) {
			c.failed, err = true, nil
		}
		if err != nil || !c.Bool("json") {
			return err
		}
		return printJSON(transferSummary{r.Copied, r.CopiedBytes, r.Skipped, r.SkippedBytes, r.Failed})
	})
}

// unlessInterrupted does not wait long for work that is stuck on a pipe or a terminal when ctx ends.
func unlessInterrupted(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(500 * time.Millisecond):
		return ctx.Err()
	}
}

const barWidth = 24

// meter shows a long transfer's progress.
type meter struct {
	*cli.StatusLine
	found, done atomic.Int64
}

func newMeter() *meter {
	m, began := &meter{}, time.Now()
	m.StatusLine = cli.NewStatusLine(func() string {
		found, done := m.found.Load(), m.done.Load()
		rate := max(1, int64(float64(done)/time.Since(began).Seconds()))
		// A stream has no known size, and what is decompressed outgrows its source.
		if done > found || found == 0 {
			return fmt.Sprintf("%s, %s/s", cli.FormatSize(done), cli.FormatSize(rate))
		}
		return fmt.Sprintf("[%-*s] %3d%% of %s, %s/s, %v left", barWidth, strings.Repeat("=", int(barWidth*done/found)),
			100*done/found, cli.FormatSize(found), cli.FormatSize(rate), time.Duration((found-done)/rate)*time.Second)
	})
	return m
}
