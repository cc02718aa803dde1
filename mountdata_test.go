package gridfield_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

func (c *cluster) openFile(name string, flags int) *os.File {
	c.Helper()
	file, err := os.OpenFile(c.path(name), flags, 0o644)
	c.check(err)
	c.Cleanup(func() { file.Close() })
	return file
}

func (c *cluster) readAt(file *os.File, offset, size int64) string {
	c.Helper()
	data, err := io.ReadAll(io.NewSectionReader(file, offset, size))
	c.check(err)
	return string(data)
}

func TestMountPassesFio(t *testing.T) {
	c := newCluster(t, 2)
	c.needs("fio")
	c.mount("m")
	c.mount("other")
	jobs := "--size=3m --verify=crc32c --verify_fatal=1 --verify_state_save=0 --output=fio.out"
	for _, engine := range []string{"psync", "mmap"} {
		for _, order := range []string{"write", "randwrite"} {
			jobs += fmt.Sprintf(" --name=%s-%s --ioengine=%[1]s --rw=%[2]s --bs=12k", engine, order)
		}
	}
	// The other mount has none of the bytes in its cache.
	c.sh("fio --directory=m " + jobs + "; fio --directory=other --verify_only " + jobs)
}

func TestMountPublishesAtTheCloseThatCounts(t *testing.T) {
	c := newCluster(t, 2)
	c.mount("m")
	c.mount("other")
	c.same(c.sh(`
		echo old >m/f
		{ gf cat /f >&2; echo new; /bin/true; gf cat /f >&2; echo more; } 2>&1 >m/f | tr '\n' ' '; cat other/f
		: >m/f; wc -c <other/f
		echo one >m/f; cat other/f; echo two >m/f; cat other/f; echo six | gf put - /f; cat m/f other/f
		echo a >m/log; exec 3<other/log; cat <&3; echo b >>m/log
		until read -r line <&3; do sleep 0.05; done; echo $line
		for mount in m other; do (for i in {1..10}; do echo $mount >>$mount/both; done) & done; wait; sort m/both | uniq -c | tr -d ' '
	`), "old old new\nmore\n0\none\ntwo\nsix\nsix\na\nb\n10m\n10other\n")
	synced := c.openFile("m/synced", os.O_WRONLY|os.O_CREATE|os.O_SYNC)
	c.check(errOf(synced.WriteString("durable")))
	c.same(c.run("gf", "cat", "/synced"), "durable")
}

func TestMountReportsWhatItCannotWrite(t *testing.T) {
	c := newCluster(t, 2)
	c.mount("m")
	c.sh(`echo before >m/f`)
	edit := c.openFile("m/f", os.O_RDWR)
	c.failsWith(syscall.EFBIG, edit.Truncate(1<<50))
	c.check(errOf(edit.WriteString("B")))
	c.sh(`echo theirs | gf put - /f`)
	c.failsWith(syscall.ESTALE, edit.Sync())
	c.failsWith(syscall.ESTALE, edit.Close())
	c.same(c.run("cat", "m/f"), "theirs\n")
	replace := c.openFile("m/new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	c.sh(`echo theirs | gf put - /new`)
	c.check(errors.Join(errOf(replace.WriteString("mine")), replace.Close()))
	c.same(c.sh(`gf cat /new; rm m/new`), "mine")

	c.sh(`gf quota set "$(gf stat /f | awk '/^owner/ { print $2 }')" --bytes 10`)
	c.fails(1, []string{"Disk quota exceeded"}, "cp", "m.log", "m/f")
	c.same(c.run("cat", "m/f"), "theirs\n")
	c.kill("n1")
	c.fails(1, []string{"Input/output error"}, "sh", "-c", "echo x | tee m/f")
	c.same(c.sh(`cat m/f; grep -c 'publish.*n1' m.log`), "theirs\n1\n")
}

func errOf[T any](_ T, err error) error { return err }

func TestMountWritesWhatJobsCanSplit(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 2)
	c.mount("m")
	c.same(c.sh(`
		head -c 68000000 <(yes 'a line of a log') >m/a.tmp; touch -d @1000 m/a.tmp; mv m/a.tmp m/a.log
		stat -c %Y m/a.log; gfrun wc -l gf:/a.log | cut -d' ' -f1
		printf 'a\0b' >m/odd.log; gf cat /odd.log | wc -c
		seq 6 | gf put -n 3 - /in.txt; gfrun -o /out.csv --out-header 1 sh -c 'echo n; cat "$0"' gf:/in.txt
		printf 9 | dd of=m/out.csv bs=1 seek=6 conv=notrunc status=none; echo 7 >>m/out.csv; gfrun paste -s gf:/out.csv; paste -s m/out.csv
	`), "1000\n4194304\n55696\n3\nn\t1\t2\nn\t9\t4\nn\t5\t6\t7\nn\t1\t2\t9\t4\t5\t6\t7\n")
	c.same(c.sh(`
		printf 'id,text\n1,"two\nlines"\n' >m/t.csv; sed -i s/two/three/ m/t.csv
		gf stat /t.csv | awk '/^(split|header)/ { print $2 }'; gf where /t.csv | awk 'END { print $4 }'
	`), "csv:,\n1\n1\n")
}

func TestMountReadsOnWhenANodeDies(t *testing.T) {
	c := newCluster(t, 3)
	// Fragments this small come through their nodes, even on one machine.
	log := c.putLog(24<<20, 30)
	c.mount("m")
	file := c.openFile("m/a.log", os.O_RDONLY)
	start := c.readAt(file, 0, 1<<20)
	c.kill("n1")
	if start+c.readAt(file, 1<<20, 1<<30) != log {
		t.Error("it read other bytes")
	}
}

func TestMountReadsALocalReplicaItselfAndChecksIt(t *testing.T) {
	c := newCluster(t, 3)
	log := c.putLog(6<<20, 2)
	fragments, server := c.where("/a.log"), c.mountServer(c.mount("m"))
	good := c.openFile("m/a.log", os.O_RDONLY)
	c.same(c.readAt(good, 100, 10), log[100:110])
	if lent := c.sh(fmt.Sprintf("ls -l /proc/%d/fd | grep %s", server, fragments[0].ID)); !strings.HasPrefix(lent, "lr-x") {
		t.Errorf("the mount has %q", lent)
	}

	replica := c.replica(fragments[1], fragments[1].Nodes[0])
	c.damage(replica, func(f *os.File) error { return errOf(f.WriteAt([]byte("?"), fragments[1].Size-9)) })
	if c.readAt(good, 0, 1<<30) != log {
		t.Error("it read other bytes")
	}
	c.await("the replica replaced", func() bool {
		healed, _ := os.ReadFile(replica)
		return string(healed) == log[fragments[1].Offset:]
	})
}

func TestAnEditOutlastsARestartOfTheMetadataServer(t *testing.T) {
	c := newCluster(t, 2)
	log := c.putLog(1<<20, 4)
	c.mount("m")
	file := c.openFile("m/a.log", os.O_RDWR)
	c.check(errOf(file.WriteAt([]byte("X"), 0)))
	c.kill("m1")
	c.restart()
	c.check(file.Sync())
	if c.run("gf", "cat", "/a.log") != "X"+log[1:] {
		t.Error("it has other bytes")
	}
}
