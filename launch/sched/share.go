package sched

import (
	"math"
	"time"
)

const (
	halfLife = 24 * time.Hour
	// meanLife turns slot time into slots: a slot that has always been in use counts as one.
	meanLife = float64(halfLife) / math.Ln2
	// shareStep is how stale past use may be in a plan. It changes too slowly to be worth working out for each.
	shareStep = time.Second
)

// user is one user's use of the cluster.
type user struct {
	// Of its slots, lent are held by tasks that wait for jobs.
	slots, lent int
	// past is the average of slots up to asOf, in which each moment counts half as much as one a halfLife later.
	past float64
	asOf time.Time
	// arrival breaks ties.
	arrival int
	// lastTicket is when one of the user's jobs last became overdue.
	lastTicket time.Time
}

func (s *Scheduler) user(name string) *user {
	u := s.users.get(name)
	if u.arrival == 0 {
		u.arrival = len(s.users)
	}
	return u
}

// share orders users: the lowest goes first.
func (u *user) share() float64 { return float64(u.slots) + u.past }

// faded returns the part of a use that is forgotten at an age.
func faded(age time.Duration) float64 { return -math.Expm1(-float64(age) / meanLife) }

func (u *user) advance(now time.Time) {
	if age := now.Sub(u.asOf); age > 0 {
		u.past, u.asOf = u.past+(float64(u.slots)-u.past)*faded(age), now
	}
}

func (s *Scheduler) updateShares(now time.Time) {
	if now.Sub(s.sharesAsOf) < shareStep {
		return
	}
	s.sharesAsOf = now
	for _, u := range s.users {
		u.advance(now)
	}
}

// change adds slots as of a time, which is long ago for a task that a new leader finds running.
func (u *user) change(slots int, at time.Time) {
	u.advance(at)
	u.slots += slots
	u.past += float64(slots) * faded(u.asOf.Sub(at))
}

// Charge adds to a user's past use, as of a time. It is for tasks that have ended: Occupy counts a running one from its Start.
func (s *Scheduler) Charge(user string, slotTime time.Duration, at time.Time) {
	u := s.user(user)
	u.advance(at)
	u.past += float64(slotTime) / meanLife * (1 - faded(u.asOf.Sub(at)))
}
