package fsnode

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"gridfield/fsnode/store"
	"gridfield/internal/mailbox"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

const (
	// askAgain paces questions about replicas whose writer is still at work.
	askAgain     = time.Second
	stocktaking  = time.Hour
	patrolPeriod = 5 * time.Second
	maxInventory = 4096
	// usagePause keeps a run of small writes from each sending the leader a report.
	usagePause = 20 * time.Millisecond
)

// Keeper asks the leader about replicas, and does as it says, in the order that it says it. It deletes nothing on its own.
type Keeper struct {
	store   *store.Store
	news    mailbox.Bell
	errands *errands
	aside   atomic.Int64
	// untold is set while the news of a stored replica waits.
	untold atomic.Bool
	// loss rings when a disk has gone out of service.
	loss mailbox.Bell
	// inbox has the leader's orders, and a nil for the start of each session.
	inbox *mailbox.Box[*wire.Orders]

	// These belong to Run. The leader is not trusted to delete until it has said whether it is a stranger.
	// inherited are the replicas from before a stranger came, until it has judged them.
	introduced bool
	inherited  map[string]bool

	mu sync.Mutex
	// The next inventory.
	opening  *wire.Inventory
	held     map[string]bool
	damaged  map[string]*wire.Fragment
	due      bool
	reminder *time.Timer
	// asked is the one inventory that awaits its answer.
	asked *wire.Inventory
	// beginning counts the sessions that Run has yet to hear of.
	beginning int
}

// NewKeeper returns the keeper of a store. It rings news when Report has something to say.
func NewKeeper(s *store.Store, peers *transfer.Client, news mailbox.Bell) *Keeper {
	k := &Keeper{
		store: s, news: news, errands: newErrands(s, peers, news), inbox: mailbox.New[*wire.Orders](),
		held: map[string]bool{}, damaged: map[string]*wire.Fragment{}, loss: mailbox.NewBell(),
	}
	s.Lost = k.loss.Ring
	s.Stored = func(id []byte) {
		k.askLater(id)
		if k.untold.CompareAndSwap(false, true) {
			time.AfterFunc(usagePause, func() {
				k.untold.Store(false)
				news.Ring()
			})
		}
	}
	s.Damaged = func(f *wire.Fragment) {
		k.askNow(func() { k.damaged[string(f.Id)] = &wire.Fragment{Id: f.Id, Size: f.Size, Checksum: f.Checksum} })
	}
	return k
}

func (k *Keeper) askNow(note func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	note()
	k.due = true
	k.news.Ring()
}

func (k *Keeper) askLater(ids ...[]byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, id := range ids {
		k.held[string(id)] = true
	}
	if k.reminder == nil && len(ids) > 0 {
		k.reminder = time.AfterFunc(askAgain, func() { k.askNow(func() { k.reminder = nil }) })
	}
}

// Begin comes before the first orders of a session, and after the last of the one before.
func (k *Keeper) Begin() {
	k.askNow(func() { k.beginning++ })
	k.inbox.Put(nil)
}

// AsideBytes returns the size of what has been set aside, as it was up to an hour ago.
func (k *Keeper) AsideBytes() int64 { return k.aside.Load() }

// Obey takes orders. It does not block.
func (k *Keeper) Obey(orders *wire.Orders) {
	if orders.GetVerdict() != nil || orders.GetErrand() != nil {
		k.inbox.Put(orders)
	}
}

// Report adds the results of errands, and the next question for the leader.
func (k *Keeper) Report(report *wire.Report) {
	report.Errands = k.errands.results.Take()
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.due || k.asked != nil || k.beginning > 0 {
		return
	}
	if k.opening != nil {
		report.Inventory, k.asked, k.opening = k.opening, k.opening, nil
		return
	}
	inventory := &wire.Inventory{}
	for id := range drain(k.held) {
		inventory.Held = append(inventory.Held, []byte(id))
	}
	for _, fragment := range drain(k.damaged) {
		inventory.Damaged = append(inventory.Damaged, fragment)
	}
	if k.due = len(k.held)+len(k.damaged) > 0; len(inventory.Held)+len(inventory.Damaged) > 0 {
		report.Inventory, k.asked = inventory, inventory
	}
}

// drain moves up to maxInventory entries out of m.
func drain[V any](m map[string]V) map[string]V {
	taken := map[string]V{}
	for id, value := range m {
		if len(taken) == maxInventory {
			break
		}
		taken[id] = value
		delete(m, id)
	}
	return taken
}

// Run acts on orders until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	periodic := time.NewTicker(stocktaking)
	defer periodic.Stop()
	patrol := time.NewTicker(patrolPeriod)
	defer patrol.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-periodic.C:
			k.takeStock()
		case <-k.loss:
			k.takeStock()
		case <-patrol.C:
			k.store.Patrol()
			continue
		case <-k.inbox.Bell:
		}
		for _, orders := range k.inbox.Take() {
			switch {
			case orders == nil:
				k.begin(ctx)
			case orders.Errand != nil:
				k.errands.start(orders.Errand)
			default:
				k.act(orders.Verdict)
			}
		}
		k.news.Ring()
	}
}

func (k *Keeper) takeStock() {
	opening := &wire.Inventory{Stock: &wire.Stock{}, Marks: k.store.Marks()}
	// A failure makes the stock differ, and is met again then.
	ids, _ := k.store.List()
	k.aside.Store(k.store.AsideBytes())
	for _, id := range ids {
		opening.Stock.Add(id)
	}
	k.askNow(func() { k.opening = opening })
}

// begin asks afresh, since verdicts may have been lost with the last session.
func (k *Keeper) begin(ctx context.Context) {
	k.introduced, k.inherited = false, nil
	k.errands.begin(ctx)
	k.takeStock()
	k.askNow(func() {
		for _, id := range k.asked.GetHeld() {
			k.held[string(id)] = true
		}
		for _, fragment := range k.asked.GetDamaged() {
			k.damaged[string(fragment.Id)] = fragment
		}
		k.asked = nil
		k.beginning--
	})
}
