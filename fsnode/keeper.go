package fsnode

import (
	"context"
	"encoding/hex"
	"log/slog"
	"os"
	"sync"
	"time"

	"gridfield/fsnode/store"
	"gridfield/internal/mailbox"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

const (
	// askAgain paces questions about replicas whose writer is still at work.
	askAgain     = time.Second
	healAgain    = 30 * time.Second
	stocktaking  = time.Hour
	maxInventory = 4096
	maxHeals     = 2
)

// Keeper asks the leader about replicas, and acts on the answers. It deletes nothing on its own.
type Keeper struct {
	store    *store.Store
	peers    *transfer.Client
	news     mailbox.Bell
	verdicts *mailbox.Box[*wire.Verdict]
	heals    chan struct{}

	mu sync.Mutex
	// The next inventory.
	held, healed map[string]bool
	damaged      map[string]*wire.Fragment
	due          bool
	reminder     *time.Timer
	// asked is the one inventory that awaits its answer.
	asked   *wire.Inventory
	healing map[string]bool
}

// NewKeeper returns the keeper of a store. It rings news when Inventory has something to say.
func NewKeeper(s *store.Store, peers *transfer.Client, news mailbox.Bell) *Keeper {
	k := &Keeper{
		store: s, peers: peers, news: news, verdicts: mailbox.New[*wire.Verdict](), heals: make(chan struct{}, maxHeals),
		held: map[string]bool{}, healed: map[string]bool{}, damaged: map[string]*wire.Fragment{}, healing: map[string]bool{},
	}
	s.Stored = func(id []byte) {
		k.askLater(id)
		news.Ring()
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

// Restock asks about every replica. A new session needs that, since verdicts may have been lost with the last.
func (k *Keeper) Restock() {
	ids, err := k.store.List()
	if err != nil {
		slog.Error("cannot list the replicas", "error", err)
	}
	k.askNow(func() {
		for _, id := range ids {
			k.held[string(id)] = true
		}
		for _, id := range k.asked.GetHealed() {
			k.healed[string(id)] = true
		}
		for _, fragment := range k.asked.GetDamaged() {
			k.damaged[string(fragment.Id)] = fragment
		}
		k.asked = nil
	})
}

// Inventory returns the next question for the leader, or nil.
func (k *Keeper) Inventory() *wire.Inventory {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.due || k.asked != nil {
		return nil
	}
	inventory := &wire.Inventory{}
	for id := range drain(k.held) {
		inventory.Held = append(inventory.Held, []byte(id))
	}
	for id := range drain(k.healed) {
		inventory.Healed = append(inventory.Healed, []byte(id))
	}
	for _, fragment := range drain(k.damaged) {
		inventory.Damaged = append(inventory.Damaged, fragment)
	}
	k.due = len(k.held)+len(k.healed)+len(k.damaged) > 0
	if len(inventory.Held)+len(inventory.Healed)+len(inventory.Damaged) > 0 {
		k.asked = inventory
	}
	return k.asked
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

// Obey takes a verdict. It does not block.
func (k *Keeper) Obey(verdict *wire.Verdict) { k.verdicts.Put(verdict) }

// Run acts on verdicts until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	periodic := time.NewTicker(stocktaking)
	defer periodic.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-periodic.C:
			k.Restock()
		case <-k.verdicts.Bell:
		}
		for _, verdict := range k.verdicts.Take() {
			k.act(ctx, verdict)
		}
		k.news.Ring()
	}
}

func (k *Keeper) act(ctx context.Context, verdict *wire.Verdict) {
	for _, id := range verdict.Delete {
		if err := k.store.Remove(id); err != nil {
			slog.Error("cannot delete a replica", "error", err)
		}
	}
	k.askLater(verdict.Undecided...)
	k.mu.Lock()
	defer k.mu.Unlock()
	if verdict.Answer {
		k.asked = nil
	}
	for _, page := range verdict.Heal {
		if id := string(page.Fragments[0].Id); !k.healing[id] {
			k.healing[id] = true
			go k.heal(ctx, page)
		}
	}
}

func (k *Keeper) heal(ctx context.Context, page *wire.Page) {
	fragment := page.Fragments[0]
	k.heals <- struct{}{}
	err := k.replace(ctx, page, fragment)
	<-k.heals
	next, pause := k.healed, time.Duration(0)
	if err != nil {
		next, pause = k.held, healAgain
	}
	slog.Warn("tried to replace a damaged replica", "fragment", hex.EncodeToString(fragment.Id), "error", err)
	time.AfterFunc(pause, func() {
		k.askNow(func() {
			delete(k.healing, string(fragment.Id))
			next[string(fragment.Id)] = true
		})
	})
}

func (k *Keeper) replace(ctx context.Context, page *wire.Page, fragment *wire.Fragment) error {
	// An operator may have put a good copy back.
	if file, err := os.Open(k.store.Path(fragment.Id)); err == nil {
		defer file.Close()
		if store.Check(file, fragment) == nil {
			return nil
		}
	}
	w, err := k.store.Create(fragment.Id)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := k.peers.Read(ctx, page, fragment, w.Add); err != nil {
		return err
	}
	return w.Replace(fragment)
}
