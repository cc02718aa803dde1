package mount

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// searchPatience ends a look at /proc, which can wait for the very process whose close is being answered.
const searchPatience = 200 * time.Millisecond

func sameProcess(thread, other uint32) bool {
	return thread == other || syscall.Access(fmt.Sprintf("/proc/%d/task/%d", thread, other), syscall.F_OK) == nil
}

// heldBy reports whether a thread is seen to have the inode open for writing.
func heldBy(inode uint64, thread uint32) bool {
	return search(false, func() bool { return writesTo(inode, fmt.Sprint("/proc/", thread)) })
}

// heldAnywhere reports whether any process may have the inode open for writing. It starts with the likely threads.
func heldAnywhere(inode uint64, likely ...uint32) bool {
	return search(true, func() bool {
		if !showsInodes() || slices.ContainsFunc(likely, func(thread uint32) bool { return writesTo(inode, fmt.Sprint("/proc/", thread)) }) {
			return true
		}
		all, _ := filepath.Glob("/proc/[0-9]*")
		return slices.ContainsFunc(all, func(process string) bool { return writesTo(inode, process) })
	})
}

func search(ifSlow bool, look func() bool) bool {
	found := make(chan bool, 1)
	go func() { found <- look() }()
	select {
	case answer := <-found:
		return answer
	case <-time.After(searchPatience):
		return ifSlow
	}
}

// showsInodes is false before Linux 5.14.
func showsInodes() bool {
	info, _ := os.ReadFile("/proc/self/fdinfo/0")
	return bytes.Contains(info, []byte("\nino:\t"))
}

// writesTo never touches the mount. It may take a file of another filesystem for this one.
func writesTo(inode uint64, process string) bool {
	descriptors, _ := os.ReadDir(process + "/fdinfo")
	wanted := fmt.Appendf(nil, "\nino:\t%d\n", inode)
	return slices.ContainsFunc(descriptors, func(descriptor os.DirEntry) bool {
		info, _ := os.ReadFile(process + "/fdinfo/" + descriptor.Name())
		_, rest, _ := bytes.Cut(info, []byte("flags:\t"))
		octal, _, _ := bytes.Cut(rest, []byte("\n"))
		flags, _ := strconv.ParseUint(string(octal), 8, 32)
		return flags&syscall.O_ACCMODE != syscall.O_RDONLY && bytes.Contains(info, wanted)
	})
}
