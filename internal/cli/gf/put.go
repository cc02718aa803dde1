package gf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func putOptions(c *call) (client.PutOptions, error) {
	count, countErr := parsed(c.Context, "n", positive)
	size, sizeErr := parsed(c.Context, "fragment-size", cli.ParseSize)
	copies, copiesErr := parsed(c.Context, "copies", positive)
	options := client.PutOptions{Split: client.Split(c.String("split")), Fragments: count, FragmentSize: size, Copies: copies}
	if c.IsSet("on") {
		options.On = strings.Split(c.String("on"), ",")
	}
	if err := options.Check(); err != nil {
		return options, usageError{err}
	}
	return options, cmp.Or(countErr, sizeErr, copiesErr)
}

func put(c *call) error {
	options, err := putOptions(c)
	if err != nil {
		return err
	}
	operands := c.Args().Slice()
	sources, target := operands[:len(operands)-1], operands[len(operands)-1]
	existing, err := c.cluster.Stat(c.ctx, target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	intoDir := existing.IsDir() || client.NamesDir(target)
	if len(sources) > 1 && !intoDir {
		return fmt.Errorf("%s: several files need a directory; end its name with a slash", names.Quote(target))
	}
	if target, err = c.cluster.Abs(target); err != nil {
		return err
	}
	written := map[string]string{}
	for _, source := range sources {
		destination := target
		if intoDir {
			destination = path.Join(target, filepath.Base(source))
		}
		switch earlier, taken := written[destination]; {
		case intoDir && source == "-":
			err = fmt.Errorf("%s: stdin needs a file's name, not a directory's", names.Quote(target))
		case taken:
			err = fmt.Errorf("%s: not stored, since it would replace %s as %s", names.Quote(source), names.Quote(earlier), names.Quote(destination))
		default:
			written[destination], err = source, c.putOne(source, destination, options)
		}
		if err := c.tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) putOne(source, destination string, options client.PutOptions) (err error) {
	file := os.Stdin
	if source != "-" {
		if file, err = os.Open(source); err != nil {
			return err
		}
		defer file.Close()
	}
	info, err := file.Stat()
	if err != nil {
		return err
	} else if info.IsDir() {
		return fmt.Errorf("%s: is a directory; name the files in it", names.Quote(source))
	}
	if options.SourceName = source; source != "-" && info.Mode().IsRegular() {
		options.Mode = info.Mode()
	}
	meter := newMeter(destination, info.Size())
	if options.Progress = meter.add; cli.IsTerminal(file) {
		meter.Close()
	}
	var result client.PutResult
	err = unlessInterrupted(c.ctx, func() (err error) {
		result, err = c.cluster.Put(c.ctx, destination, file, options)
		return err
	})
	if meter.Close(); err == nil && result.Uncut != nil {
		cli.Complain(name, fmt.Errorf("%s is stored whole: %w", names.Quote(destination), result.Uncut))
	}
	return err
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
	case <-time.After(200 * time.Millisecond):
		return ctx.Err()
	}
}

// meter shows a long transfer's progress.
type meter struct {
	*cli.StatusLine
	moved atomic.Int64
}

func (m *meter) add(bytes int64) { m.moved.Add(bytes) }

func newMeter(file string, total int64) *meter {
	m, began := &meter{}, time.Now()
	m.StatusLine = cli.NewStatusLine(func() string {
		moved, outOf := m.moved.Load(), ""
		if total > 0 {
			outOf = " of " + cli.FormatSize(total)
		}
		rate := int64(float64(moved) / time.Since(began).Seconds())
		return fmt.Sprintf("%s%s, %s/s: %s", cli.FormatSize(moved), outOf, cli.FormatSize(rate), names.Quote(file))
	})
	return m
}
