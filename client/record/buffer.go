package record

import "io"

const (
	bufferSize      = 256 << 10
	leastBufferSize = 512
	// maxEmptyReads is how often in a row a reader may return nothing.
	maxEmptyReads = 100
)

// buffer holds what was read and not yet consumed. Unlike bufio.Reader it can grow, and it never
// forgets an error.
type buffer struct {
	source      io.Reader
	space, data []byte
	err         error
}

// readSize spares a short source, if it knows its size, the cost of clearing a whole buffer.
func (b *buffer) readSize() int {
	if sized, ok := b.source.(interface{ Size() int64 }); ok {
		return int(min(max(sized.Size(), leastBufferSize), bufferSize))
	}
	return bufferSize
}

// fill makes data at least n bytes long, unless the stream ends first.
func (b *buffer) fill(n int) error {
	if len(b.data) >= n || b.ended() {
		return nil
	}
	size := max(n, b.readSize())
	if len(b.space) < size {
		b.space = make([]byte, size)
	}
	have := copy(b.space, b.data)
	for empty := 0; have < n && b.err == nil; {
		var got int
		got, b.err = b.source.Read(b.space[have:size])
		if have += got; got > 0 {
			empty = 0
		} else if empty++; empty == maxEmptyReads && b.err == nil {
			b.err = io.ErrNoProgress
		}
	}
	b.data = b.space[:have]
	if have >= n || b.ended() {
		return nil
	}
	return b.err
}

// ended reports whether data is all that is left. An error that only wraps io.EOF is a failure.
func (b *buffer) ended() bool { return b.err == io.EOF } //nolint:errorlint // See above.

func (b *buffer) Read(p []byte) (n int, err error) {
	if len(b.data) > 0 {
		n = copy(p, b.data)
		b.data = b.data[n:]
		return n, nil
	}
	if b.err == nil {
		n, b.err = b.source.Read(p)
	}
	return n, b.err
}
