package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"gridfield/client"
)

// filesystem is a contender's shell scripts. Each put returns when two copies are on disk, as far as that system can tell.
type filesystem struct {
	name                    string
	putFile, putTree, clear string
	cat, getTree            string
}

var gridfield = filesystem{
	name: "gf", putFile: "gf put web.log /b/", putTree: "gf put -r small /b/", clear: "gf rm -rf /b",
	cat: "gf cat /b/web.log", getTree: "gf get -r /b/small back",
}

func mounted(name, dir, flush string) filesystem {
	b := dir + "/mnt/b"
	return filesystem{
		name: name, putFile: "cp web.log " + b + flush, putTree: "cp -r small " + b + flush, clear: "rm -rf " + b + "; mkdir " + b,
		// Without this, the kernel would answer from its own cache of the mount.
		cat: "dd if=" + b + "/web.log bs=1M iflag=direct status=none", getTree: "cp -r " + b + "/small back",
	}
}

// startFilesystems starts 4 nodes of Gridfield, and of each peer that is installed.
// SeaweedFS is left out for a large file, which its mount fails to take as it is set up here.
func (b *bench) startFilesystems(large bool) (peers []filesystem, err error) {
	err = b.startGridfield(4)
	if installed(true, "mfsmaster", "mfschunkserver", "mfsmount") {
		err = errors.Join(err, b.startPeer("moosefs", 4, "COPIES=2", "FSYNC=1"))
		moosefs := mounted("MooseFS with fsync", "moosefs", "")
		moosefs.clear += "; mfssettrashtime 0 moosefs/mnt/b"
		peers = append(peers, moosefs)
	}
	if !large && installed(true, "weed") {
		err = errors.Join(err, b.startPeer("seaweedfs", 4, "COPIES=2"))
		peers = append(peers, mounted("SeaweedFS + sync", "seaweedfs", " && sync"))
	}
	if installed(true, "gfmd", "gfsd", "gfreg") {
		err = errors.Join(err, b.startPeer("gfarm", 4))
		peers = append(peers, filesystem{
			name: "Gfarm", clear: "gfrm -rf /b; gfmkdir /b && gfncopy -s 2 /b",
			putFile: "gfreg web.log /b/web.log && until [ $(gfncopy -c /b/web.log) = 2 ]; do sleep 0.02; done && sync",
			putTree: "gfpcopy -B small gfarm:///b && sync",
			cat:     "gfexport /b/web.log", getTree: "gfpcopy -B gfarm:///b/small back",
		})
	}
	return peers, err
}

func (b *bench) shell(script string) error {
	_, err := b.output("sh", "-c", script)
	return err
}

// job is one way to do a row's work: a script to time, one to run before it, and one that checks it.
type job struct{ reset, timed, check string }

// settle lets deletions and writes that a system does in the background finish, so that the next contender does not pay for them.
const settle = "; sync; sleep 1; sync"

func (b *bench) scripted(name string, j job, check func(answer) error) *contender {
	c := b.contender(name, func(a answer) error {
		if check != nil {
			return check(a)
		}
		return b.shell(j.check)
	}, "sh", "-c", j.timed)
	if j.reset != "" {
		c.reset = func() error { return b.shell(j.reset) }
	}
	return c
}

// compare races Gridfield and the peers at one job. prepare is run once for each.
func (b *bench) compare(r race, large bool, prepare func(filesystem) string, work func(filesystem) job, check func(answer) error) (string, error) {
	peers, err := b.startFilesystems(large)
	for _, fs := range append(peers, gridfield) {
		if err == nil && prepare != nil {
			err = b.shell(fs.clear + "; " + prepare(fs))
		}
		r.peers = append(r.peers, b.scripted(fs.name, work(fs), check))
	}
	if err != nil {
		return "", err
	}
	r.ours, r.peers = r.peers[len(peers)], r.peers[:len(peers)]
	return r.run(b.runs)
}

const warmLog = "; cat web.log >/dev/null"

func putLarge(b *bench) (string, error) {
	if err := b.needLog(); err != nil {
		return "", err
	}
	floor := b.scripted("2 × `cp` + `sync`", job{
		"rm -f one two" + settle + warmLog, "cp --reflink=never web.log one && cp --reflink=never web.log two && sync", "cmp one two && rm one two",
	}, nil)
	return b.compare(race{floor: floor, target: fasterThanPeer(1.5)}, true, nil, func(fs filesystem) job {
		return job{fs.clear + settle + warmLog, fs.putFile, fs.cat + " | cmp - web.log && " + fs.clear}
	}, nil)
}

func putRecords(b *bench) (string, error) {
	if err := cmp.Or(b.needLog(), b.startGridfield(4)); err != nil {
		return "", err
	}
	put := func(flags string) *contender {
		return b.scripted("`"+flags+"`", job{gridfield.clear + settle + warmLog, gridfield.putFile + " " + flags, gridfield.cat + " | cmp - web.log"}, nil)
	}
	return race{ours: put("--split csv --header 1"), floor: put("--split none"), target: nearFloor(1.3)}.run(b.runs)
}

func catLarge(b *bench) (string, error) {
	if err := b.needLog(); err != nil {
		return "", err
	}
	return b.compare(race{floor: b.contender("cat", b.log.checkSize, "cat", "web.log"), target: fasterThanPeer(1)}, true,
		func(fs filesystem) string { return fs.putFile }, func(fs filesystem) job { return job{timed: fs.cat} }, b.log.checkSize)
}

// makeFiles makes a directory of files of random bytes, 100 to a directory beneath it.
func (b *bench) makeFiles(name string, count, size int) error {
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, size)
	for i := range count {
		dir := filepath.Join(b.dir, name, strconv.Itoa(i/100))
		_, _ = random.Read(data)
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), data, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

const (
	warmSmall = "; cat small/*/* >/dev/null"
	sameTree  = "diff -r small back"
)

func putSmall(b *bench) (string, error) {
	if err := b.makeFiles("small", 5000, 4<<10); err != nil {
		return "", err
	}
	return b.compare(race{target: fasterThanPeer(3)}, false, nil, func(fs filesystem) job {
		return job{"rm -rf back; " + fs.clear + settle + warmSmall, fs.putTree, fs.getTree + " && " + sameTree}
	}, nil)
}

func getSmall(b *bench) (string, error) {
	if err := b.makeFiles("small", 5000, 4<<10); err != nil {
		return "", err
	}
	// The kernel's caches of names and of mounts are dropped, and its cache of the nodes' disks is filled again, alike for all.
	reset := "rm -rf back; sync; [ $(id -u) != 0 ] || echo 2 >/proc/sys/vm/drop_caches; " +
		"find gridfield/n*/fragments moosefs/node* seaweedfs/node* gfarm/spool -type f -exec cat {} + >/dev/null 2>&1; true"
	return b.compare(race{target: fasterThanPeer(3)}, false, func(fs filesystem) string { return fs.putTree },
		func(fs filesystem) job { return job{reset, fs.getTree, sameTree} }, nil)
}

const creators, createsEach = 16, 500

// creating times 16 clients that each make empty files, one after another, in a directory of their own.
func creating(name string, mkdir func(dir string) error, create func(client int, file string) error, count func(dir string) int) *contender {
	round := 0
	return &contender{name: name, run: func() (time.Duration, error) {
		round++
		var clients errgroup.Group
		dir := func(client int) string { return fmt.Sprintf("/c%d.%d", round, client) }
		began := time.Now()
		for client := range creators {
			clients.Go(func() error {
				err := mkdir(dir(client))
				for i := 0; i < createsEach && err == nil; i++ {
					err = create(client, dir(client)+"/"+strconv.Itoa(i))
				}
				return err
			})
		}
		err := clients.Wait()
		took := time.Since(began)
		for client := range creators {
			if err == nil && count(dir(client)) != createsEach {
				err = errors.New("some files are missing")
			}
		}
		return took, err
	}}
}

func creates(b *bench) (string, error) {
	err := b.startGridfield(4)
	ctx, clients := context.Background(), make([]*client.Client, creators)
	for i := 0; i < creators && err == nil; i++ {
		if clients[i], err = client.FromProfile(filepath.Join(b.dir, "gridfield", "profile.json")); err == nil {
			b.undo = append(b.undo, clients[i].Close)
		}
	}
	r := race{target: fasterThanPeer(2)}
	r.ours = creating("gf", func(dir string) error { return clients[0].Mkdir(ctx, dir, 0o755) },
		func(i int, file string) error {
			_, err := clients[i].Put(ctx, file, strings.NewReader(""), client.PutOptions{})
			return err
		},
		func(dir string) (count int) {
			for entry := range clients[0].List(ctx, dir) {
				count += entry.Fragments
			}
			return count
		})
	if mount := filepath.Join(b.dir, "moosefs", "mnt"); installed(true, "mfsmaster", "mfschunkserver", "mfsmount") {
		err = errors.Join(err, b.startPeer("moosefs", 4, "COPIES=2"))
		r.peers = append(r.peers, creating("MooseFS, not synced", func(dir string) error { return os.Mkdir(mount+dir, 0o755) },
			func(_ int, file string) error { return os.WriteFile(mount+file, nil, 0o644) },
			func(dir string) int {
				entries, _ := os.ReadDir(mount + dir)
				return len(entries)
			}))
	}
	if err != nil {
		return "", err
	}
	return r.run(b.runs)
}

func stat(b *bench) (string, error) {
	check := func(a answer) error {
		if !strings.Contains(string(a.start), " 3893") {
			return errors.New("it did not show the size")
		}
		return nil
	}
	err := cmp.Or(b.startGridfield(4), b.shell("seq 1000 | gf put - /f"))
	r := race{ours: b.contender("gf", check, "gf", "stat", "/f"), target: nearPeer(1.5)}
	if installed(true, "gfmd", "gfsd", "gfstat") {
		err = cmp.Or(err, b.startPeer("gfarm", 4), b.shell("seq 1000 | gfreg - /f"))
		r.peers = append(r.peers, b.contender("Gfarm", check, "gfstat", "/f"))
	}
	if err != nil {
		return "", err
	}
	return r.run(10 * b.runs)
}
