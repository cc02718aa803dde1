package proc

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const sweepPatience = 5 * time.Second

// family is the upper half of every mark of one runner, in this run and in earlier ones.
type family uint64

func familyOf(name string) family {
	h := fnv.New32a()
	h.Write([]byte(name))
	// Neither a small number nor "unlimited" is ever a mark.
	return family(h.Sum32()>>2|1<<30) << 32
}

func (f family) mark(serial uint32) uint64 { return uint64(f) | uint64(serial) }
func (f family) has(mark uint64) bool      { return family(mark>>32<<32) == f }

func setMark(mark uint64) error {
	if err := unix.Prlimit(0, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: unix.RLIM_INFINITY}, nil); err != nil {
		return fmt.Errorf("cannot mark tasks; the hard limit on file locks (ulimit -Hx) must be unlimited: %w", err)
	}
	return nil
}

func markOf(pid int) uint64 {
	var limit unix.Rlimit
	if errors.Is(unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit), unix.EPERM) && os.Getuid() == 0 {
		// In a container, root may lack the right to ask that of another account's process.
		limit.Cur, _ = firstNumber(readProc(pid, "limits"), "\nMax file locks")
	}
	return limit.Cur
}

func readProc(pid int, name string) []byte {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return text
}

// identify returns a process's mark, and its user ID if that is one of the other accounts that processes were started as.
// Anyone can set a mark, so one that belongs to a process of a different account counts as none.
func (r *Runner) identify(pid int) (mark uint64, account uint32) {
	mark = markOf(pid)
	if len(r.accounts) == 0 {
		return mark, 0
	}
	uid, _ := firstNumber(readProc(pid, "status"), "\nUid:")
	if !r.accounts[uint32(uid)] {
		return mark, 0
	}
	if owner := r.ownerOf(mark); owner != nil && owner.account != uint32(uid) {
		mark = 0
	}
	return mark, uint32(uid)
}

// Sweep kills every process that a runner of that name has started, and their descendants.
func Sweep(name string) error {
	f := familyOf(name)
	for deadline := time.Now().Add(sweepPatience); ; time.Sleep(time.Millisecond) {
		found := 0
		for _, pid := range allPIDs() {
			if pid == os.Getpid() || !f.has(markOf(pid)) {
				continue
			}
			if !inspect(pid).ended && syscall.Kill(pid, syscall.SIGKILL) == nil {
				found = pid
			}
		}
		if found == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("process %d of an earlier task does not die", found)
		}
	}
}

func numbers[T ~string | ~[]byte](fields []T) []int {
	var all []int
	for _, field := range fields {
		if n, err := strconv.Atoi(string(field)); err == nil {
			all = append(all, n)
		}
	}
	return all
}

func allPIDs() []int { return numberedEntries("/proc") }

func numberedEntries(path string) []int {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.Readdirnames(0)
	return numbers(entries)
}

// childList lists at least the orphans among this process's children. Linux gives those to the first thread.
type childList struct {
	file *os.File
}

func openChildList() *childList {
	file, _ := os.Open(fmt.Sprintf("/proc/self/task/%d/children", os.Getpid()))
	return &childList{file}
}

func (l *childList) pids() []int {
	if l.file != nil {
		list, _ := io.ReadAll(io.NewSectionReader(l.file, 0, math.MaxInt64))
		return numbers(bytes.Fields(list))
	}
	return l.finder()(os.Getpid())
}
