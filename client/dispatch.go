package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// fewestInBatch fragments make it worth a node's while to sync its whole filesystem, and not each of them.
const fewestInBatch = 8

// dispatch sends the fragments of one file side by side, as they are cut. Small ones that go to the same nodes travel together.
type dispatch struct {
	*writer
	cuts  *cuts
	ctx   context.Context
	work  *errgroup.Group
	small gatherer[*piece]
	all   []*piece
}

// piece is a fragment on its way.
type piece struct {
	index   int
	records int64
	// data is all of a small one, with the header, until it is stored.
	data   []byte
	stored *wire.Fragment
}

// dispatch runs cut, and returns the fragments that it added once they are stored.
// If cut fails in a way that is to be salvaged, it returns those that came before, with the error.
func (w *writer) dispatch(ctx context.Context, c *cuts, salvage func(error) bool, cut func(*dispatch) error) ([]*wire.Fragment, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	d := &dispatch{writer: w, cuts: c}
	d.small.send = d.sendSmall
	d.work, d.ctx = errgroup.WithContext(ctx)
	d.work.SetLimit(parallelStores)
	cutErr := cut(d)
	if cutErr != nil && !salvage(cutErr) && d.ctx.Err() == nil {
		stop(cutErr)
	}
	flushErr := d.small.flush()
	if err := cmp.Or(d.work.Wait(), flushErr, context.Cause(ctx)); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return convert(d.all, func(p *piece) *wire.Fragment {
		c.describe(p.stored, p.index, p.records)
		return p.stored
	}), cutErr
}

// newPiece stands for the fragment that has just been cut.
func (d *dispatch) newPiece() *piece {
	p := &piece{index: len(d.all), records: d.cuts.Records()}
	d.all = append(d.all, p)
	return p
}

// addSmall takes a fragment's bytes, with the header.
func (d *dispatch) addSmall(data []byte) error {
	p := d.newPiece()
	p.data = data
	return d.small.add(p, int64(len(data)))
}

// addSection takes a fragment whose records can be read again.
func (d *dispatch) addSection(records *io.SectionReader) error {
	size := int64(len(d.cuts.head)) + records.Size()
	if size <= blocks.Size {
		data := make([]byte, size)
		if n, err := records.ReadAt(data[copy(data, d.cuts.head):], 0); int64(n) < records.Size() {
			return shortRead(err)
		}
		return d.addSmall(data)
	}
	p := d.newPiece()
	d.work.Go(func() (err error) {
		p.stored, err = d.store(d.ctx, p.index, func() (io.Reader, error) {
			return io.MultiReader(bytes.NewReader(d.cuts.head), io.NewSectionReader(records, 0, records.Size())), nil
		})
		if err == nil && p.stored.Size != size {
			return errShrank
		}
		return err
	})
	return d.ctx.Err()
}

func shortRead(err error) error {
	if errors.Is(err, io.EOF) {
		return errShrank
	}
	return err
}

// addStream reads a fragment's records to their end. A large one is stored meanwhile.
func (d *dispatch) addStream(records *replay) error {
	open := func() (io.Reader, error) {
		r, err := records.open()
		return io.MultiReader(bytes.NewReader(d.cuts.head), r), err
	}
	start, err := open()
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(start, blocks.Size+1))
	if err != nil {
		return err
	} else if len(data) <= blocks.Size {
		return d.addSmall(data)
	}
	stored, err := d.store(d.ctx, len(d.all), open)
	if err == nil {
		d.newPiece().stored = stored
	}
	return err
}

func (d *dispatch) sendSmall(pieces []*piece) error {
	var groups [][]*piece
	byChain := map[string]int{}
	for _, p := range pieces {
		chain, _, err := d.place(d.ctx, p.index)
		if err != nil {
			d.work.Go(func() error { return err })
			return err
		}
		key := fmt.Sprint(convert(chain, (*wire.Peer).GetId))
		if _, seen := byChain[key]; !seen {
			byChain[key], groups = len(groups), append(groups, nil)
		}
		groups[byChain[key]] = append(groups[byChain[key]], p)
	}
	for _, group := range groups {
		if len(group) >= fewestInBatch {
			d.work.Go(func() error { return d.storeTogether(group) })
			continue
		}
		for _, p := range group {
			d.work.Go(func() (err error) {
				p.stored, err = d.store(d.ctx, p.index, func() (io.Reader, error) { return bytes.NewReader(p.data), nil })
				p.data = nil
				return err
			})
		}
	}
	return d.ctx.Err()
}

func (d *dispatch) storeTogether(pieces []*piece) error {
	contents, size := make([][]byte, len(pieces)), int64(0)
	for i, p := range pieces {
		p.stored = describeSmall(p.data)
		p.stored.Bond = d.like.at(p.index).anchor
		contents[i], p.data, size = p.data, nil, size+p.stored.Size
	}
	err := d.storeBatch(d.ctx, pieces[0].index, convert(pieces, func(p *piece) *wire.Fragment { return p.stored }), sendAll(contents...))
	if err == nil {
		d.report(size)
	}
	return err
}
