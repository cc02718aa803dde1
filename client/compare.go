package client

import (
	"bytes"
	"context"
	"io"

	"github.com/minio/sha256-simd"

	"gridfield/client/record"
	"gridfield/internal/blocks"
)

// Matches reports whether r holds exactly the file's bytes. It compares SHA-256 sums, and fetches nothing.
func (f *File) Matches(ctx context.Context, r io.Reader) (bool, error) {
	buf := blocks.Get()
	defer blocks.Put(buf)
	// The header that later fragments repeat is at the start of the file.
	start := &prefix{limit: min(f.Size, record.MaxHeader)}
	if f.Header > 0 {
		r = io.TeeReader(r, start)
	}
	for index := range f.Fragments {
		_, fragment, err := f.locate(ctx, index, unexpired())
		if err != nil {
			return false, err
		}
		sum := sha256.New()
		sum.Write(start.data[:min(fragment.Skip, int64(len(start.data)))])
		if _, err := io.CopyBuffer(sum, io.LimitReader(r, fragment.Size-fragment.Skip), buf[:]); err != nil {
			return false, err
		}
		if !bytes.Equal(sum.Sum(nil), fragment.Sha256) {
			return false, nil
		}
	}
	more, err := io.CopyBuffer(io.Discard, io.LimitReader(r, 1), buf[:])
	return more == 0, err
}

// prefix keeps the start of what is written to it.
type prefix struct {
	data  []byte
	limit int64
}

func (p *prefix) Write(more []byte) (int, error) {
	p.data = append(p.data, more[:min(int64(len(more)), p.limit-int64(len(p.data)))]...)
	return len(more), nil
}
