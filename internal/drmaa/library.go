// Package drmaa is DRMAA 1.0 over the client library: all of libdrmaa.so but its C types.
package drmaa

import (
	"cmp"
	"os"
	"sync"

	"gridfield/client"
	"gridfield/internal/session"
)

// Library holds the one session that the standard allows a process. It is safe for concurrent use.
type Library struct {
	mu      sync.Mutex
	session *Session
}

// Init opens the session. A contact is the path of a profile, or empty for the one that the commands use.
func (l *Library) Init(contact string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != nil {
		return AlreadyActiveSession
	}
	connect, code := client.New, DefaultContactError
	if contact != "" {
		connect, code = func() (*client.Client, error) { return client.FromProfile(contact) }, InvalidContact
	}
	c, err := connect()
	if err != nil {
		return Errorf(code, "%v", err)
	}
	s := newSession(c, cmp.Or(contact, defaultContact()))
	if _, err := c.Status(s.ctx); err != nil {
		s.close()
		return refusal(AuthFailure, err)
	}
	l.session = s
	return nil
}

// Exit closes the session, and fails the calls that are waiting. Its jobs go on.
func (l *Library) Exit() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session == nil {
		return NoActiveSession
	}
	l.session.close()
	l.session = nil
	return nil
}

// Session returns the session that is open.
func (l *Library) Session() (*Session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session == nil {
		return nil, NoActiveSession
	}
	return l.session, nil
}

// Contact returns the session's, or without a session the default one.
func (l *Library) Contact() string {
	if s, err := l.Session(); err == nil {
		return s.contact
	}
	return defaultContact()
}

func defaultContact() string {
	profile, _ := session.DefaultProfilePath()
	return cmp.Or(os.Getenv(session.ProfileVariable), profile)
}
