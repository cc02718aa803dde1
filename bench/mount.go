package main

import (
	"cmp"
	"os"
	"path/filepath"
)

// mountPoint is a contender's mount. flush ends a write, if a close does not already wait for two copies on disk.
type mountPoint struct{ name, dir, flush, tarFlags string }

func (b *bench) mount(dir string, up ...string) error {
	if err := os.MkdirAll(filepath.Join(b.dir, dir), 0o755); err != nil {
		return err
	} else if err := b.command(up...).Run(); err != nil {
		return err
	}
	b.undo = append(b.undo, func() error { return b.shell("fusermount3 -uz " + dir) })
	return nil
}

// startMounts mounts 4 nodes of Gridfield, and of each peer that is installed. Gridfield's comes first.
func (b *bench) startMounts() ([]mountPoint, error) {
	mounts := []mountPoint{{name: "gf mount", dir: "gfmount"}}
	err := cmp.Or(b.startGridfield(4), b.mount("gfmount", "gf", "mount", "--log", "gridfield/mount.log", "gfmount"))
	if installed(true, "mfsmaster", "mfschunkserver", "mfsmount") {
		err = cmp.Or(err, b.startPeer("moosefs", 4, "COPIES=2", "FSYNC=1"), b.shell("mfssettrashtime 0 moosefs/mnt"))
		mounts = append(mounts, mountPoint{name: "MooseFS with fsync", dir: "moosefs/mnt"})
	}
	// gf can be linked under the name gfarm2fs, too.
	if theirs := "/usr/bin/gfarm2fs"; installed(true, "gfmd", "gfsd", theirs) {
		err = cmp.Or(err, b.startPeer("gfarm", 4), b.shell("gfmkdir /b && gfncopy -s 2 /b"), b.mount("gfarmmount", theirs, "gfarmmount"))
		// As it is set up here, it refuses a chown.
		mounts = append(mounts, mountPoint{"gfarm2fs + sync", "gfarmmount/b", " && sync", "--no-same-owner"})
	}
	return mounts, err
}

// compareMounts races the mounts at one job. prepare is run once in each.
func (b *bench) compareMounts(r race, prepare func(mountPoint) string, work func(mountPoint) job, check func(answer) error) (string, error) {
	mounts, err := b.startMounts()
	for _, m := range mounts {
		if err == nil && prepare != nil {
			err = b.shell(prepare(m))
		}
		r.peers = append(r.peers, b.scripted(m.name, work(m), check))
	}
	if err != nil {
		return "", err
	}
	r.ours, r.peers = r.peers[0], r.peers[1:]
	return r.run(b.runs)
}

func copyLog(m mountPoint) string { return "cp web.log " + m.dir + m.flush }

// grepMounted has the replicas in the page cache, as the floor's file is. Unless warm, the mount's own pages are dropped.
func grepMounted(pattern string, warm bool) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		if err := b.needLog(); err != nil {
			return "", err
		}
		floor := b.contender("a local file", b.log.checkCounts, "grep", "-c", pattern, "web.log")
		return b.compareMounts(race{floor: floor, target: nearFloor(1.25)}, copyLog, func(m mountPoint) job {
			file := m.dir + "/web.log"
			drop := "dd if=" + file + " iflag=nocache count=0 status=none"
			j := job{reset: drop + " && cat " + file + " >/dev/null", timed: "exec grep -c " + pattern + " " + file}
			if !warm {
				j.reset += " && " + drop
			}
			return j
		}, b.log.checkCounts)
	}
}

func untarMounted(b *bench) (string, error) {
	if err := cmp.Or(b.makeFiles("small", 5000, 4<<10), b.shell("tar -cf small.tar small")); err != nil {
		return "", err
	}
	return b.compareMounts(race{target: fasterThanPeer(2)}, nil, func(m mountPoint) job {
		return job{"rm -rf " + m.dir + "/small" + settle + "; cat small.tar >/dev/null", "tar " + m.tarFlags + " -xf small.tar -C " + m.dir + m.flush, "diff -r small " + m.dir + "/small"}
	}, nil)
}

func writeMounted(b *bench) (string, error) {
	if err := b.needLog(); err != nil {
		return "", err
	}
	return b.compareMounts(race{target: fasterThanPeer(1)}, nil, func(m mountPoint) job {
		file := m.dir + "/web.log"
		return job{"rm -f " + file + settle + warmLog, copyLog(m), "cmp web.log " + file + " && rm " + file}
	}, nil)
}
