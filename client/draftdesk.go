package client

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gridfield/internal/wire"
)

const (
	// unpinPause lets the pins of closed drafts gather, so that a close needs no call.
	unpinPause = 500 * time.Millisecond
	// placementLife is how long small files go to the nodes that were up when the first was placed.
	placementLife = 5 * time.Second
)

// desk is a lease that many drafts share, for their pins and their small writes.
type desk struct {
	*lease
	client *Client
	turn   atomic.Int64

	// These belong to desks.mu. Pins are numbered from 0 up to issued, and held of them are not yet given back.
	issued, held uint32
	spent        []uint32

	mu      sync.Mutex
	writers map[string]*writer
}

// desks hands out pins. A lease is left when its numbers run out, and ended when it has no pin left.
type desks struct {
	// opening is held while a lease is opened, which mu must not be.
	opening sync.Mutex
	mu      sync.Mutex
	current *desk
}

// deskPin is a number under which a version may be pinned.
type deskPin struct {
	*desk
	number uint32
}

func (ds *desks) issue() (pin deskPin, ok bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := ds.current
	if d == nil || d.issued == wire.MaxNumberedPins {
		return pin, false
	}
	d.issued++
	d.held++
	return deskPin{d, d.issued - 1}, true
}

// newPin returns a pin that the caller must give back.
func (c *Client) newPin(ctx context.Context) (deskPin, error) {
	ds := &c.desks
	ds.opening.Lock()
	defer ds.opening.Unlock()
	if pin, ok := ds.issue(); ok {
		return pin, nil
	}
	l, err := c.newLease(ctx)
	if err != nil {
		return deskPin{}, err
	}
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.current = &desk{lease: l, client: c, issued: 1, held: 1, writers: map[string]*writer{}}
	return deskPin{desk: ds.current}, nil
}

// withPin passes use a new pin, and another if the lease turns out to have lapsed. use keeps the pin if it succeeds.
func (c *Client) withPin(ctx context.Context, use func(deskPin) error) error {
	for again := true; ; again = false {
		pin, err := c.newPin(ctx)
		if err != nil {
			return err
		} else if err = use(pin); err == nil {
			return nil
		}
		if pin.giveBack(); !wire.IsKind(err, wire.Fault_LAPSED) {
			return err
		} else if c.desks.leave(pin.desk); !again {
			return err
		}
	}
}

func (ds *desks) leave(d *desk) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.current == d {
		ds.current = nil
	}
}

func (ds *desks) close() {
	ds.mu.Lock()
	d := ds.current
	ds.current = nil
	if ds.mu.Unlock(); d != nil {
		d.close()
	}
}

func (p deskPin) giveBack() {
	if p.desk == nil {
		return
	}
	ds := &p.client.desks
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if p.spent = append(p.spent, p.number); len(p.spent) == 1 {
		time.AfterFunc(unpinPause, p.sweep)
	}
}

// sweep drops the pins that have been given back, or the whole lease if it has no others.
func (d *desk) sweep() {
	ds := &d.client.desks
	ds.mu.Lock()
	spent := d.spent
	d.spent, d.held = nil, d.held-uint32(len(spent))
	idle := d.held == 0
	if idle && ds.current == d {
		ds.current = nil
	}
	if ds.mu.Unlock(); idle {
		d.close()
		return
	}
	for pins := range slices.Chunk(spent, wire.MaxBatch) {
		// Any that are left go with the lease.
		_ = d.client.changeOne(context.Background(), &wire.Op{Op: &wire.Op_Unpin{Unpin: &wire.Unpin{Lease: d.id, Pins: pins}}})
	}
}

// writer returns one for small fragments with that rule.
func (d *desk) writer(ctx context.Context, rule *wire.Rule) (*writer, error) {
	key := rule.String()
	d.mu.Lock()
	defer d.mu.Unlock()
	if w := d.writers[key]; w != nil && w.placedSince(time.Now().Add(-placementLife)) {
		return w, nil
	}
	w, err := d.client.newWriter(ctx, &wire.PlaceRequest{Lease: d.id, Rule: rule})
	if err == nil {
		d.writers[key] = w
	}
	return w, err
}

func (d *desk) forget(w *writer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.writers, w.request.Rule.String())
}

func (w *writer) placedSince(when time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.placed.After(when)
}
