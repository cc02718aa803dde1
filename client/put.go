package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sync/errgroup"

	"gridfield/client/internal/spill"
	"gridfield/client/record"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// PutOptions say how a file is stored. The zero value gives the cluster's defaults.
type PutOptions struct {
	Split Split
	// SourceName lends its extension to SplitByName, beside the destination's.
	SourceName string
	// At most Fragments of about equal size, or fragments of FragmentSize. A line is never cut.
	Fragments    int
	FragmentSize int64
	// Copies replicas, on the nodes named in On if there are any.
	Copies int
	On     []string
	Mode   fs.FileMode
	// Progress hears of bytes as they are sent, from several goroutines. Those to be sent again are taken back.
	Progress func(bytes int64)
}

// PutResult says what was stored.
type PutResult struct {
	Size      int64
	Fragments int
	// Uncut is why a file whose name suggests lines was kept whole, if it was.
	Uncut error
}

// Put stores all of source at a path, making missing parents. The file appears, or replaces
// the old one, in one step, once its bytes are synced on every node that holds a copy.
func (c *Client) Put(ctx context.Context, name string, source io.Reader, options PutOptions) (PutResult, error) {
	destination, err := c.Abs(name)
	if err != nil {
		return PutResult{}, err
	}
	p := &put{}
	if p.cutting, err = options.cutting(destination); err != nil {
		return PutResult{}, fmt.Errorf("%s: %w", names.Quote(destination), err)
	}
	l, err := c.newLease(ctx)
	if err != nil {
		return PutResult{}, err
	}
	defer l.close()
	p.writer, err = c.newWriter(ctx, &wire.PlaceRequest{
		Lease: l.id, Path: []byte(destination), Copies: uint32(options.Copies), On: convert(options.On, text),
	})
	if err != nil {
		return PutResult{}, err
	}
	if options.Progress != nil {
		p.progress = options.Progress
	}
	fragments, err := p.storeAll(ctx, source)
	if err != nil {
		return PutResult{}, fmt.Errorf("%s: %w", names.Quote(destination), err)
	}
	result := PutResult{Fragments: len(fragments), Uncut: p.uncut}
	for _, fragment := range fragments {
		result.Size += fragment.Size
	}
	_, err = p.commit(ctx, fragments, &wire.Publish{
		Path: []byte(destination), Mode: uint32(cmp.Or(options.Mode.Perm(), 0o644)), Fragments: uint32(len(fragments)),
	})
	return result, err
}

type put struct {
	*writer
	cutting
	uncut error
}

func (p *put) storeAll(ctx context.Context, source io.Reader) ([]*wire.Fragment, error) {
	if section := sectionOf(source); section != nil {
		return p.storeSection(ctx, section)
	}
	if p.count == 0 {
		return p.storeStream(ctx, source)
	}
	// Equal parts need the total, which a stream tells only at its end.
	spooled := spill.Buffer{MemoryLimit: 16 << 20}
	defer spooled.Reset()
	if _, err := io.Copy(&spooled, source); err != nil {
		return nil, err
	}
	return p.storeSection(ctx, spooled.Reader())
}

// sectionOf returns what is left of a regular file, or nil for anything else. Files under /proc and /sys, which are small, give no true size.
func sectionOf(source io.Reader) *io.SectionReader {
	file, ok := source.(*os.File)
	if !ok {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() <= int64(os.Getpagesize()) {
		return nil
	}
	offset, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return io.NewSectionReader(file, offset, max(0, info.Size()-offset))
}

// mayStayWhole reports whether err only says that the source is not lines, and nobody asked for cuts.
func (p *put) mayStayWhole(err error) bool {
	binary, ok := errors.AsType[*record.BinaryError](err)
	if ok && !p.asked {
		p.uncut = binary
	}
	return p.uncut != nil
}

func (p *put) storeSection(ctx context.Context, source *io.SectionReader) ([]*wire.Fragment, error) {
	if p.lines && source.Size() > 0 {
		if fragments, err := p.cutSection(ctx, source); !p.mayStayWhole(err) {
			return fragments, err
		}
	}
	fragment, err := p.storeRange(ctx, 0, source, 0, source.Size())
	return []*wire.Fragment{fragment}, err
}

var errShrank = errors.New("the source got shorter while it was read")

func (p *put) storeRange(ctx context.Context, index int, source io.ReaderAt, offset, size int64) (*wire.Fragment, error) {
	fragment, err := p.store(ctx, index, func() (io.Reader, error) { return io.NewSectionReader(source, offset, size), nil })
	if err == nil && fragment.Size != size {
		err = errShrank
	}
	return fragment, err
}

// cutSection finds the cuts in one pass, and sends each fragment as soon as its end is known.
func (p *put) cutSection(ctx context.Context, source *io.SectionReader) ([]*wire.Fragment, error) {
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(1 + parallelFragments)
	var stored []**wire.Fragment
	work.Go(func() error {
		cutter := record.NewCutter(io.NewSectionReader(source, 0, source.Size()))
		for index := 0; cutter.Offset() < source.Size(); index++ {
			start := cutter.Offset()
			more, err := p.next(cutter, index, source.Size())
			if err == nil && !more {
				err = errShrank
			}
			if err = cmp.Or(err, cutter.Skip(), ctx.Err()); err != nil {
				return err
			}
			fragment, size := new(*wire.Fragment), cutter.Offset()-start
			stored = append(stored, fragment)
			work.Go(func() (err error) {
				*fragment, err = p.storeRange(ctx, index, source, start, size)
				return err
			})
		}
		return nil
	})
	err := work.Wait()
	return convert(stored, func(f **wire.Fragment) *wire.Fragment { return *f }), err
}

func (p *put) next(cutter *record.Cutter, index int, total int64) (bool, error) {
	more, err := cutter.Next(p.goal(index, cutter.Offset(), total))
	if more && index == wire.MaxFragments {
		return false, errTooManyFragments
	}
	return more, err
}

func (p *put) storeStream(ctx context.Context, source io.Reader) ([]*wire.Fragment, error) {
	var fragments []*wire.Fragment
	current := &replay{}
	for cutter := record.NewCutter(source); p.lines; {
		more, err := p.next(cutter, len(fragments), 0)
		if err != nil || !more && fragments != nil {
			return fragments, err
		}
		current.restart(cutter)
		fragment, err := p.store(ctx, len(fragments), current.open)
		if p.mayStayWhole(err) {
			return p.rejoin(ctx, fragments, current, cutter.Rest())
		} else if err != nil {
			return nil, err
		}
		fragments = append(fragments, fragment)
	}
	current.restart(source)
	fragment, err := p.store(ctx, 0, current.open)
	return []*wire.Fragment{fragment}, err
}

// rejoin stores a stream whole, after part of it was cut as lines.
func (p *put) rejoin(ctx context.Context, stored []*wire.Fragment, current *replay, rest io.Reader) ([]*wire.Fragment, error) {
	current.source = rest
	tail, err := current.open()
	if err != nil {
		return nil, fmt.Errorf("%w; put it again with --split none", p.uncut)
	}
	head := produce(func(w io.Writer) error { return p.readBack(ctx, stored, w) })
	defer head.Close()
	p.lines = false
	return p.storeStream(ctx, io.MultiReader(head, tail))
}

// produce returns what write writes. Closing it makes write's next write fail.
func produce(write func(io.Writer) error) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(write(w)) }()
	return r
}
