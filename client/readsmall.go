package client

import (
	"bufio"
	"cmp"
	"context"
	"io"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// span is small fragments that follow each other in a file, and are fetched with one request to each node.
type span struct {
	page      *wire.Page
	first     int
	fragments []*wire.Fragment
	// size is that of their part of the file.
	size int64
}

// spanAt returns the small fragments from index on that lie wholly within the next size bytes. It has none unless there are several.
func (f *File) spanAt(ctx context.Context, index int, size int64) (span, error) {
	page, _, err := f.locate(ctx, index, unexpired())
	if err != nil || f.From != "" {
		return span{}, err
	}
	s, held := span{page: page, first: index}, int64(0)
	for _, fragment := range page.Fragments[index%wire.PageSize:] {
		own := fragment.Size - fragment.Skip
		if held += fragment.Size; fragment.Size > wire.MaxSmall || held > batchBytes || s.size+own > size {
			break
		}
		s.fragments, s.size = append(s.fragments, fragment), s.size+own
	}
	if len(s.fragments) < 2 {
		return span{}, nil
	}
	return s, nil
}

// copySpan writes a span's part of the file. A fragment that did not come is asked for alone, which finds another replica or the reason.
func (f *File) copySpan(ctx context.Context, w io.Writer, s span) (err error) {
	fetched := f.client.fragments.FetchBatch(ctx, s.page, s.fragments)
	out := bufio.NewWriterSize(w, int(min(s.size, blocks.Size)))
	for i := 0; i < len(fetched) && err == nil; i++ {
		if fragment := s.fragments[i]; fetched[i] != nil {
			_, err = out.Write(fetched[i][fragment.Skip:])
		} else if fragment.Size > fragment.Skip {
			err = f.copyPart(ctx, out, s.first+i, 0, fragment.Size)
		}
	}
	return cmp.Or(err, out.Flush())
}
