package agent

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"gridfield/internal/session"
	"gridfield/launch/proc"
)

const maxPreparedSlots = 64

// slots are tasks' private directories. Making one costs about as much as starting a process, so they are reused.
type slots struct {
	// dir is where tasks find them. If that is a mount, source is the same directory in the node's.
	dir, source string
	profile     func() session.Profile
	mu          sync.Mutex
	made        int
	free, all   []*slot
}

type slot struct {
	pool                    *slots
	dir, tmp, work, profile string
	// account owns the directory and all in it, but not its name.
	account     *proc.Account
	profileSize int
	// extended is set when the directory holds more than it did at first.
	extended bool
	// hasWork is set once work has been made, and worked while a task has it.
	hasWork, worked bool

	// mu keeps a renewal of the profile apart from the start and end of a task, whose user and token these are.
	mu          sync.Mutex
	user, token string
}

func newSlots(dir string, count int, profile func() session.Profile) (*slots, error) {
	pool := &slots{dir: dir, source: dir, profile: profile}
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
	s := &slot{pool: p, dir: dir, tmp: filepath.Join(dir, "tmp"), work: filepath.Join(dir, "work"), profile: filepath.Join(dir, "profile.json")}
	p.all = append(p.all, s)
	return s
}

func (s *slot) create() error {
	s.extended, s.hasWork, s.worked, s.profileSize = false, false, false, 0
	err := os.Mkdir(s.dir, 0o700)
	if err == nil && s.account != nil {
		err = os.Lchown(s.dir, s.account.UID, s.account.GID)
	}
	if err != nil {
		return err
	}
	return errors.Join(s.account.Do(func() error { return os.Mkdir(s.tmp, 0o700) }), writeNew(s.account, s.profile, nil, 0o600))
}

// take returns a directory with an empty tmp, and a profile that acts for user.
func (p *slots) take(account *proc.Account, user, token string) (*slot, error) {
	p.mu.Lock()
	reused := len(p.free) > 0
	var s *slot
	if reused {
		s, p.free = p.free[len(p.free)-1], p.free[:len(p.free)-1]
	} else {
		s = p.name()
	}
	p.mu.Unlock()
	if s.account = account; !reused {
		if err := s.create(); err != nil {
			return nil, err
		}
	}
	return s, s.lend(user, token)
}

// writeProfile writes over the last one, with padding. Truncating would make ext4 write the file out at once.
func (s *slot) writeProfile(profile session.Profile) error {
	text, err := json.Marshal(profile)
	if err != nil {
		return err
	}
	text = append(text, bytes.Repeat([]byte{' '}, max(0, s.profileSize-len(text)))...)
	s.profileSize = len(text)
	// Plain descriptors spare each task os.File's attempts to poll them.
	fd, err := syscall.Open(s.profile, syscall.O_WRONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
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

// workDir returns an empty directory. It is kept from task to task, since making and removing it costs about as much as a short task.
func (s *slot) workDir() (string, error) {
	if s.hasWork {
		s.worked = true
		return s.work, nil
	}
	s.hasWork, s.worked = true, true
	return s.work, s.account.Do(func() error { return os.Mkdir(s.work, 0o700) })
}

// emptyWork reports whether the working directory is as good as new.
func (s *slot) emptyWork() bool {
	if !s.worked {
		return true
	}
	s.worked = false
	if info, err := os.Lstat(s.work); err != nil || info.Mode() != os.ModeDir|0o700 {
		return false
	}
	err := empty(s.work)
	// A task may write beside its directory, through a name that starts with two dots.
	all, _ := os.ReadDir(s.dir)
	return err == nil && len(all) == 3
}

func (s *slot) mkdir(name string) (string, error) {
	dir := filepath.Join(s.extend(), name)
	return dir, s.account.Do(func() error { return os.Mkdir(dir, 0o700) })
}

// addFile returns the path of a new, read-only file.
func (s *slot) addFile(name string, content []byte) (string, error) {
	file := filepath.Join(s.extend(), name)
	return file, writeNew(s.account, file, content, readOnly)
}

// link makes name a hard link to a file of the daemon's. Only the daemon can link that, and only the account may follow
// name, so the link is made at the top of the slot, and then moved.
func (s *slot) link(from, name string) error {
	if s.account == nil {
		return os.Link(from, name)
	}
	passing := filepath.Join(filepath.Base(s.dir), "link"+rand.Text())
	return inTurn(
		func() error { return share(from) },
		func() error { return os.Link(from, filepath.Join(s.pool.source, passing)) },
		func() error {
			return s.account.Do(func() error { return os.Rename(filepath.Join(s.pool.dir, passing), name) })
		},
	)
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
	s.reclaim()
	reusable := false
	err := s.account.Do(func() error {
		if reusable = s.untouched() && s.emptyWork(); !reusable {
			// Another account can only empty it.
			_ = removeAll(s.dir)
		}
		return nil
	})
	if err != nil || !reusable && (ignoreMissing(os.Remove(s.dir)) != nil || s.create() != nil) {
		return
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.free = append(s.pool.free, s)
}
