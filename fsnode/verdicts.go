package fsnode

import (
	"log/slog"

	"gridfield/internal/wire"
)

func (k *Keeper) act(verdict *wire.Verdict) {
	for _, id := range verdict.Delete {
		k.discard(id)
	}
	k.askLater(verdict.Undecided...)
	if verdict.Mark == nil {
		return
	}
	k.mu.Lock()
	asked := k.asked
	k.mu.Unlock()
	if asked.GetStock() != nil && !k.meet(verdict) {
		// With the question left open, nothing more is asked or deleted in this session.
		return
	}
	if len(k.inherited) > 0 && k.introduced {
		k.passOn(asked.GetHeld(), verdict.Undecided)
	}
	if len(k.inherited) == 0 {
		if err := k.store.SetMark(verdict.Mark); err != nil {
			slog.Error("cannot note the metadata's history", "error", err)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.asked = nil
}

// meet takes the answer to the stock, and reports whether it is safe to go on.
func (k *Keeper) meet(verdict *wire.Verdict) bool {
	if verdict.Stranger {
		slog.Warn("the metadata is not the one that these replicas were stored under; those that it does not know are set aside", "in", k.store.Aside())
		if err := k.store.Reconsider(); err != nil {
			slog.Error("cannot bring back what was set aside", "error", err)
			return false
		}
		k.inherited = map[string]bool{}
	}
	if verdict.Differs {
		ids, err := k.store.List()
		if err != nil {
			slog.Error("cannot list the replicas", "error", err)
			return false
		}
		k.askNow(func() {
			for _, id := range ids {
				if k.held[string(id)] = true; verdict.Stranger {
					k.inherited[string(id)] = true
				}
			}
		})
	}
	k.introduced = true
	return true
}

// passOn forgets that replicas were inherited, once they have been judged.
func (k *Keeper) passOn(judged, undecided [][]byte) {
	waiting := map[string]bool{}
	for _, id := range undecided {
		waiting[string(id)] = true
	}
	for _, id := range judged {
		if !waiting[string(id)] {
			delete(k.inherited, string(id))
		}
	}
	if len(k.inherited) == 0 {
		k.aside.Store(k.store.AsideBytes())
	}
}

func (k *Keeper) discard(id []byte) {
	var err error
	switch {
	case !k.introduced:
		k.askLater(id)
	case k.inherited[string(id)]:
		if err = k.store.SetAside(id); err != nil {
			// It stays inherited, and the store stays a stranger, until the next session tries again.
			k.introduced = false
		}
	default:
		// The leader would take a question about it for a copy that has turned up.
		k.mu.Lock()
		delete(k.held, string(id))
		k.mu.Unlock()
		err = k.store.Remove(id)
	}
	if err != nil {
		slog.Error("cannot discard a replica", "error", err)
	}
}
