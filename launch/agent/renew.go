package agent

import (
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"maps"
	"os"
	"slices"

	"gridfield/internal/session"
)

// RenewProfiles gives the running tasks what TaskProfile returns now.
func (a *Agent) RenewProfiles() {
	for _, s := range a.tenants.allSlots() {
		if err := s.renewProfile(); err != nil {
			slog.Warn("cannot renew a task's profile", "error", err)
		}
	}
}

func (t *tenants) allSlots() (all []*slot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, tenant := range append(slices.Collect(maps.Values(t.others)), t.own) {
		tenant.slots.mu.Lock()
		all = append(all, tenant.slots.all...)
		tenant.slots.mu.Unlock()
	}
	return all
}

// renewProfile replaces the file in one step, since the task may be reading it.
func (s *slot) renewProfile() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token == "" {
		return nil
	}
	text, err := json.Marshal(s.taskProfile())
	if err != nil {
		return err
	}
	s.profileSize = len(text)
	next := s.profile + "." + rand.Text()
	if err := writeNew(s.account, next, text, 0o600); err != nil {
		return err
	}
	return s.account.Do(func() error { return os.Rename(next, s.profile) })
}

func (s *slot) taskProfile() session.Profile {
	profile := s.pool.profile()
	profile.User, profile.Token = s.user, s.token
	return profile
}

// lend has the slot's profile act for a user.
func (s *slot) lend(user, token string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.user, s.token = user, token
	return s.account.Do(func() error { return s.writeProfile(s.taskProfile()) })
}

// reclaim ends that, and with it the renewals.
func (s *slot) reclaim() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.user, s.token = "", ""
}
