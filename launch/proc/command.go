package proc

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const (
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	busyRetries = 100
)

// Command is a program to start.
type Command struct {
	// Program is looked up in Env's PATH, unless it has a slash.
	Program   string
	Args, Env []string
	Dir       string
	// Files are the descriptors for stdin, stdout and stderr.
	Files [3]int
	// Extra are the descriptors that it gets from 3 on.
	Extra []int
	// Cgroup, if set, is the directory of the version 2 cgroup in which it starts.
	Cgroup *os.File
	// Session starts it in a session of its own, and not only a process group.
	Session bool
	// Account, if set, is the one that it runs as, and with whose rights it is looked for.
	Account *Account
}

// StartError is a fault of the program, not of the node. ExitCode is what a shell would give.
type StartError struct {
	ExitCode int
	Program  string
	Cause    string
}

func (e *StartError) Error() string { return names.Quote(e.Program) + ": " + e.Cause }

// Start runs a command as a shell would.
func (r *Runner) Start(c Command) (*Process, error) {
	path, err := c.find()
	if err != nil {
		return nil, err
	}
	attr := &syscall.ProcAttr{
		Dir: c.Dir, Env: c.Env, Files: []uintptr{uintptr(c.Files[0]), uintptr(c.Files[1]), uintptr(c.Files[2])},
		// The signal comes when the starting thread ends. Go ends a thread only under a goroutine that is locked to it.
		Sys: &syscall.SysProcAttr{Setsid: c.Session, Setpgid: !c.Session, Pdeathsig: syscall.SIGKILL},
	}
	for _, fd := range c.Extra {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	if c.Cgroup != nil {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(c.Cgroup.Fd())
	}
	if c.Account != nil {
		dir, err := c.confine(attr)
		if err != nil {
			return nil, err
		}
		defer syscall.Close(dir)
	}
	p, err := r.spawn(path, c.Args, attr)
	// Another spawn may briefly hold the descriptor through which the program was written.
	for try := 0; errors.Is(err, syscall.ETXTBSY) && try < busyRetries; try++ {
		time.Sleep(time.Millisecond)
		p, err = r.spawn(path, c.Args, attr)
	}
	if errors.Is(err, syscall.ENOEXEC) && !bytes.ContainsRune(c.firstLine(path), 0) {
		p, err = r.spawn("/bin/sh", slices.Concat([]string{"sh", path}, c.Args[1:]), attr)
	}
	if err != nil {
		return nil, c.explain(path, err)
	}
	return p, nil
}

func (c Command) within(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return c.Dir + "/" + path
}

func (c Command) find() (path string, err error) {
	if strings.Contains(c.Program, "/") {
		return c.Program, nil
	}
	err = c.Account.Do(func() error {
		if path = c.search(); path == "" {
			return &StartError{wire.ExitNotFound, c.Program, "command not found"}
		}
		return nil
	})
	return path, err
}

// search prefers an executable file, and else returns one whose start will say why it is not.
func (c Command) search() (path string) {
	search := defaultPath
	for _, variable := range c.Env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		candidate := dir + "/" + c.Program
		if info, err := os.Stat(c.within(candidate)); err != nil || info.IsDir() {
			continue
		}
		if MayExecute(c.within(candidate)) == nil {
			return candidate
		}
		path = cmp.Or(path, candidate)
	}
	return path
}

// IsShortage reports whether err says that the node is short of processes, memory or descriptors.
func IsShortage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.EAGAIN || errno == syscall.ENOMEM || errno == syscall.EMFILE || errno == syscall.ENFILE
}

func (c Command) explain(path string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case errno == 0 || IsShortage(err):
		return err
	case !errors.Is(err, fs.ErrNotExist):
		return &StartError{wire.ExitNotExecutable, c.Program, errno.Error()}
	}
	if interpreter, ok := bytes.CutPrefix(c.firstLine(path), []byte("#!")); ok {
		cause := "its interpreter " + names.Quote(bytes.TrimLeft(interpreter, " ")) + " was not found"
		if bytes.HasSuffix(interpreter, []byte("\r")) {
			cause += "; the script has CRLF line ends"
		}
		return &StartError{wire.ExitNotFound, c.Program, cause}
	}
	return &StartError{wire.ExitNotFound, c.Program, errno.Error()}
}

func (c Command) firstLine(path string) []byte {
	file, err := c.Account.OpenFile(c.within(path), os.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	start := make([]byte, 128)
	n, _ := file.Read(start)
	line, _, _ := bytes.Cut(start[:n], []byte("\n"))
	return line
}
