package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"gridfield/internal/session"
)

const maxPreparedSlots = 64

// slots are tasks' private directories. Making one costs about as much as starting a process, so they are reused.
type slots struct {
	dir     string
	profile func() session.Profile
	mu      sync.Mutex
	made    int
	free    []*slot
}

type slot struct {
	pool              *slots
	dir, tmp, profile string
	profileSize       int
	// extended is set when the directory holds more than it did at first.
	extended bool
}

func newSlots(dir string, count int, profile func() session.Profile) (*slots, error) {
	pool := &slots{dir: dir, profile: profile}
	for range min(count, maxPreparedSlots) {
		s := pool.name()
		if err := s.create(); err != nil {
			return nil, err
		}
		pool.free = append(pool.free, s)
	}
	return pool, nil
}

func (p *slots) name() *slot {
	p.made++
	dir := filepath.Join(p.dir, strconv.Itoa(p.made))
	return &slot{pool: p, dir: dir, tmp: filepath.Join(dir, "tmp"), profile: filepath.Join(dir, "profile.json")}
}

func (s *slot) create() error {
	s.extended, s.profileSize = false, 0
	return errors.Join(os.Mkdir(s.dir, 0o700), os.Mkdir(s.tmp, 0o700), os.WriteFile(s.profile, nil, 0o600))
}

// take returns a directory with an empty tmp, and a profile that acts for user.
func (p *slots) take(user, token string) (*slot, error) {
	p.mu.Lock()
	reused := len(p.free) > 0
	var s *slot
	if reused {
		s, p.free = p.free[len(p.free)-1], p.free[:len(p.free)-1]
	} else {
		s = p.name()
	}
	p.mu.Unlock()
	if !reused {
		if err := s.create(); err != nil {
			return nil, err
		}
	}
	return s, s.writeProfile(user, token)
}

// writeProfile writes over the last one, with padding. Truncating would make ext4 write the file out at once.
func (s *slot) writeProfile(user, token string) error {
	profile := s.pool.profile()
	profile.User, profile.Token = user, token
	text, err := json.Marshal(profile)
	if err != nil {
		return err
	}
	text = append(text, bytes.Repeat([]byte{' '}, max(0, s.profileSize-len(text)))...)
	s.profileSize = len(text)
	// Plain descriptors spare each task os.File's attempts to poll them.
	fd, err := syscall.Open(s.profile, syscall.O_WRONLY|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	n, err := syscall.Write(fd, text)
	if err == nil && n < len(text) {
		err = io.ErrShortWrite
	}
	return errors.Join(err, syscall.Close(fd))
}

// extend returns the directory, for something to be added to it.
func (s *slot) extend() string {
	s.extended = true
	return s.dir
}

func (s *slot) mkdir(name string) (string, error) {
	dir := filepath.Join(s.extend(), name)
	return dir, os.Mkdir(dir, 0o700)
}

// untouched reports whether the task left the directory as it found it.
func (s *slot) untouched() bool {
	var profile, tmp syscall.Stat_t
	if s.extended || syscall.Lstat(s.profile, &profile) != nil || profile.Mode != syscall.S_IFREG|0o600 || int(profile.Size) != s.profileSize {
		return false
	}
	fd, err := syscall.Open(s.tmp, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	var entries [512]byte
	n, err := syscall.ReadDirent(fd, entries[:])
	if err != nil || syscall.Fstat(fd, &tmp) != nil || tmp.Mode&0o777 != 0o700 {
		return false
	}
	_, count, _ := syscall.ParseDirent(entries[:n], 1, nil)
	return count == 0
}

func (s *slot) release() {
	if !s.untouched() && (removeAll(s.dir) != nil || s.create() != nil) {
		return
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.free = append(s.pool.free, s)
}
