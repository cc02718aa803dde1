package mount

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"gridfield/client"
	"gridfield/internal/names"
)

const (
	fuseDevice  = "/dev/fuse"
	maxTransfer = 1 << 20
	idleCheck   = 20 * time.Millisecond
)

// Serve mounts the cluster, calls ready once that can be used, and returns when it has been unmounted or ctx ends.
// The process must not use the mount itself.
func Serve(ctx context.Context, cluster *client.Client, point Point, options Options, ready func()) error {
	if err := checkDevice(); err != nil {
		return err
	}
	f, err := newFilesystem(ctx, cluster, options)
	if err != nil {
		return err
	} else if err := point.vacate(); err != nil {
		return err
	}
	if !options.Cover && !point.isEmpty() {
		// What it would hide may be the cluster's own files, which the mount needs in order to answer.
		return point.errorf("it is not empty; to hide what it holds, add -o nonempty")
	}
	defer point.occupy()()
	kernel, err := f.attach(point)
	if err != nil {
		return err
	}
	device, ended := point.mounted(), make(chan struct{})
	go func() {
		defer close(ended)
		kernel.Serve()
	}()
	if err := kernel.WaitMount(); err != nil {
		return errors.Join(err, point.detach(true))
	}
	point.widenReadAhead()
	// Each thread that waits for the kernel holds one of the runtime's processors, and taking those back costs more than the calls do.
	runtime.GOMAXPROCS(2*runtime.GOMAXPROCS(0) + 2)
	ready()
	return f.serveUntil(ctx, ended, point, device)
}

// serveUntil also returns when the mount has left this namespace and nothing is open. The kernel alone would not end it
// while a namespace that began meanwhile, such as a node's, has a copy.
func (f *filesystem) serveUntil(ctx context.Context, ended <-chan struct{}, point Point, device string) error {
	gone, stop := watchFor(device), ctx.Done()
	var check <-chan time.Time
	for {
		select {
		case <-ended:
			return f.finish()
		case <-gone:
			gone, check = nil, time.Tick(idleCheck)
		case <-check:
			if f.files.all() == nil && f.dirs.all() == nil {
				return nil
			}
		case <-stop:
			// After a lazy unmount, the point may have another's mount.
			ours := point.mounted() == device
			if stop = nil; ours && point.detach(false) == nil {
				gone, check = nil, time.Tick(idleCheck)
				continue
			}
			slog.Warn("the mount is in use, so what has not been closed is lost")
			if !ours {
				return nil
			}
			return point.detach(true)
		}
	}
}

func checkDevice() error {
	device, err := os.OpenFile(fuseDevice, os.O_RDWR, 0)
	switch {
	case err == nil:
		return device.Close()
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("this account may not use FUSE: %w", err)
	default:
		return fmt.Errorf("this machine has no FUSE (run modprobe fuse, or give a container --device %s): %w", fuseDevice, err)
	}
}

// attach mounts by the system call if it may, and otherwise through the helper.
func (f *filesystem) attach(point Point) (*fuse.Server, error) {
	root, _ := f.nodes.known(f.nodes.root, 0)
	options := &fuse.MountOptions{
		Name: subtype, FsName: cmp.Or(f.options.Source, "gf:"+names.Quote(root.Path)), AllowOther: f.options.AllowOther,
		Options: []string{"default_permissions", "nosuid", "nodev"}, DirectMountFlags: unix.MS_NOSUID | unix.MS_NODEV, DirectMountStrict: true,
		MaxWrite: maxTransfer, MaxBackground: 32, EnableSymlinkCaching: true, ExtraCapabilities: fuse.CAP_ATOMIC_O_TRUNC,
		Debug: f.options.Debug, Logger: slog.NewLogLogger(slog.Default().Handler(), slog.LevelInfo),
	}
	if f.options.ReadOnly {
		options.Options = append(options.Options, "ro")
	}
	if f.options.NoExec {
		options.Options = append(options.Options, "noexec")
	}
	kernel, err := fuse.NewServer(f, string(point), options)
	if err == nil {
		return kernel, nil
	} else if !errors.Is(err, fs.ErrPermission) {
		return nil, point.errorf("%w", err)
	} else if _, err := exec.LookPath(helper); err != nil {
		return nil, fmt.Errorf("without the right to mount, %s is needed; install the package fuse3", helper)
	}
	options.DirectMountStrict = false
	if said := overhear(func() { kernel, err = fuse.NewServer(f, string(point), options) }); err != nil {
		return nil, errors.New(strings.TrimSpace(cmp.Or(said, err.Error())))
	}
	return kernel, nil
}

// overhear returns what run's children write to stderr, which is the only place where the helper says why it failed.
func overhear(run func()) string {
	fd, err := unix.MemfdCreate(helper, unix.MFD_CLOEXEC)
	if err != nil {
		run()
		return ""
	}
	stderr, heard := os.Stderr, os.NewFile(uintptr(fd), helper)
	defer heard.Close()
	os.Stderr = heard
	run()
	os.Stderr = stderr
	said, _ := io.ReadAll(io.NewSectionReader(heard, 0, 4096))
	return string(bytes.TrimSpace(said))
}
