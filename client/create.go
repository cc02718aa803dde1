package client

import (
	"context"
	"errors"
	"io"
)

// Writer makes a file that appears, whole, when it is closed.
type Writer struct {
	pipe *io.PipeWriter
	done chan struct{}
	err  error
}

var errAborted = errors.New("the write was aborted")

// Create is Put for a caller that has bytes to write, not a reader. The caller must Close or Abort it.
func (c *Client) Create(ctx context.Context, name string, options PutOptions) *Writer {
	source, pipe := io.Pipe()
	w := &Writer{pipe: pipe, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		defer context.AfterFunc(ctx, func() { pipe.CloseWithError(ctx.Err()) })()
		_, w.err = c.Put(ctx, name, source, options)
		source.CloseWithError(w.err)
	}()
	return w
}

func (w *Writer) Write(p []byte) (int, error) { return w.pipe.Write(p) }

// Close publishes the file, and returns when it is durable.
func (w *Writer) Close() error {
	w.pipe.Close()
	<-w.done
	return w.err
}

// Abort leaves the path as it was. After Close it does nothing, so it can be deferred.
func (w *Writer) Abort() {
	w.pipe.CloseWithError(errAborted)
	<-w.done
}
