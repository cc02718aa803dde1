package agent

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gridfield/internal/wire"
	"gridfield/launch/proc"
)

var streamNames = [3]string{"stdin", "stdout", "stderr"}

// daemonStreams start the paths that would lead to the daemon's own descriptors.
var daemonStreams = []string{"/dev/stdin/", "/dev/stdout/", "/dev/stderr/", "/dev/fd/", "/proc/self/fd/"}

var (
	errDaemonStream = errors.New("it is not a file on the node")
	errPrivateDir   = errors.New("the task's directory is private, and is deleted when it ends")
	errNoReader     = errors.New("nothing reads it")
	// Opened without waiting, a named pipe whose writer is late would look empty.
	errNamedPipe = errors.New("it is a named pipe")
)

// redirections returns the templates of the files on the node that stand for a task's streams.
func redirections(spec *wire.JobSpec) [3][]byte {
	return [3][]byte{spec.StdinFile, spec.StdoutFile, spec.StderrFile}
}

func isRedirected(spec *wire.JobSpec) bool {
	templates := redirections(spec)
	return slices.ContainsFunc(templates[:], func(template []byte) bool { return len(template) > 0 })
}

// redirect gives a command the file that the job names for a stream.
func (r *run) redirect(command *proc.Command, stream int) error {
	name, err := environment(command.Env).expand(redirections(r.launch.Spec)[stream])
	if err != nil {
		return err
	}
	relative := !filepath.IsAbs(name)
	if relative {
		// Not Join, which would take ".." for the parent of a symbolic link.
		name = command.Dir + "/" + name
	}
	var fd int
	switch {
	case slices.ContainsFunc(daemonStreams, func(start string) bool { return strings.HasPrefix(filepath.Clean(name)+"/", start) }):
		err = errDaemonStream
	case stream == 0:
		err = r.account.Do(func() (err error) {
			fd, err = openToRead(r.account, name)
			return err
		})
	case relative && r.privateDir:
		err = errPrivateDir
	default:
		err = r.account.Do(func() (err error) {
			fd, err = openToAppend(r.account, name, 0o666&^r.launch.Spec.Umask)
			return err
		})
	}
	if err == nil {
		r.handed = append(r.handed, fd)
		command.Files[stream] = fd
		return syscall.SetNonblock(fd, false)
	}
	if proc.IsShortage(err) {
		return err
	}
	return &proc.StartError{ExitCode: 1, Program: name, Cause: "cannot be opened as " + streamNames[stream] + ": " + err.Error()}
}

// closeHanded closes the daemon's copies of the files, so that a named pipe ends with the task.
func (r *run) closeHanded() {
	for _, fd := range r.handed {
		_ = syscall.Close(fd)
	}
	r.handed = nil
}

// openFlags never wait for the other end of a named pipe.
const openFlags = syscall.O_NONBLOCK | syscall.O_NOCTTY

func openToRead(account *proc.Account, name string) (int, error) {
	var info syscall.Stat_t
	switch err := syscall.Stat(name, &info); {
	case err != nil:
		return 0, err
	case info.Mode&syscall.S_IFMT == syscall.S_IFDIR:
		return 0, syscall.EISDIR
	case info.Mode&syscall.S_IFMT == syscall.S_IFIFO:
		return 0, errNamedPipe
	}
	return account.Open(name, syscall.O_RDONLY|openFlags, 0)
}

func openToAppend(account *proc.Account, name string, mode uint32) (int, error) {
	const flags = syscall.O_WRONLY | syscall.O_APPEND | syscall.O_CREAT | openFlags
	fd, err := account.Open(name, flags|syscall.O_EXCL, mode)
	if err == nil {
		// This undoes the daemon's own umask. Some filesystems have no modes.
		_ = syscall.Fchmod(fd, mode)
	} else if errors.Is(err, fs.ErrExist) {
		fd, err = account.Open(name, flags, mode)
	}
	if errors.Is(err, syscall.ENXIO) {
		return 0, errNoReader
	}
	return fd, err
}
