package agent

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	linksDir  = "links"
	inputsDir = "inputs"
	tasksDir  = "tasks"
)

// View is how tasks see their inputs: as hard links to replicas, which they must not be able to write.
// A root daemon shows the links through a read-only mount. Without that, the guard steps in.
type View struct {
	links, inputs string
	mounted       bool
	// foreign is set if the tasks do not own what they see.
	foreign bool
}

// made is where the daemon makes an input, and seen where a task finds it.
func (v View) made(name string) string { return filepath.Join(v.links, name) }
func (v View) seen(name string) string { return filepath.Join(v.inputs, name) }

// show lets the tasks read a tree that the daemon has made.
func (v View) show(name string) error {
	if !v.foreign {
		return nil
	}
	return filepath.WalkDir(v.made(name), func(p string, _ fs.DirEntry, err error) error {
		if err != nil {
			return ignoreMissing(err)
		}
		return share(p)
	})
}

// OpenView returns the view for a daemon in dir. Call it before anything else:
// as root it executes the program again, in a mount namespace of its own.
func OpenView(dir string) (View, error) {
	links, inputs := filepath.Join(dir, linksDir), filepath.Join(dir, inputsDir)
	if os.Geteuid() != 0 {
		return View{links: links, inputs: links}, nil
	}
	var mount unix.Statfs_t
	if err := errors.Join(os.MkdirAll(links, 0o700), os.MkdirAll(inputs, 0o700), unix.Statfs(inputs, &mount)); err != nil {
		return View{}, err
	}
	if mount.Flags&unix.ST_RDONLY != 0 {
		return View{links: links, inputs: inputs, mounted: true}, nil
	}
	failed := make(chan error)
	go func() {
		// Never unlocked, so that a thread which is left half way ends here.
		runtime.LockOSThread()
		failed <- restartWithMount(links, inputs)
	}()
	slog.Warn("cannot make a read-only mount, so inputs are guarded by leases", "error", <-failed)
	return View{links: links, inputs: links}, nil
}

// restartWithMount returns only if it fails. A namespace belongs to one thread, and exec gives it to the whole process.
func restartWithMount(links, inputs string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return inTurn(
		func() error { return unix.Unshare(unix.CLONE_NEWNS) },
		// Mounts made outside later still show up inside.
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") },
		func() error { return bind(links, inputs, unix.MS_RDONLY) },
		func() error { return unix.Exec(self, os.Args, os.Environ()) },
	)
}

// bind mounts a directory in a second place, with flags on top of those that it has.
func bind(from, to string, flags uintptr) error {
	const kept = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	var mount unix.Statfs_t
	return os.NewSyscallError("mount", inTurn(
		func() error { return unix.Statfs(from, &mount) },
		func() error { return unix.Mount(from, to, "", unix.MS_BIND, "") },
		func() error {
			return unix.Mount("", to, "", unix.MS_BIND|unix.MS_REMOUNT|flags|uintptr(mount.Flags)&kept, "")
		},
	))
}

// inTurn takes steps until one fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
