package rig

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/client"
)

// mountDisk moves a node's directory onto a small filesystem of its own.
func (d *Daemon) mountDisk(size int64) error {
	dir, aside := string(d.dir), string(d.dir)+".aside"
	return errors.Join(os.Rename(dir, aside), os.Mkdir(dir, 0o700),
		unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d,mode=0700", size)),
		run("cp", "-a", aside+"/.", dir), os.RemoveAll(aside))
}

// FillDisk takes every free block of a node's disk, as another program might.
func (d *Daemon) FillDisk() (Undo, error) {
	path := d.dir.Join("ballast")
	return d.overlap(&d.fills, func() error {
		ballast, err := os.Create(path)
		if err != nil {
			return err
		}
		defer ballast.Close()
		for size, step := int64(0), int64(16<<20); step >= int64(os.Getpagesize()); {
			switch err := unix.Fallocate(int(ballast.Fd()), 0, size, step); {
			case err == nil:
				size += step
			case errors.Is(err, unix.ENOSPC):
				step /= 4
			case !errors.Is(err, unix.EINTR):
				return err
			}
		}
		return nil
	}, func() error { return os.Remove(path) })
}

// Replicas returns the IDs of the replicas on a node's disk, and the names of the files that are to become replicas.
func (d *Daemon) Replicas() (ids []string) {
	for _, pattern := range []string{"fragments/[0-9a-f][0-9a-f]*", "incoming/*"} {
		paths, _ := filepath.Glob(d.dir.Join(pattern))
		for _, path := range paths {
			ids = append(ids, filepath.Base(path))
		}
	}
	return ids
}

func (d *Daemon) replica(f client.Fragment) string { return d.dir.Join("fragments/" + f.ID) }

// Holds reports whether a good replica is on the node's disk, whatever the cluster believes.
func (d *Daemon) Holds(f client.Fragment) bool {
	data, err := os.ReadFile(d.replica(f))
	sum := sha256.Sum256(data)
	return err == nil && hex.EncodeToString(sum[:]) == f.SHA256
}

// Holders returns the nodes that hold a good replica.
func (c *Cluster) Holders(f client.Fragment) (names []string) {
	for _, node := range c.Nodes {
		if node.Holds(f) {
			names = append(names, node.Name)
		}
	}
	return names
}

// RemoveReplica deletes a replica behind the node's back.
func (d *Daemon) RemoveReplica(f client.Fragment) error { return os.Remove(d.replica(f)) }

// FlipBit changes one bit of a replica, at offset modulo its size.
func (d *Daemon) FlipBit(f client.Fragment, offset int64) error {
	file, err := os.OpenFile(d.replica(f), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return err
	}
	var b [1]byte
	offset %= before.Size()
	if _, err := file.ReadAt(b[:], offset); err != nil {
		return err
	}
	b[0] ^= 1
	if _, err := file.WriteAt(b[:], offset); err != nil {
		return err
	}
	// Rot leaves a file's time alone.
	return os.Chtimes(fmt.Sprintf("/proc/self/fd/%d", file.Fd()), time.Time{}, before.ModTime())
}
