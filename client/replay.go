package client

import (
	"bytes"
	"errors"
	"io"
)

const (
	// replayLimit is how much of a stream's fragment is kept, to be sent again if a node fails.
	replayLimit = DefaultFragmentSize + replayChunk
	replayChunk = 1 << 20
)

// replay lets the start of a stream be read again.
type replay struct {
	source io.Reader
	kept   [][]byte
	size   int
}

// restart forgets what was kept, and uses its memory again.
func (r *replay) restart(source io.Reader) { r.source, r.size = source, 0 }

func (r *replay) open() (io.Reader, error) {
	if r.size > replayLimit {
		return nil, errors.New("too much of the stream has gone by to send it again")
	}
	var parts []io.Reader
	for offset := 0; offset < r.size; offset += replayChunk {
		parts = append(parts, bytes.NewReader(r.kept[offset/replayChunk][:min(replayChunk, r.size-offset)]))
	}
	return io.MultiReader(append(parts, io.TeeReader(r.source, r))...), nil
}

func (r *replay) Write(p []byte) (int, error) {
	rest := p
	for len(rest) > 0 && r.size < replayLimit {
		if r.size/replayChunk == len(r.kept) {
			r.kept = append(r.kept, make([]byte, replayChunk))
		}
		n := copy(r.kept[r.size/replayChunk][r.size%replayChunk:], rest)
		r.size, rest = r.size+n, rest[n:]
	}
	r.size += len(rest)
	return len(p), nil
}
