package gridfield_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

var (
	mountSeed  = flag.Uint64("mount.seed", 1, "the seed of the random operations on a mount")
	mountSteps = flag.Int("mount.steps", 2000, "how many of those to try")
)

// side is one of the two directories that get the same system calls.
type side struct {
	dir string
	// root is dir, open, so that other accounts need no way to it. held are files that stay open between steps, or -1.
	root int
	held [3]int
}

// step makes a system call or a few, and words what came of them.
type step struct {
	name string
	run  func(*side) (string, error)
}

func silent(name string, run func(*side) error) step {
	return step{name, func(s *side) (string, error) { return "", run(s) }}
}

// dice draws steps. Names are few, so that they often collide.
type dice struct {
	*rand.Rand
	// known are paths that existed lately.
	known []string
	ids   []int
}

func pick[T any](d *dice, from ...T) T { return from[d.IntN(len(from))] }

func (d *dice) path() string {
	known := pick(d, d.known...)
	switch name := pick(d, "a", "b", "c.log", "d", "é\xff"); {
	case d.IntN(50) == 0:
		return filepath.Join(known, strings.Repeat("n", pick(d, 255, 256)))
	case d.IntN(2) == 0 && known != ".":
		return known
	case d.IntN(2) == 0:
		return filepath.Join(filepath.Dir(known), name)
	default:
		return filepath.Join(known, name)
	}
}

func (d *dice) mode() uint32 {
	mode := pick[uint32](d, 0o777, 0o777, 0o777, 0o775, 0o755, 0o700, 0o1777, 0o2777, 0o6777, 0o4755, d.Uint32N(0o10000))
	if os.Geteuid() != 0 {
		// A survey must be able to read it.
		mode |= 0o700
	}
	if mode&unix.S_ISGID != 0 {
		// Without this, a stranger's write clears setgid on a local disk, and does not through FUSE. POSIX allows either.
		mode |= unix.S_IXGRP
	}
	return mode
}

func (d *dice) time() unix.Timespec {
	return unix.Timespec{Sec: pick[int64](d, -1000, 0, 1<<31, 1<<32), Nsec: pick(d, unix.UTIME_OMIT, unix.UTIME_NOW, d.Int64N(1e9), 0)}
}

func (d *dice) namespaceStep() step {
	p, q, mode := d.path(), d.path(), d.mode()
	rename := pick[uint](d, 0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)
	kind, device := pick[uint32](d, unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK), int(unix.Mkdev(4000, d.Uint32N(1000)))
	target := pick(d, "a", "b", "d/a", "absent")
	uid, gid, times := pick(d, append(d.ids, -1)...), pick(d, append(d.ids, -1)...), []unix.Timespec{d.time(), d.time()}
	mkdir := silent(fmt.Sprintf("mkdir %q %o", p, mode), func(s *side) error { return unix.Mkdirat(s.root, p, mode) })
	return pick(d, mkdir, mkdir,
		silent(fmt.Sprintf("mknod %q %o", p, kind|mode), func(s *side) error { return unix.Mknodat(s.root, p, kind|mode, device) }),
		silent(fmt.Sprintf("symlink %q %q", target, p), func(s *side) error { return unix.Symlinkat(target, s.root, p) }),
		silent(fmt.Sprintf("link %q %q", p, q), func(s *side) error { return unix.Linkat(s.root, p, s.root, q, 0) }),
		silent(fmt.Sprintf("unlink %q", p), func(s *side) error { return unix.Unlinkat(s.root, p, 0) }),
		silent(fmt.Sprintf("rmdir %q", p), func(s *side) error { return unix.Unlinkat(s.root, p, unix.AT_REMOVEDIR) }),
		silent(fmt.Sprintf("rename %q %q %d", p, q, rename), func(s *side) error { return unix.Renameat2(s.root, p, s.root, q, rename) }),
		silent(fmt.Sprintf("chmod %q %o", p, mode), func(s *side) error { return unix.Fchmodat(s.root, p, mode, 0) }),
		silent(fmt.Sprintf("chown %q %d %d", p, uid, gid), func(s *side) error {
			return unix.Fchownat(s.root, p, uid, max(gid, os.Getegid()), unix.AT_SYMLINK_NOFOLLOW)
		}),
		silent(fmt.Sprintf("utimens %q %v", p, times), func(s *side) error { return unix.UtimesNanoAt(s.root, p, times, unix.AT_SYMLINK_NOFOLLOW) }),
		step{fmt.Sprintf("stat %q", p), func(s *side) (string, error) { return describeFile(s.root, p) }},
	)
}

func (d *dice) fileStep() step {
	p, mode, i := d.path(), d.mode(), d.IntN(len(side{}.held))
	flags := pick(d, unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR, unix.O_RDWR) | pick(d, 0, unix.O_CREAT, unix.O_CREAT, unix.O_CREAT|unix.O_EXCL) | pick(d, 0, 0, unix.O_TRUNC, unix.O_APPEND)
	offset, data := d.Int64N(10000), []byte(strings.Repeat(fmt.Sprintln(d.Uint32()), d.IntN(500)))
	xattr, how := pick(d, "user.a", "user.b"), pick(d, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE)
	on := func(name string, run func(fd int) error) step {
		return silent(fmt.Sprint(name, " #", i), func(s *side) error { return run(s.held[i]) })
	}
	// A file that has been removed loses its extended attributes.
	onNamed := func(name string, run func(fd int) error) step {
		return on(name, func(fd int) error {
			var info unix.Stat_t
			if err := unix.Fstat(fd, &info); err != nil || info.Nlink == 0 {
				return err
			}
			return run(fd)
		})
	}
	open := silent(fmt.Sprintf("open #%d %q %#o %o", i, p, flags, mode), func(s *side) error {
		var info unix.Stat_t
		if unix.Fstatat(s.root, p, &info, 0) == nil && info.Rdev != 0 {
			// A mount opens no device.
			return nil
		}
		fd, err := unix.Openat(s.root, p, flags|unix.O_NONBLOCK|unix.O_CLOEXEC, mode)
		if err != nil {
			return err
		}
		s.held[i], fd = fd, s.held[i]
		return unix.Close(fd)
	})
	return pick(d, open, open, open,
		on(fmt.Sprint("pwrite ", offset, len(data)), func(fd int) error { _, err := unix.Pwrite(fd, data, offset); return err }),
		on(fmt.Sprint("ftruncate ", offset), func(fd int) error { return unix.Ftruncate(fd, offset) }),
		on(fmt.Sprintf("fchmod %o", mode), func(fd int) error { return unix.Fchmod(fd, mode) }),
		onNamed(fmt.Sprint("fsetxattr ", xattr, how), func(fd int) error { return unix.Fsetxattr(fd, xattr, data[:min(len(data), 20)], how) }),
		onNamed("fremovexattr "+xattr, func(fd int) error { return unix.Fremovexattr(fd, xattr) }),
		silent(fmt.Sprintf("truncate %q %d", p, offset), func(s *side) error { return unix.Truncate(fmt.Sprintf("/proc/self/fd/%d/%s", s.root, p), offset) }),
		step{fmt.Sprint("fstat #", i), func(s *side) (string, error) { return describeFile(s.held[i], "") }},
		step{fmt.Sprint("pread #", i, " ", offset), func(s *side) (string, error) {
			buf := make([]byte, 5000)
			n, err := unix.Pread(s.held[i], buf, offset)
			return string(buf[:max(0, n)]), err
		}},
	)
}

func describeFile(dir int, name string) (string, error) {
	var info unix.Stat_t
	if err := unix.Fstatat(dir, name, &info, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH); err != nil {
		return "", err
	} else if info.Mode&unix.S_IFMT == unix.S_IFDIR {
		info.Size = 0
	}
	// A time that was set is far from the present, which the two sides cannot agree on.
	if info.Mtim.Sec > 0 && info.Mtim.Sec < 1<<31 {
		info.Mtim = unix.Timespec{Sec: 1}
	}
	return fmt.Sprintf("mode %o, links %d, owner %d:%d, size %d, device %d, modified %v", info.Mode, info.Nlink, info.Uid, info.Gid, info.Size, info.Rdev, info.Mtim), nil
}

// survey returns every path, and all that can be seen of them.
func (s *side) survey(c *cluster) (paths []string, text string) {
	c.check(filepath.WalkDir(s.dir, func(full string, entry fs.DirEntry, err error) error {
		c.check(err)
		p, _ := filepath.Rel(s.dir, full)
		about, err := describeFile(s.root, p)
		target, _ := os.Readlink(full)
		var data []byte
		if entry.Type().IsRegular() && err == nil {
			data, err = os.ReadFile(full)
		}
		value := make([]byte, 100)
		n, _ := unix.Lgetxattr(full, "user.a", value)
		paths, text = append(paths, p), text+fmt.Sprintf("%q: %v, %s, %q, %q, %x\n", p, entry.Type(), about, target, value[:max(0, n)], crc32.ChecksumIEEE(data))
		return err
	}))
	return paths, text
}

// actAs gives this thread's file calls an account, with its neighbour's group as well.
func actAs(c *cluster, id int) {
	if os.Geteuid() == 0 {
		c.check(unix.Setgroups([]int{id ^ 1}))
		c.check(unix.Setfsgid(id))
		c.check(unix.Setfsuid(id))
	}
}

func openSide(c *cluster, dir string) *side {
	c.check(os.Mkdir(dir, 0o777))
	c.check(os.Chmod(dir, 0o777))
	root, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	c.check(err)
	s := &side{dir, root, [3]int{-1, -1, -1}}
	c.Cleanup(func() { s.closeAll(); unix.Close(root) })
	return s
}

func (s *side) closeAll() {
	for i, fd := range s.held {
		unix.Close(fd)
		s.held[i] = -1
	}
}

func TestMountMatchesALocalDirectory(t *testing.T) {
	c := newCluster(t, 2)
	d := &dice{Rand: rand.New(rand.NewPCG(*mountSeed, 0)), known: []string{"."}, ids: []int{os.Geteuid()}}
	var flags []string
	if os.Geteuid() == 0 {
		d.ids, flags = []int{0, 0, 65534, 65533, 65532}, []string{"--allow-other"}
	}
	local, mounted := openSide(c, c.path("local")), openSide(c, c.mount("m", flags...)+"/d")
	// It is never unlocked, so the thread ends with the test, and no other gets its account.
	runtime.LockOSThread()
	defer actAs(c, 0)
	var history []string
	succeeded := 0
	for i := range *mountSteps {
		step, id := pick(d, d.namespaceStep, d.fileStep)(), pick(d, d.ids...)
		actAs(c, id)
		want, wantErr := step.run(local)
		got, err := step.run(mounted)
		actAs(c, 0)
		if history = append(history, fmt.Sprintf("%d as %d: %.200s: %v", i, id, step.name, wantErr)); wantErr == nil {
			succeeded++
		}
		if got == want && fmt.Sprint(err) == fmt.Sprint(wantErr) && i%20 == 0 {
			d.known, want = local.survey(c)
			if i%200 == 0 {
				_, got = mounted.survey(c)
			} else {
				got = want
			}
		}
		if got != want || fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Errorf("seed %d: the mount said %v at the last of:\n%s", *mountSeed, err, strings.Join(history[max(0, len(history)-200):], "\n"))
			c.same(got, want)
			_, want = local.survey(c)
			_, got = mounted.survey(c)
			c.same(got, want)
			t.Fatalf("both sides have:\n%s", want)
		}
	}
	local.closeAll()
	mounted.closeAll()
	paths, want := local.survey(c)
	// A second mount has none of the first one's caches.
	other := &side{dir: c.mount("other", flags...) + "/d"}
	root, err := os.Open(other.dir)
	c.check(err)
	defer root.Close()
	other.root = int(root.Fd())
	_, got := other.survey(c)
	c.same(got, want)
	if succeeded < *mountSteps/5 || !slices.ContainsFunc(paths, func(p string) bool { return strings.Count(p, "/") > 1 }) {
		t.Fatalf("too little was tried: %d steps succeeded, and left %q", succeeded, paths)
	}
}
