package proc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Account is a local account whose rights a root daemon takes on. A nil one is the daemon's own.
type Account struct {
	UID, GID int
	Groups   []int
}

var daemonAccount = sync.OnceValue(func() Account {
	groups, _ := unix.Getgroups()
	return Account{os.Geteuid(), os.Getegid(), groups}
})

// Do calls f with the account's rights and no others. Only this goroutine has them, and f must not call Do.
// The real IDs stay root's, so the account's processes can neither signal nor trace the thread.
func (a *Account) Do(f func() error) error {
	if a == nil {
		return f()
	}
	own := daemonAccount()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() {
		if err := cmp.Or(setEffective(unix.SYS_SETRESUID, own.UID), setEffective(unix.SYS_SETRESGID, own.GID), unix.Setgroups(own.Groups)); err != nil {
			panic(fmt.Errorf("a thread cannot get the daemon's rights back: %w", err))
		}
	}()
	err := cmp.Or(unix.Setgroups(a.Groups), setEffective(unix.SYS_SETRESGID, a.GID), setEffective(unix.SYS_SETRESUID, a.UID))
	// On 32-bit machines those calls cut an ID to 16 bits.
	if err == nil && (os.Geteuid() != a.UID || os.Getegid() != a.GID) {
		err = unix.ERANGE
	}
	if err != nil {
		return fmt.Errorf("cannot act as user ID %d: %w", a.UID, err)
	}
	return f()
}

// setEffective changes one thread, where the library's calls would change them all.
func setEffective(call uintptr, id int) error {
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}

// unchanged is the -1 that the kernel takes for no ID.
const unchanged = ^uintptr(0)

// Open opens a path that the account controls. Call it within Do. It refuses what a thread of the daemon's reaches
// whatever its rights: the daemon's own files in /proc, the descriptors that those lead to, and its terminal.
func (a *Account) Open(name string, flags int, mode uint32) (int, error) {
	if flags |= unix.O_CLOEXEC; a == nil {
		return unix.Open(name, flags, mode)
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: uint64(flags), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return -1, err
	}
	var filesystem unix.Statfs_t
	var info unix.Stat_t
	if err = cmp.Or(unix.Fstatfs(fd, &filesystem), unix.Fstat(fd, &info)); err == nil {
		if ownTerminal := info.Mode&unix.S_IFMT == unix.S_IFCHR && info.Rdev == unix.Mkdev(5, 0); !ownTerminal && filesystem.Type != unix.PROC_SUPER_MAGIC {
			return fd, nil
		}
		err = unix.EACCES
	}
	_ = unix.Close(fd)
	return -1, err
}

// OpenFile is Open within a Do of its own. It never waits for the other end of a named pipe.
func (a *Account) OpenFile(name string, flags int, mode os.FileMode) (file *os.File, err error) {
	const leasePause, leasePatience = 10 * time.Millisecond, time.Minute
	flags |= unix.O_NONBLOCK | unix.O_NOCTTY
	err = a.Do(func() error {
		fd, err := a.Open(name, flags, uint32(mode))
		// Another process has a lease on the file, as a file server may. The kernel has told it to let go.
		for deadline := time.Now().Add(leasePatience); errors.Is(err, unix.EWOULDBLOCK) && time.Now().Before(deadline); {
			time.Sleep(leasePause)
			fd, err = a.Open(name, flags, uint32(mode))
		}
		if err != nil {
			return &fs.PathError{Op: "open", Path: name, Err: err}
		}
		file = os.NewFile(uintptr(fd), name)
		return nil
	})
	return file, err
}

// Own gives the account a file that the daemon has made, such as a pipe that is to be opened again as /dev/stdout.
func (a *Account) Own(fd int) error {
	if a == nil {
		return nil
	}
	return unix.Fchown(fd, a.UID, a.GID)
}

// MayExecute is access(2) for the rights that the thread has now.
func MayExecute(name string) error {
	return unix.Faccessat(unix.AT_FDCWD, name, unix.X_OK, unix.AT_EACCESS)
}
