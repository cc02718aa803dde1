package mount

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/internal/names"
)

const (
	// subtype tells these mounts from others, in /proc/mounts.
	subtype    = "gridfield"
	mountTable = "/proc/self/mountinfo"
	helper     = "fusermount3"
	// exitPatience bounds the wait for a server to finish its last writes.
	exitPatience = time.Minute
)

// Point is the real, absolute path of a local directory.
type Point string

// Resolve finds a directory without asking anything of a mount that is on it, which may be dead.
func Resolve(dir string) (Point, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	defer unix.Close(fd)
	resolved, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	return Point(resolved), err
}

func (p Point) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", names.Quote(p), fmt.Errorf(format, args...))
}

// mounted returns the device number of the topmost mount on the point, or "" unless that is one of these.
func (p Point) mounted() (device string) {
	table, _ := os.ReadFile(mountTable)
	escaped := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(string(p))
	for line := range strings.Lines(string(table)) {
		where, what, _ := strings.Cut(line, " - ")
		if fields := strings.Split(where, " "); len(fields) > 4 && fields[4] == escaped {
			if device = ""; strings.HasPrefix(what, "fuse."+subtype+" ") {
				device = fields[2]
			}
		}
	}
	return device
}

// watchFor returns a channel that is closed when a device is no longer mounted anywhere.
func watchFor(device string) <-chan struct{} {
	gone := make(chan struct{})
	changes, err := unix.Open(mountTable, unix.O_CLOEXEC, 0)
	if err != nil {
		return gone
	}
	go func() {
		defer unix.Close(changes)
		for misses := 0; misses < 2; {
			// The table is not read in one step, so a line can be missed while others change.
			if table, err := os.ReadFile(mountTable); err == nil && !bytes.Contains(table, []byte(" "+device+" ")) {
				misses++
				continue
			}
			misses = 0
			// Any error only has the table read again.
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(changes), Events: unix.POLLPRI}}, -1)
		}
		close(gone)
	}()
	return gone
}

// vacate clears what a killed server left, and refuses to cover one that lives.
func (p Point) vacate() error {
	if p.mounted() == "" {
		return nil
	}
	// Unlike stat, this is never answered from the kernel's cache.
	if err := unix.Statfs(string(p), &unix.Statfs_t{}); !errors.Is(err, syscall.ENOTCONN) && !errors.Is(err, syscall.ECONNABORTED) {
		return p.errorf("it is mounted already; to end that: gf umount %s", names.Word(string(p)))
	}
	return p.detach(true)
}

// isEmpty leaves a directory that cannot be read for the mount to refuse.
func (p Point) isEmpty() bool {
	dir, err := os.Open(string(p))
	if err != nil {
		return true
	}
	defer dir.Close()
	first, _ := dir.Readdirnames(1)
	return len(first) == 0
}

func (p Point) detach(lazy bool) error {
	flags, args := unix.UMOUNT_NOFOLLOW, "-u"
	if lazy {
		flags, args = flags|unix.MNT_DETACH, "-uz"
	}
	switch err := unix.Unmount(string(p), flags); {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EBUSY):
		return p.errorf("it is busy; close its files and leave its directories, or add --lazy")
	case !errors.Is(err, syscall.EPERM):
		return p.errorf("%w", err)
	}
	if said, err := exec.Command(helper, args, "--", string(p)).CombinedOutput(); len(said) > 0 && err != nil {
		return errors.New(string(bytes.TrimSpace(said)))
	} else if err != nil {
		return p.errorf("%w", err)
	}
	return nil
}

// Unmount ends the mount on the point, and waits for its server to exit. A lazy one instead leaves it to serve what is open.
func (p Point) Unmount(lazy bool) error {
	if p.mounted() == "" {
		return p.errorf("no cluster is mounted there")
	} else if err := p.detach(lazy); err != nil || lazy {
		return err
	}
	dir, err := os.Open(string(p))
	if err != nil {
		// The server cannot have locked it either.
		return nil
	}
	defer dir.Close()
	for began := time.Now(); errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > exitPatience {
			return p.errorf("it is unmounted, but its server has not finished; see its log")
		}
	}
	return nil
}

// occupy locks the directory beneath the mount until release or the server's death, which is how Unmount sees it exit.
func (p Point) occupy() (release func()) {
	dir, err := os.Open(string(p))
	if err != nil {
		return func() {}
	}
	_ = unix.Flock(int(dir.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	return func() { dir.Close() }
}
