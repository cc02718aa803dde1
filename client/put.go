package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"gridfield/client/internal/spill"
	"gridfield/client/record"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// parallelStores is how many fragments of one file are sent at once. It keeps the CPUs busy while some wait for their sync.
const parallelStores = 16

// PutResult says what was stored.
type PutResult struct {
	Size      int64
	Fragments int
	// Header is how many records start every fragment.
	Header int
	// Uncut is why a file whose name suggests records was kept whole, if it was.
	Uncut error
}

// Put stores all that r holds at a path, making missing parents. The file appears, or replaces
// the old one, in one step, once its bytes are synced on every node that holds a copy.
func (c *Client) Put(ctx context.Context, name string, r io.Reader, options PutOptions) (PutResult, error) {
	destination, err := c.Abs(name)
	if err = cmp.Or(err, options.Check()); err != nil {
		return PutResult{}, err
	}
	like, err := c.pattern(ctx, options.Like)
	if err != nil {
		return PutResult{}, err
	}
	s, err := options.openSource(r)
	if err != nil {
		return PutResult{}, fmt.Errorf("%s: %w", names.Quote(destination), err)
	}
	defer s.Close()
	p := options.newPut(destination, s, like)
	if s.empty && like == nil {
		return PutResult{Fragments: 1}, c.changeOne(ctx, publishOp(p.publish))
	}
	l := options.lease
	if l == nil {
		if l, err = c.newLease(ctx); err != nil {
			return PutResult{}, err
		}
		defer l.close()
	}
	if p.writer, err = c.newWriter(ctx, options.placeRequest(l, p.publish.Path)); err != nil {
		return PutResult{}, err
	}
	p.like, p.first, p.progress = like, options.First, options.Progress
	fragments, err := p.storeAll(ctx, s)
	if err != nil {
		return PutResult{}, fmt.Errorf("%s: %w", names.Quote(destination), err)
	}
	result := PutResult{Fragments: len(fragments), Header: int(p.publish.Records.GetHeader()), Uncut: p.uncut}
	for _, fragment := range fragments {
		result.Size += fragment.Size - fragment.Skip
	}
	_, err = p.commit(ctx, fragments, p.publication())
	return result, err
}

func publishOp(publish *wire.Publish) *wire.Op {
	return &wire.Op{Op: &wire.Op_Publish{Publish: publish}}
}

func (o PutOptions) placeRequest(l *lease, path []byte) *wire.PlaceRequest {
	return &wire.PlaceRequest{Lease: l.id, Path: path, Copies: uint32(o.Copies), On: convert(o.On, text)}
}

type put struct {
	*writer
	cutting cutting
	publish *wire.Publish
	uncut   error
	recipe  uint64
}

// publication returns what to publish, once the source has been read.
func (p *put) publication() *wire.Publish {
	if p.recipe != 0 {
		p.publish.Records = cmp.Or(p.publish.Records, &wire.Records{})
		p.publish.Records.Recipe = p.recipe
	}
	return p.publish
}

func (o PutOptions) newPut(destination string, s *source, like *pattern) *put {
	named := destination
	if s.unpacked {
		named, o.SourceName = innerName(named), innerName(o.SourceName)
	}
	p := &put{cutting: o.cutting(named, like), recipe: o.recipe(like), publish: &wire.Publish{
		Path: []byte(destination), Mode: uint32(cmp.Or(o.Mode.Perm(), 0o644)), Exclusive: o.Exclusive, ReplaceLink: o.replaceLink, Copies: uint32(o.Copies),
	}}
	if !o.Modified.IsZero() {
		p.publish.ModifiedNanos = new(o.Modified.UnixNano())
	}
	if s.compressed != "" && p.cutting.cuts() && !p.cutting.asked {
		p.cutting, p.uncut = cutting{}, fmt.Errorf("it is %s data; --decompress would store its content", s.compressed)
	}
	return p
}

func (p *put) storeAll(ctx context.Context, s *source) ([]*wire.Fragment, error) {
	if s.section != nil {
		return p.storeSection(ctx, s.section)
	}
	limited := p.withinQuota(s)
	if p.cutting.count <= 1 {
		p.cutting.count, p.cutting.size = 0, max(p.cutting.size, int64(p.cutting.count)*wire.MaxFragmentSize)
		return p.storeStream(ctx, limited)
	}
	// Equal parts need the total, which a stream tells only at its end.
	spooled := spill.Buffer{MemoryLimit: 16 << 20}
	defer spooled.Reset()
	if _, err := io.Copy(&spooled, limited); err != nil {
		return nil, err
	}
	return p.storeSection(ctx, spooled.Reader())
}

// staysWhole reports whether err only says that the source is not to be cut after all.
func (p *put) staysWhole(err error) bool {
	if p.uncut = p.cutting.misfit(err); p.uncut != nil {
		p.cutting, p.publish.Records = cutting{}, nil
	}
	return p.uncut != nil
}

func (p *put) storeSection(ctx context.Context, s *io.SectionReader) ([]*wire.Fragment, error) {
	if s.Size() > p.room() {
		return nil, p.overQuota()
	}
	if p.cutting.cuts() {
		if fragments, err := p.cutSection(ctx, s); !p.staysWhole(err) {
			return fragments, err
		}
	}
	fragments, err := p.storeWhole(ctx, func() (io.Reader, error) { return io.NewSectionReader(s, 0, s.Size()), nil })
	if err == nil && fragments[0].Size != s.Size() {
		err = errShrank
	}
	return fragments, err
}

var errShrank = errors.New("the source got shorter while it was read")

func (p *put) storeWhole(ctx context.Context, open opener) ([]*wire.Fragment, error) {
	fragment, err := p.storeLines(ctx, 0, open)
	return []*wire.Fragment{fragment}, err
}

// storeLines takes lines for the records of a file that has no format.
func (w *writer) storeLines(ctx context.Context, index int, open opener) (*wire.Fragment, error) {
	var lines *record.Counter
	fragment, err := w.store(ctx, index, func() (io.Reader, error) {
		r, err := open()
		lines = &record.Counter{}
		return io.TeeReader(r, lines), err
	})
	if err != nil {
		return nil, err
	}
	fragment.Records = lines.Records()
	return fragment, nil
}

// describe completes a fragment that holds the header and then its records.
func (c *cuts) describe(fragment *wire.Fragment, index int, records int64) {
	if fragment.Records = records; index > 0 {
		fragment.Skip = int64(len(c.head))
	}
}

// cutSection finds the cuts in one pass, and sends each fragment as soon as its end is known.
func (p *put) cutSection(ctx context.Context, s *io.SectionReader) ([]*wire.Fragment, error) {
	c, err := p.cutting.begin(io.NewSectionReader(s, 0, s.Size()), s.Size())
	if p.publish.Records = c.records; err != nil {
		return nil, err
	}
	return p.dispatch(ctx, c, func(error) bool { return false }, func(d *dispatch) error {
		for {
			start := c.Offset()
			if more, err := c.next(); err == nil && !more && start < s.Size() {
				return errShrank
			} else if err = cmp.Or(err, c.Skip()); err != nil || !more {
				return err
			}
			if err := d.addSection(io.NewSectionReader(s, start, c.Offset()-start)); err != nil {
				return err
			}
		}
	})
}

func (p *put) storeStream(ctx context.Context, stream io.Reader) ([]*wire.Fragment, error) {
	current := &replay{source: stream}
	if !p.cutting.cuts() {
		return p.storeWhole(ctx, current.open)
	}
	var fragments []*wire.Fragment
	c, err := p.cutting.begin(stream, 0)
	p.publish.Records = c.records
	if err == nil {
		fragments, err = p.dispatch(ctx, c, func(err error) bool { return p.cutting.misfit(err) != nil }, func(d *dispatch) error {
			for {
				current.restart(c)
				if more, err := c.next(); err != nil || !more {
					return err
				} else if err := d.addStream(current); err != nil {
					return err
				}
			}
		})
	}
	if p.staysWhole(err) {
		return p.rejoin(ctx, c, fragments, current)
	}
	return fragments, err
}

// rejoin stores a stream whole, after part of it was cut into records.
func (p *put) rejoin(ctx context.Context, c *cuts, stored []*wire.Fragment, current *replay) ([]*wire.Fragment, error) {
	current.source = c.Rest()
	tail, err := current.open()
	if err != nil {
		return nil, fmt.Errorf("%w; put it again with --split none", p.uncut)
	}
	before := produce(func(w io.Writer) error {
		if stored == nil {
			_, err := w.Write(c.head)
			return err
		}
		return p.readBack(ctx, stored, w)
	})
	defer before.Close()
	return p.storeStream(ctx, io.MultiReader(before, tail))
}

// produce returns what write writes. Closing it makes write's next write fail.
func produce(write func(io.Writer) error) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(write(w)) }()
	return r
}
