package proc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// CanSwitchAccounts returns why a root daemon cannot start processes as other accounts, if it cannot.
func CanSwitchAccounts() error {
	const noSetuidFixup = 1 << 2
	if bits, _ := unix.PrctlRetInt(unix.PR_GET_SECUREBITS, 0, 0, 0, 0); bits&noSetuidFixup != 0 {
		return errors.New("its securebits would let tasks keep root's capabilities")
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, "/", &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC})
	if err != nil {
		return fmt.Errorf("it needs openat2, of Linux 5.6: %w", err)
	}
	return unix.Close(fd)
}

// confine has a process start as the command's account, with nothing of the daemon's. The caller closes dir after that.
func (c Command) confine(attr *syscall.ProcAttr) (dir int, err error) {
	a := c.Account
	count, err := descriptorRoom()
	if err != nil {
		return -1, err
	}
	// The child still has all the daemon's descriptors when it changes directory, so it gets no path that could lead to one.
	err = a.Do(func() (err error) {
		dir, err = a.Open(c.Dir, unix.O_PATH|unix.O_DIRECTORY, 0)
		return err
	})
	if err != nil {
		return -1, c.explain(c.Dir, err)
	}
	attr.Dir = "/proc/self/fd/" + strconv.Itoa(dir)
	// Close-on-exec comes too late, since the program or its interpreter may be named /proc/self/fd/N.
	attr.Files = append(attr.Files, slices.Repeat([]uintptr{closed}, max(0, count-len(attr.Files)))...)
	groups := make([]uint32, len(a.Groups))
	for i, id := range a.Groups {
		groups[i] = uint32(id)
	}
	attr.Sys.Credential = &syscall.Credential{Uid: uint32(a.UID), Gid: uint32(a.GID), Groups: groups}
	// In the daemon's session it would have the daemon's terminal, and could continue other users' tasks.
	attr.Sys.Setsid, attr.Sys.Setpgid = true, false
	return dir, nil
}

// closed stands for a descriptor that a child closes before it executes its program.
const closed = ^uintptr(0)

var ownStatus = sync.OnceValues(func() (*os.File, error) { return os.Open("/proc/self/status") })

// descriptorRoom returns the size of the daemon's table of descriptors, less the few that a spawn needs below the limit.
func descriptorRoom() (int, error) {
	const spare = 8
	file, err := ownStatus()
	if err != nil {
		return 0, err
	}
	var status [512]byte
	var limit unix.Rlimit
	n, err := file.ReadAt(status[:], 0)
	size, found := firstNumber(status[:n], "\nFDSize:")
	if !found {
		return 0, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	err = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(size, limit.Cur-spare)), err
}

// firstNumber returns the number that follows a label in a file of /proc.
func firstNumber(text []byte, label string) (n uint64, found bool) {
	_, rest, _ := bytes.Cut(text, []byte(label))
	for field := range bytes.FieldsSeq(rest) {
		n, err := strconv.ParseUint(string(field), 10, 64)
		return n, err == nil
	}
	return 0, false
}

// forkExec gives another account's process a session keyring of its own. Whoever inherits the daemon's holds all its keys.
func forkExec(path string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	if attr.Sys.Credential == nil || !hasKeyrings() {
		return syscall.ForkExec(path, args, attr)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := joinNewKeyring(); err != nil {
		return 0, errors.New("cannot make a keyring for the task: " + err.Error())
	}
	// The thread cannot go back to its old one, and must not keep the task's.
	defer func() { _ = joinNewKeyring() }()
	return syscall.ForkExec(path, args, attr)
}

// hasKeyrings is false in a container that forbids them, and so forbids them to tasks too.
var hasKeyrings = sync.OnceValue(func() bool {
	_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_USER_SESSION_KEYRING, false)
	return err == nil
})

func joinNewKeyring() error {
	_, err := unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
	return err
}
