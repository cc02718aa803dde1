package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/address"
	"gridfield/internal/remote"
)

const (
	hostsAtOnce = 32
	// namedFailures is how many hosts' errors make up a message.
	namedFailures = 3
)

// outpost is a node on another host, while this process deals with it.
type outpost struct {
	target remote.Target
	order  remote.Order
	// optional is set for a host that the user did not name this time. The others go on if it fails.
	optional bool

	session *remote.Session
	// pid is that of its daemon, if this process started that.
	pid     int
	failure error
}

// outposts go through each stage together, so that none runs, and takes data, before all are known to be able to.
type outposts struct {
	all    []*outpost
	builds *remote.Builds
}

func (o *outposts) live() []*outpost {
	return slices.DeleteFunc(slices.Clone(o.all), func(p *outpost) bool { return p.failure != nil })
}

// each does a stage on the hosts that have not failed.
func (o *outposts) each(ctx context.Context, stage func(*outpost) error) error {
	var stages errgroup.Group
	var doomed atomic.Bool
	stages.SetLimit(hostsAtOnce)
	for _, p := range o.live() {
		stages.Go(func() error {
			if doomed.Load() || ctx.Err() != nil {
				return nil
			}
			if p.failure = stage(p); p.failure != nil && !p.optional {
				doomed.Store(true)
			}
			return nil
		})
	}
	if _ = stages.Wait(); ctx.Err() != nil {
		return ctx.Err()
	}
	return summary(o.failures(false))
}

func (o *outposts) failures(optional bool) (found []error) {
	for _, p := range o.all {
		if p.failure != nil && p.optional == optional {
			found = append(found, p.failure)
		}
	}
	return found
}

func summary(failures []error) error {
	if more := len(failures) - namedFailures; more > 0 {
		failures = append(failures[:namedFailures:namedFailures], fmt.Errorf("and %d more failed", more))
	}
	return errors.Join(failures...)
}

func (o *outposts) greet(ctx context.Context) error {
	return o.each(ctx, func(p *outpost) (err error) {
		if p.session != nil {
			return nil
		} else if p.session, err = remote.Open(ctx, p.target); err != nil {
			return err
		}
		return p.session.Fits(o.builds)
	})
}

// ownAddress returns the address at which the hosts that have been greeted reach this machine.
func (o *outposts) ownAddress() (string, error) {
	own, allHere := address.Own(), true
	for _, p := range o.live() {
		if slices.Contains(own, p.session.Caller) {
			return p.session.Caller.String(), nil
		}
		allHere = allHere && p.session.Caller.IsLoopback()
	}
	if allHere {
		return loopback, nil
	} else if only, err := address.Only(); err == nil {
		return only.String(), nil
	}
	return "", fmt.Errorf("this machine has the addresses %v; name the one that the hosts reach with --listen", own)
}

func (o *outposts) start(ctx context.Context, token string) error {
	err := o.each(ctx, func(p *outpost) error {
		if err := p.session.Install(ctx, o.builds); err != nil {
			return err
		}
		p.order.Token = token
		return p.session.Enrol(ctx, p.order)
	})
	if err != nil {
		return err
	}
	return o.each(ctx, func(p *outpost) (err error) {
		p.pid, err = p.session.Start(ctx)
		return err
	})
}

func (o *outposts) keep(ctx context.Context) error {
	return o.each(ctx, func(p *outpost) error { return p.session.Keep(ctx) })
}

// close ends the sessions, and returns the failures that have not been told yet.
func (o *outposts) close() error {
	failures := make([]error, len(o.all))
	var closing sync.WaitGroup
	for i, p := range o.all {
		if p.session != nil {
			closing.Go(func() {
				if err := p.session.Close(p.order.Drain); p.failure == nil {
					failures[i] = err
				}
			})
		}
	}
	closing.Wait()
	return summary(slices.DeleteFunc(failures, func(err error) bool { return err == nil }))
}

// deserted is closed when every session has ended.
func (o *outposts) deserted() <-chan struct{} {
	gone, live := make(chan struct{}), o.live()
	go func() {
		defer close(gone)
		for _, p := range live {
			<-p.session.Ended()
		}
	}()
	return gone
}
