package fsnode

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"gridfield/fsnode/store"
	"gridfield/internal/blocks"
	"gridfield/internal/mailbox"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// parallelErrands is how many may move bytes at once, so that some do while others wait for their syncs.
const parallelErrands = 4

// errands checks and copies replicas for the leader.
type errands struct {
	store   *store.Store
	peers   *transfer.Client
	news    mailbox.Bell
	results *mailbox.Box[*wire.ErrandResult]
	turns   *semaphore.Weighted
	limiter *rate.Limiter
	// session ends the errands whose results nobody awaits any more.
	session context.Context
	end     func()
}

func newErrands(s *store.Store, peers *transfer.Client, news mailbox.Bell) *errands {
	return &errands{
		store: s, peers: peers, news: news, results: mailbox.New[*wire.ErrandResult](),
		turns: semaphore.NewWeighted(parallelErrands), limiter: rate.NewLimiter(rate.Inf, blocks.Size), end: func() {},
	}
}

func (e *errands) begin(ctx context.Context) {
	e.end()
	e.session, e.end = context.WithCancel(ctx)
}

func (e *errands) start(order *wire.Errand) {
	r := &errand{errands: e, Errand: order, ctx: e.session, faults: map[uint32]*wire.Fault{}}
	if limit := order.BytesPerSecond; limit > 0 {
		// A pause that is shorter than a sleep can be is made up for afterwards.
		e.limiter.SetBurst(max(blocks.Size, int(limit/20)))
		e.limiter.SetLimit(rate.Limit(limit))
	}
	go func() {
		if order.Deep {
			if e.turns.Acquire(r.ctx, 1) != nil {
				return
			}
			defer e.turns.Release(1)
		}
		if r.run(); r.ctx.Err() == nil {
			e.results.Put(&wire.ErrandResult{Id: order.Id, Faults: r.faults})
			e.news.Ring()
		}
	}()
}

type errand struct {
	*errands
	*wire.Errand
	ctx    context.Context
	faults map[uint32]*wire.Fault
}

// pace is a blocks.Sink that takes its time.
func (e *errand) pace(block []byte, _ uint32) error {
	if e.BytesPerSecond == 0 {
		return e.ctx.Err()
	}
	return e.limiter.WaitN(e.ctx, len(block))
}

func (e *errand) run() {
	fragments := e.Page.GetFragments()
	var copied map[*wire.Fragment]bool
	if e.Page.GetGrant() != nil {
		copied = e.copySmall(slices.DeleteFunc(slices.Clone(fragments), func(f *wire.Fragment) bool {
			_, err := os.Lstat(e.store.Path(f.Id))
			return f.Size > wire.MaxSmall || !errors.Is(err, fs.ErrNotExist)
		}))
	}
	for i, f := range fragments {
		var err error
		switch {
		case copied[f] || e.ctx.Err() != nil:
		case !e.Deep:
			err = e.store.Inspect(f, nil)
		case e.Page.Grant == nil:
			err = e.store.Inspect(f, e.pace)
		default:
			err = e.replace(f)
		}
		if err != nil {
			e.faults[uint32(i)] = wire.Blame(e.peers.Self, err)
		}
	}
}

// copySmall stores absent fragments with one sync. Whatever it cannot is left for replace, which says why.
func (e *errand) copySmall(fragments []*wire.Fragment) map[*wire.Fragment]bool {
	if len(fragments) < 2 {
		return nil
	}
	var fetched []*wire.Fragment
	var contents [][]byte
	e.peers.ReadBatch(e.ctx, e.Page, fragments, func(i int, data []byte) {
		fetched, contents = append(fetched, fragments[i]), append(contents, bytes.Clone(data))
	})
	batch, err := e.store.CreateBatch(fetched)
	if err != nil {
		return nil
	}
	defer batch.Close()
	copied := map[*wire.Fragment]bool{}
	for i, content := range contents {
		var sums blocks.Sums
		err := blocks.Each(bytes.NewReader(content), blocks.Tee(e.pace, func(block []byte, crc uint32) error {
			sums.Add(crc)
			return batch.Add(block, crc)
		}))
		if err != nil {
			return nil
		}
		copied[fetched[i]] = sums.Describes(fetched[i].Size, fetched[i].Checksum)
	}
	if batch.Commit() != nil {
		return nil
	}
	return copied
}

func (e *errand) replace(f *wire.Fragment) error {
	// The replica may be whole after all, or an operator may have put a good copy back.
	if e.store.Inspect(f, e.pace) == nil {
		return e.store.Secure(f.Id)
	}
	if err := e.store.Fits(f.Size); err != nil {
		return err
	}
	w, err := e.store.Create(f.Id)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := e.peers.Read(e.ctx, e.Page, f, blocks.Tee(e.pace, w.Add)); err != nil {
		return err
	}
	return w.Replace(f)
}
