package gridfield_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"gridfield/client"
	"gridfield/internal/names"
)

// mount returns the directory on which the cluster is mounted until the test ends. Its log is beside it.
func (c *cluster) mount(name string, flags ...string) string {
	c.Helper()
	dir := c.mountPoint(name)
	c.run(slices.Concat([]string{"gf", "mount", "--log", dir + ".log"}, flags, []string{dir})...)
	return dir
}

func (c *cluster) mountPoint(name string) string {
	c.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		c.Skipf("needs FUSE: %v", err)
	}
	device.Close()
	if _, err := exec.LookPath("fusermount3"); err != nil {
		c.Skip("needs fusermount3")
	}
	dir := c.path(name)
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return dir
	}
	c.Cleanup(func() {
		// Lazily, since another test's child may be between fork and exec, with this one's descriptors.
		_ = exec.Command("gf", "umount", "--lazy", dir).Run()
		if log, _ := os.ReadFile(dir + ".log"); regexp.MustCompile(`panic|fatal error|DATA RACE`).Match(log) {
			c.Errorf("the mount crashed:\n%s", log)
		} else if c.Failed() {
			c.Logf("%s.log:\n%s", name, log)
		}
	})
	return dir
}

// mountServer returns the ID of the last process that served a mount.
func (c *cluster) mountServer(dir string) int {
	log, err := os.ReadFile(dir + ".log")
	c.check(err)
	found := regexp.MustCompile(`msg=mounted .* pid=(\d+)`).FindAllSubmatch(log, -1)
	pid, err := strconv.Atoi(string(found[len(found)-1][1]))
	c.check(err)
	return pid
}

func (c *cluster) sh(script string) string {
	c.Helper()
	return c.run("bash", "-euo", "pipefail", "-c", script)
}

func (c *cluster) needs(programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			c.Skipf("needs %s", program)
		}
	}
}

func (c *cluster) failsWith(want syscall.Errno, err error) {
	c.Helper()
	if !errors.Is(err, want) {
		c.Fatalf("got the error %v, want %v", err, want)
	}
}

func isMounted(dir string) bool {
	table, _ := os.ReadFile("/proc/self/mounts")
	return strings.Contains(string(table), " "+strings.ReplaceAll(dir, " ", `\040`)+" ")
}

func TestMountServesOrdinaryTools(t *testing.T) {
	c := newCluster(t, 2)
	c.needs("git", "make", "cc", "rsync", "setfattr")
	c.mount("m")
	source, err := filepath.Abs("internal/hostlist")
	c.check(err)
	c.same(c.sh(`
		mkdir -p src/lib/empty; cp -r '`+source+`' src/go; cd src
		echo 'int answer(void) { return 42; }' >lib/answer.c
		printf '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%%d\\n", answer()); }\n' >main.c; sed -i 's/%%/%/' main.c
		printf 'main: main.o lib/answer.o\n' >Makefile
		ln -s lib/answer.c link; ln main.c hard; echo fixed >'read only'; chmod 444 'read only'; touch -d '2100-01-01 00:00:00.123456789' $'odd\n\xff'
		cd ..; tar --format=posix -cf src.tar src
		tar -C m -xpf src.tar; tar -C m -df src.tar
		cp -a m/src m/copy; rsync -aH src/ m/synced; rsync -aHcni src/ m/copy; rsync -aHcni m/synced/ src
		cd m/src; export HOME=$PWD/.. GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@b GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@b
		git init -q -b main; git add .; git commit -qm one; git status --short
		make -s; ./main; make -q
		sed -i s/42/43/ lib/answer.c; make -s; ./main
		git commit -qam two; git gc -q; git fsck; git clone -q . ../clone; git -C ../clone log --format=%s
		setfattr -n user.colour -v red main.c; cp -a main.c ../marked; getfattr --only-values -n user.colour ../marked; echo
		flock hard bash -c '! flock -n main.c true'
		df --output=fstype . | tail -1
		cd ..; gf cat /clone/lib/answer.c; rm -rf src copy synced clone marked; ls
	`), "42\n43\ntwo\none\nred\nfuse.gridfield\nint answer(void) { return 43; }\nhome\n")
}

func TestMountCommand(t *testing.T) {
	c := newCluster(t, 1)
	dir := c.mountPoint("a b")
	c.sh(`echo one | gf put - /sub/file; touch plain; gf links bin`)
	mount := []string{"gf", "mount", "--log", dir + ".log"}
	for want, args := range map[string][]string{
		"absent: no such file": {"absent"}, "plain: not a directory": {"plain"}, "bin: it is not empty": {"bin"},
		"/sub/file: not a directory": {"/sub/file", dir}, "/absent: no such file": {"/absent", dir},
	} {
		c.fails(1, []string{want}, append(slices.Clone(mount), args...)...)
	}
	c.fails(2, []string{"suid", "become root"}, "gf", "mount", "-o", "ro,suid", dir)
	c.fails(2, []string{"colour", "no such option"}, "gf", "mount", "-o", "colour", dir)
	c.fails(2, []string{"attr_timeout=NaN", "want seconds"}, "gf", "mount", "-oattr_timeout=NaN", dir)
	c.fails(1, []string{"no cluster is mounted"}, "gf", "umount", dir)

	first := c.start("env", "XDG_STATE_HOME="+c.path("state"), "GF_CONFIG=cluster/profile.json", "bin/gfarm2fs", "a b", "-o", "ro,modules=subdir,subdir=/sub")
	first.finish(0)
	_, log, _ := strings.Cut(strings.TrimSpace(first.stderr.String()), "its log is ")
	c.check(os.Rename(log, dir+".log"))
	c.same(c.run("cat", "a b/file"), "one\n")
	c.failsWith(syscall.EROFS, os.Mkdir(dir+"/new", 0o755))
	c.fails(1, []string{"mounted already"}, append(mount, dir)...)
	user := c.start("sh", "-c", `cd "a b"; echo; read line`)
	user.read(1)
	c.fails(1, []string{"busy"}, "gf", "umount", dir)
	c.check(user.stdin.Close())
	user.finish(1)

	for _, end := range []func(pid int){
		func(int) { c.run("gf", "umount", dir) },
		func(int) { c.run("fusermount3", "-u", dir) },
		func(pid int) { c.check(syscall.Kill(pid, syscall.SIGTERM)) },
	} {
		server := c.mountServer(dir)
		end(server)
		c.awaitGone([]int{server})
		if isMounted(dir) {
			t.Fatal("it is still mounted")
		}
		c.mount("a b")
	}
	c.run("gf", "umount", dir)
	server := c.start("gf", "mount", "-f", "gf:/sub", dir)
	c.await("mounted", func() bool { _, err := os.Stat(dir + "/file"); return err == nil })
	server.signal(syscall.SIGINT)
	server.finish(0)
	c.same(c.run("ls", dir), "")
}

func TestKilledMountLosesNothingClosed(t *testing.T) {
	c := newCluster(t, 2)
	dir := c.mount("m")
	c.sh(`mkdir m/d; echo closed >m/d/a; echo old >m/d/b`)
	writer := c.start("bash", "-c", `exec 3>m/d/b; echo; read line`)
	writer.read(1)
	server := c.mountServer(dir)
	c.check(syscall.Kill(server, syscall.SIGKILL))
	c.awaitGone([]int{server})
	c.mount("m")
	c.check(writer.stdin.Close())
	writer.finish(1)
	c.same(c.sh(`cat m/d/*`), "closed\nold\n")
	c.run("gf", "umount", dir)
	c.same(c.run("ls", dir), "")
}

func TestMountsSeeEachOthersNames(t *testing.T) {
	c := newCluster(t, 2)
	// With names kept for an hour, only the checks of an open can show a change.
	a, b := c.mount("a"), c.mount("b", "-o", "entry_timeout=3600,attr_timeout=3600")
	c.same(c.sh(`
		mkdir a/d; ! cat b/d/f 2>/dev/null; echo 1 >a/d/f; cat b/d/f
		ls -l b/d >/dev/null; mv a/d/f a/d/f~; echo 22 >a/d/f; cat b/d/f
		mv a/d a/old; mkdir a/d; echo 333 >a/d/f; cat b/d/f
		mv a/d a/older; mkdir a/d; touch a/d/new; ls b/d
		gf rm -r /d; echo 4444 | gf put - /d/f; cat b/d/f
		cd b/old; mv ../../a/old ../../a/moved; cat f; echo 5 >g; gf cat /moved/g
	`), "1\n22\n333\nnew\n4444\n22\n5\n")

	const turns = 100
	won, replaced := make(chan int), make(chan error, 1)
	for _, dir := range []string{a, b} {
		go func() {
			wins := 0
			for i := range turns {
				if lock, err := os.OpenFile(fmt.Sprint(dir, "/lock", i), os.O_CREATE|os.O_EXCL, 0o600); err == nil && lock.Close() == nil {
					wins++
				}
			}
			won <- wins
		}()
	}
	c.same(strconv.Itoa(<-won+<-won), strconv.Itoa(turns))

	c.check(os.WriteFile(a+"/state", []byte("whole"), 0o600))
	go func() {
		var err error
		for range turns {
			err = errors.Join(err, os.WriteFile(a+"/next", []byte("whole"), 0o600), os.Rename(a+"/next", a+"/state"))
		}
		replaced <- err
	}()
	for len(replaced) == 0 {
		data, err := os.ReadFile(b + "/state")
		c.check(err)
		c.same(string(data), "whole")
	}
	c.check(<-replaced)
}

func TestMountPublishesAnOpenFileBeforeItGetsAName(t *testing.T) {
	c := newCluster(t, 1)
	dir := c.mount("m")
	file := c.openFile("m/next", os.O_WRONLY|os.O_CREATE)
	c.check(errors.Join(errOf(file.WriteString("one")), os.Link(dir+"/next", dir+"/linked")))
	c.same(c.run("gf", "cat", "/linked"), "one")
	c.check(errors.Join(errOf(file.WriteString("two")), os.Rename(dir+"/next", dir+"/state")))
	c.same(c.run("gf", "cat", "/state"), "onetwo")

	c.sh(`gf quota set "$(gf stat /state | awk '/^owner/ { print $2 }')" --bytes 10`)
	file = c.openFile("m/next", os.O_WRONLY|os.O_CREATE)
	c.check(errOf(file.WriteString("more than there is room for")))
	c.failsWith(syscall.EDQUOT, os.Rename(dir+"/next", dir+"/state"))
	c.failsWith(syscall.EDQUOT, file.Close())
	c.same(c.run("cat", "m/state"), "onetwo")
}

func TestMountFailsWhileTheClusterIsAwayAndThenGoesOn(t *testing.T) {
	c := newCluster(t, 1, "--metas", "3")
	dir := c.mount("m")
	c.check(os.WriteFile(dir+"/f", []byte("kept"), 0o600))
	leader := c.leadingMeta().Name
	c.signal(leader, syscall.SIGSTOP)
	c.check(os.Rename(dir+"/f", dir+"/g"))
	c.kill(leader)
	c.run("gf", "down", "--dir", c.dir)
	c.failsWith(syscall.EHOSTDOWN, os.Mkdir(dir+"/d", 0o755))
	_, err := os.ReadFile(dir + "/g")
	c.failsWith(syscall.EHOSTDOWN, err)
	c.fails(1, []string{"cannot reach the metadata server"}, "gf", "mount", "--log", "other.log", c.mountPoint("other"))
	c.restart()
	c.same(c.sh(`mkdir m/d; cat m/g`), "kept")
	// A node that is root's has now copied the mount into its own namespace.
	c.run("gf", "umount", dir)
	c.awaitGone([]int{c.mountServer(dir)})
}

func TestMountListsALargeDirectoryThatChanges(t *testing.T) {
	c := newCluster(t, 1)
	dir, library := c.mount("m")+"/d", c.library()
	batch := library.NewBatch(func(err error) { t.Error(err) })
	c.check(batch.Mkdir(t.Context(), "/d", 0o755))
	var want []string
	for i := range 1500 {
		want = append(want, fmt.Sprintf("%05d", i))
		c.check(batch.Symlink(t.Context(), "target", "/d/"+want[i], client.Refuse))
	}
	c.check(batch.Flush(t.Context()))
	fd, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	c.check(err)
	defer unix.Close(fd)
	read := func(size int) []string {
		buf := make([]byte, size)
		n, err := unix.Getdents(fd, buf)
		c.check(err)
		_, _, found := unix.ParseDirent(buf[:n], -1, nil)
		return found
	}
	seek := func(offset int64, whence int) int64 {
		offset, err := unix.Seek(fd, offset, whence)
		c.check(err)
		return offset
	}
	got := read(1000)
	mark, skipped := seek(0, io.SeekCurrent), len(got)
	for more := got; more != nil; got = append(got, more...) {
		// A name that has been read goes, and so does one that may have been fetched but has not.
		c.check(os.Remove(dir + "/" + got[len(got)-1]))
		if ahead := slices.Index(want, got[len(got)-1]) + 230; ahead < len(want) {
			c.check(os.Remove(dir + "/" + want[ahead]))
			defer func(name string) { c.failsWith(syscall.ENOENT, unix.Lstat(name, &unix.Stat_t{})) }(dir + "/" + want[ahead])
			want = slices.Delete(want, ahead, ahead+1)
		}
		more = read(4096)
	}
	c.same(strings.Join(got, " "), strings.Join(want, " "))
	seek(mark, io.SeekStart)
	c.same(read(1000)[0], want[skipped])
	c.check(os.Mkdir(dir+"/0", 0o755))
	seek(0, io.SeekStart)
	c.same(read(1000)[0], "0")

	// Entries are fetched ahead of lookups in name order, which must hide no change from an open, or from a later pass.
	c.same(c.sh(`mkdir m/s; cd m/s; for i in {10..40}; do echo old >$i; done
		stat {10..20} >/dev/null; echo newer | gf put - /x; gf mv /x /s/21; cat 21; chmod 600 22; stat -c %a 22
		gf chmod 640 /s/30; stat -c %a 10 30 | tail -1`), "newer\n600\n640\n")
}

func TestMountShowsTheRightsThatTheClusterGives(t *testing.T) {
	c := newCluster(t, 1)
	c.mount("m")
	c.sh(`gf user add ann --profile ann.json; gf group add lab ann; gf quota set ann --files 8
		mkdir m/private m/lab; echo secret >m/private/f; chmod 700 m/private; echo notes >m/lab/f; chmod 2770 m/lab; chmod 664 m/lab/f; gf chown -R :lab /lab`)
	c.run("env", "GF_CONFIG=ann.json", "gf", "mount", "--log", "ann.log", "-o", "attr_timeout=0", c.mountPoint("ann"))
	stranger := "65534"
	if os.Getuid() == 65534 {
		stranger = "4294967294"
	}
	owners := fmt.Sprintf("%[1]s %[1]s\n%[1]s %[3]d\n%[2]d %[3]d\n", stranger, os.Getuid(), os.Getgid())
	c.same(c.sh(`
		cd ann; df . >/dev/null; stat -c '%u %g' private lab/f home/ann
		echo more >>lab/f; touch lab/f; cat lab/f; echo own >lab/g; gf stat /lab/g | grep -c 'ann\|lab$'
		{ cat private/f; chmod 600 lab/f; mkdir x; touch home/ann/{1..9}; } 2>&1 | grep -o '[^:]*$' | uniq || true
	`), owners+"notes\nmore\n2\n Permission denied\n Operation not permitted\n Permission denied\n Disk quota exceeded\n")

	// A shell ignores the errors of a close, so these must come sooner, even for root.
	c.sh(`echo theirs | tee m/theirs >m/blind; chmod 644 m/theirs; chmod 622 m/blind`)
	for _, script := range []string{"echo x >ann/theirs", "echo x >>ann/theirs", "echo x >>ann/blind"} {
		c.fails(1, []string{"Permission denied"}, "bash", "-c", script)
	}
	c.same(c.sh(`echo new >ann/blind; cat m/theirs m/blind; rm m/theirs m/blind`), "theirs\nnew\n")

	// An inode's number is no way round the directories above it.
	secret, err := c.library().Stat(t.Context(), "/private/f")
	c.check(err)
	ann, err := client.FromProfile(c.path("ann.json"))
	c.check(err)
	defer ann.Close()
	if _, err := ann.Open(t.Context(), secret.Handle.At("")); !errors.Is(err, fs.ErrPermission) {
		t.Fatalf("opened by number: %v", err)
	}
	c.sh(`chmod 711 m/private`)
	if _, err := ann.Open(t.Context(), names.Anchor{Number: secret.Inode - names.FirstInode}.Path()); !errors.Is(err, client.ErrStale) {
		t.Fatalf("found by counting: %v", err)
	}
	c.same(c.run("cat", "ann/private/f"), "secret\n")
	c.sh(`chmod 700 m/private; ln m/private/f m/shown`)
	c.same(c.run("cat", "ann/shown"), "secret\n")

	// What Ann notes for her own mounts does not pass a file off as root's in another's.
	_, err = ann.SetAttributes(t.Context(), "/lab/g", client.Attributes{Local: &client.LocalOwner{UID: new(uint32(0))}})
	c.check(err)
	c.same(c.run("stat", "-c", "%u", "m/lab/g"), stranger+"\n")
}

func TestSpecialFilesAndSetuidAreInertOutsideAMount(t *testing.T) {
	c := newCluster(t, 1)
	c.mount("m")
	c.sh(`mkdir m/d; mkfifo -m 644 m/d/pipe; echo text >m/d/file; chmod 4755 m/d/file; gf links bin`)
	c.same(c.sh(`
		echo through >m/d/pipe & cat m/d/pipe
		gf ls -l /d | cut -c1-10; gf find /d --type p; bin/gfstat /d/pipe | grep -o 'Filetype.*'
		gf cp -r /d /e; gf ls -l /e | cut -c1-10
		gf get /d/file got; test ! -u got
		gfrun -G /d cat; bin/gfcksum -r /d | wc -l; gf rep --copies 1 /d >/dev/null; gf du /d >/dev/null; gf check /d >/dev/null
	`), "through\n-rwsr-xr-x\nprw-r--r--\n/d/pipe\nFiletype: fifo\n-rwxr-xr-x\nprw-r--r--\ntext\n1\n")
	for _, args := range [][]string{{"cat", "/d/pipe"}, {"get", "-r", "/d", "tree"}, {"put", "got", "/d/pipe"}, {"cp", "/d/pipe", "/x"}} {
		c.fails(1, []string{"/d/pipe: not a regular file"}, append([]string{"gf"}, args...)...)
	}
	c.same(c.run("cat", "tree/file"), "text\n")
}
