package agent

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	linksDir  = "links"
	inputsDir = "inputs"
)

// View is how tasks see their inputs: as hard links to replicas, which they must not be able to write.
// A root daemon shows the links through a read-only mount. Without that, the guard steps in.
type View struct {
	links, inputs string
	mounted       bool
}

// made is where the daemon makes an input, and seen where a task finds it.
func (v View) made(name string) string { return filepath.Join(v.links, name) }
func (v View) seen(name string) string { return filepath.Join(v.inputs, name) }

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
		failed <- restartWithMount(links, inputs, uintptr(mount.Flags)&(unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC))
	}()
	slog.Warn("cannot make a read-only mount, so inputs are guarded by leases", "error", <-failed)
	return View{links: links, inputs: links}, nil
}

// restartWithMount returns only if it fails. A namespace belongs to one thread, and exec gives it to the whole process.
func restartWithMount(links, inputs string, keptFlags uintptr) error {
	self, err := os.Executable()
	for _, step := range []func() error{
		func() error { return unix.Unshare(unix.CLONE_NEWNS) },
		// Mounts made outside later still show up inside.
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") },
		func() error { return unix.Mount(links, inputs, "", unix.MS_BIND, "") },
		func() error {
			return unix.Mount("", inputs, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|keptFlags, "")
		},
		func() error { return unix.Exec(self, os.Args, os.Environ()) },
	} {
		if err == nil {
			err = step()
		}
	}
	return err
}
