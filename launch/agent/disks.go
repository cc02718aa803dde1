package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"gridfield/fsnode/store"
	"gridfield/internal/wire"
)

// diskViews extends views to the node's other disks, since a hard link cannot leave its mount.
// Each disk has links of its own, which a mounted view shows in a directory among its inputs.
type diskViews struct {
	config *Config
	mu     sync.Mutex
	views  map[diskViewKey]View
}

type diskViewKey struct {
	view View
	disk string
}

// near returns the view in which a replica can be linked, or false.
func (d *diskViews) near(view View, id []byte) (View, bool) {
	disk := d.config.Store.DiskOf(id)
	if disk == "" {
		return view, true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	key := diskViewKey{view, disk}
	if near, made := d.views[key]; made {
		return near, true
	}
	name := "disk" + strconv.Itoa(len(d.views))
	near := view
	near.links = filepath.Join(disk, linksDir, name)
	near.inputs = near.links
	err := errors.Join(os.MkdirAll(filepath.Dir(near.links), 0o700), mkdirPublic(near.links))
	if err == nil && view.mounted {
		near.inputs = view.seen(name)
		if err = mkdirPublic(view.made(name)); err == nil {
			err = bind(near.links, near.inputs, unix.MS_RDONLY|harmless)
		}
	}
	if err != nil {
		_, _ = os.Remove(near.links), os.Remove(view.made(name))
		return view, false
	}
	d.views[key] = near
	return near, true
}

// clear leaves no mount for the program that may take over the process, and no link that keeps a deleted replica's space.
func (d *diskViews) clear() {
	for _, view := range d.views {
		if view.mounted {
			_ = unix.Unmount(view.inputs, unix.MNT_DETACH)
		}
	}
	d.views = map[diskViewKey]View{}
	for _, disk := range d.config.Store.OtherDisks() {
		// If that fails, tasks get copies of this disk's replicas.
		_ = removeAll(filepath.Join(disk, linksDir))
	}
}

// mountReplica shows a large replica from another disk under a name among a job's whole files.
func (f *fetcher) mountReplica(fragment *wire.Fragment, name string) error {
	replica := f.Store.Path(fragment.Id)
	file, err := os.Open(replica)
	if err != nil {
		return f.Store.Suspect(fragment, err)
	}
	defer file.Close()
	if err := store.Check(file, fragment); err != nil {
		return f.Store.Suspect(fragment, err)
	} else if err := writeNew(nil, f.view.made(name), nil, readOnly); err != nil {
		return err
	}
	if f.view.foreign {
		err = share(replica)
	}
	if err == nil {
		err = bind(replica, f.view.seen(name), unix.MS_RDONLY|harmless)
	}
	if err != nil {
		_ = unix.Unmount(f.view.seen(name), unix.MNT_DETACH)
		return errors.Join(err, os.Remove(f.view.made(name)))
	}
	f.job.mu.Lock()
	defer f.job.mu.Unlock()
	f.job.mounts = append(f.job.mounts, f.view.seen(name))
	return nil
}

func (j *job) unmount() {
	for _, mount := range j.mounts {
		_ = unix.Unmount(mount, unix.MNT_DETACH)
	}
}
