package gridfield_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// sharedCluster is run by root from a directory that no other account can enter. Commands run in one that all can write.
type sharedCluster struct {
	*cluster
	private string
}

// newSharedCluster has the users ann, whose account is daemon, and bob, whose account is nobody.
func newSharedCluster(t *testing.T, nodes int, flags ...string) sharedCluster {
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "true").Run() != nil {
		t.Skip("running tasks as other accounts needs root, with the right to mount")
	}
	for _, name := range []string{"daemon", "nobody"} {
		if _, err := user.Lookup(name); err != nil {
			t.Skip(err)
		}
	}
	c := sharedCluster{cluster: newCluster(t, nodes, flags...)}
	c.private = c.work
	c.check(os.Chmod(c.private, 0o700))
	c.work = strings.TrimSpace(c.run("mktemp", "-d"))
	t.Cleanup(func() { c.check(os.RemoveAll(c.work)) })
	c.check(os.Chmod(c.work, 0o777))
	c.addUser("ann", "daemon")
	c.addUser("bob", "nobody")
	return c
}

func (c sharedCluster) addUser(name, account string) {
	c.run("gf", "user", "add", name, "--account", account, "--profile", filepath.Join(c.private, name+".json"))
}

// as returns a command line that runs with a user's profile.
func (c sharedCluster) as(user string, args ...string) []string {
	return append([]string{"env", "GF_CONFIG=" + filepath.Join(c.private, user+".json")}, args...)
}

// sh runs a script with a user's profile.
func (c sharedCluster) sh(user, script string) string {
	c.Helper()
	return c.run(c.as(user, "sh", "-ec", script)...)
}

func (c sharedCluster) writeMode(name, text string, mode os.FileMode) {
	c.check(os.WriteFile(c.path(name), []byte(text), mode))
	c.check(os.Chmod(c.path(name), mode))
}

func TestTasksRunAsTheirUsersAccounts(t *testing.T) {
	c := newSharedCluster(t, 2, "--set", "copies=1")
	c.same(c.run("gfrun", "id", "-un"), "root\n")
	c.same(c.sh("ann", `gfrun -N 3 id`), strings.Repeat(c.run("id", "daemon"), 3))
	c.same(c.sh("bob", `gf rsh n2 id -un`), "nobody\n")
	c.same(c.sh("bob", `gf submit id -un >job; gf wait last 2>job; gf logs last`), "nobody\n")
	c.writeMode("two.rsl", `+(&(executable=/usr/bin/id)(arguments=-un))(&(executable=/usr/bin/whoami))`, 0o600)
	c.same(c.sh("ann", `gfrun --rsl two.rsl`), "daemon\ndaemon\n")
	c.same(c.sh("ann", `echo in | gfrun sh -c 'cat /dev/stdin >/dev/stdout; echo err >/dev/stderr' 2>err; cat err`), "in\nerr\n")

	c.same(c.sh("ann", `seq 4 >four; gf put -n 2 four four; gfrun cat gf:four`), "1\n2\n3\n4\n")
	c.same(c.sh("ann", `gfrun -N 4 cat gf:four | wc -l`), "16\n")
	c.same(c.sh("ann", `gfrun sh -c 'wc -l <"$0" >"$1"' gf:four gfout:counts; gf cat counts`), "2\n2\n")

	// Only the client can read these, so the node must use what was shipped.
	c.writeMode("tool", "#!/bin/sh\nid -un; stat -c %U data; cat data; echo more >>data\n", 0o700)
	c.writeMode("bare", "#!/bin/sh\nid -un\n", 0o700)
	c.writeMode("data", "shipped\n", 0o600)
	c.same(c.sh("bob", `gfrun --ship data ./tool; gfrun ./bare`), "nobody\nnobody\nshipped\nnobody\n")

	c.writeMode("flow.mf", "sub/out: sub/big four\n\tid -un >sub/out; cat sub/big four | wc -c >>sub/out; rm four; ! chmod u+w sub/big && ! echo >>sub/big\n", 0o600)
	c.same(c.sh("ann", `gf mkdir sub; head -c 9000000 /dev/zero | gf put - sub/big; gf flow run flow.mf; gf cat sub/out`), "daemon\n9000008\n")
	c.writeMode("flow.mf", "sub/big.gz: sub/big\n\tgzip sub/big\n", 0o600)
	c.same(c.sh("ann", `gf flow run flow.mf; gf cat sub/big.gz | gunzip | wc -c`), "9000000\n")
}

func TestMPIRunsAsAnotherAccount(t *testing.T) {
	if _, err := exec.LookPath("mpicc.mpich"); err != nil {
		t.Skip("mpicc.mpich is not installed")
	}
	c := newSharedCluster(t, 2)
	source, err := filepath.Abs("examples/mpi/allreduce.c")
	c.check(err)
	c.run("mpicc.mpich", "-o", "allreduce", source)
	c.same(c.sh("ann", `gfrun -N 3 ./allreduce`), "3 ranks on 2 nodes: sum 3\n")
}

func TestTaskReachesNothingOfAnotherUserOrTheNode(t *testing.T) {
	c := newSharedCluster(t, 1)
	c.sh("ann", `echo secret | gf put - in; echo 'secret too' | gf put - whole`)
	c.sh("bob", `echo own | gf put - in`)
	// Ann is careless with her modes.
	ann := c.start(c.as("ann", "gfrun", "-G", "in", "sh", "-ec", `echo secret | tee "$TMPDIR/scratch" >"$2"; chmod -R a+rwX "$TMPDIR/.."
		printf '%s\n' "$0" "$1" "$2" "$TMPDIR/scratch" "$GF_CONFIG" /proc/$$/environ /proc/$$/fd/1 "/proc/$$/root$0" >paths; chmod a+r paths
		`+atGate, "gf:in", "gf:whole", "gfout:out")...)
	c.awaitPIDs(1)
	replica := c.replica(c.where("/home/ann/in")[0], "n1")
	paths := append(strings.Fields(c.run("cat", "paths")), replica, filepath.Join(c.dir, "n1", "config.json"), filepath.Join(c.dir, "m1", "config.json"))
	c.run(slices.Concat([]string{"gfrun", "ls"}, paths)...)
	for _, enterable := range []bool{false, true} {
		if enterable {
			c.run("chmod", "755", filepath.Dir(c.private), c.private, c.dir, filepath.Join(c.dir, "n1"))
		}
		said := c.run(c.as("bob", slices.Concat([]string{"gfrun", "sh", "-c", `cat "$@" 2>&1 | grep -c 'Permission denied$'`, "sh"}, paths)...)...)
		c.same(said, fmt.Sprintln(len(paths)))
	}
	for _, path := range paths {
		c.fails(1, []string{"gfout:"}, c.as("bob", "gfrun", "ln", "-s", path, "gfout:taken")...)
	}
	c.openGate()
	ann.finish(0)

	c.same(c.sh("bob", `gfrun sh -c 'for try in "chmod u+w" "rm -f" touch "truncate -s 0"; do ! $try "$0" 2>&- || exit; done; ! ln "$0" "$TMPDIR" 2>&- && cat "$0"' gf:in`), "own\n")
	c.same(c.sh("bob", `gfrun sh -c 'cd "$TMPDIR/.."; find . ! -user nobody; ls -A tmp; grep -o "\"user\":\"[a-z]*" "$GF_CONFIG"'`), "\"user\":\"bob\n")
}

func TestPathsAreFollowedWithTheUsersRights(t *testing.T) {
	c := newSharedCluster(t, 1)
	c.run("sh", "-ec", `mkdir -m 700 shut; mkdir -m 755 kept; echo secret | tee shut/out kept/file >rootonly; chmod 640 rootonly; cp /bin/true shut/hidden; gf links .`)
	for _, leave := range []string{
		`ln -s $PWD/rootonly "$0"`, `ln -s /proc/self/maps "$0"`, `mkfifo "$0"`, `mkdir "$0"`,
		`rmdir "${0%/*}"; ln -s $PWD/shut "${0%/*}"`,
		`cd "$TMPDIR/.."; mkdir -p deep/er; chmod 0 deep; rm -r tmp profile.json; ln -s $OLDPWD/kept tmp; ln -s $OLDPWD/kept work; ln -s $OLDPWD/rootonly profile.json`,
	} {
		c.fails(1, []string{"gfout:"}, c.as("bob", "gfrun", "sh", "-c", leave, "gfout:out")...)
	}
	c.writeMode("flow.mf", "out:\n\tln -s "+c.path("rootonly")+" out\n", 0o600)
	flow := c.start(c.as("bob", "gf", "flow", "run", "flow.mf")...)
	flow.finish(1)
	flow.mentioned("cannot be read")
	c.same(c.sh("bob", `gf ls; gfrun sh -c 'echo mine >$TMPDIR/file; ln -s $TMPDIR/file $0' gfout:out; gf cat out`), "mine\n")

	c.fails(127, []string{"command not found"}, c.as("bob", "gfrun", "--env", "PATH="+c.path("shut"), "hidden")...)
	c.fails(126, []string{"permission denied"}, c.as("bob", "gfrun", c.path("shut/hidden"))...)
	c.same(c.sh("bob", `cd shut; gfrun ls`), "")

	c.writeMode("job.sh", "id -un; cat; echo err >/dev/stderr\n", 0o600)
	c.writeMode("in", "in\n", 0o644)
	c.same(c.sh("bob", `./qsub -sync y -cwd -i in -o o -e e job.sh >said; cat o e; stat -c %U o e`), "nobody\nin\nerr\nnobody\nnobody\n")
	c.run("ln", "-s", "rootonly", "link")
	for _, flag := range [][]string{{"-i", "rootonly"}, {"-o", "link"}, {"-e", "kept/new"}, {"-i", "/proc/self/maps"}} {
		c.start(c.as("bob", "./qsub", "-sync", "y", "-cwd", flag[0], flag[1], "job.sh")...).finish(1)
		if reason := c.sh("bob", "gf job last --json"); !strings.Contains(reason, "permission denied") {
			t.Errorf("%s: %s", flag, reason)
		}
	}
	c.same(c.run("sh", "-c", "cat rootonly kept/*; stat -c %a:%U rootonly kept"), "secret\nsecret\n640:root\n755:root\n")
}

// directory stands for LDAP: it has accounts that /etc/passwd lacks.
const directory = `#!/bin/sh
case $1.$2 in
passwd.far.away) echo 'far.away:*:70001:70002::/:/bin/sh' ;;
initgroups.far.away) echo 'far.away     70003 70004' ;;
passwd.toor) echo 'toor:*:0:0::/:/bin/sh' ;;
initgroups.*) echo $2 ;;
*) exit 2 ;;
esac
`

func TestAccountsComeFromTheSystemAndGetNothingOfTheDaemons(t *testing.T) {
	c := newSharedCluster(t, 1)
	c.writeMode("getent", directory, 0o700)
	c.kill("n1")
	c.run("sh", "-c", `umask 077; PATH=$PWD:$PATH; gf up --dir "$0"`, c.dir)
	c.addUser("cyd", "far.away")
	c.addUser("dee", "toor")
	c.same(c.sh("cyd", `echo in | gf put - in; gf cp in whole; gfrun -G in sh -c 'id -u; id -G; cat $0 $1' gf:in gf:whole`), "70001\n70002 70003 70004\nin\nin\n")
	c.same(c.sh("cyd", `gfrun grep -cE '^Cap(Prm|Eff|Amb):\s0*$' /proc/self/status`), "3\n")
	c.same(c.sh("cyd", `gfrun sh -c 'ls /proc/$$/fd'`), "0\n1\n2\n")
	// A task that is about to be executed still has the daemon's descriptors, unless they are closed first.
	c.fails(126, []string{"permission denied"}, "gfrun", "/proc/self/fd/5")
	c.fails(127, []string{"no such file"}, c.as("cyd", "gfrun", "/proc/self/fd/5")...)

	c.fails(125, []string{"daemon", "no such account"}, c.as("ann", "gfrun", "true")...)
	c.fails(125, []string{"toor", "another name for root"}, c.as("dee", "gfrun", "true")...)
	c.fails(1, []string{"--allow-root"}, "gf", "user", "add", "eve", "--account", "root", "--profile", "eve.json")
}

func TestOtherAccountsTasksAreHeldAndEnded(t *testing.T) {
	c := newSharedCluster(t, 1, "--set", "gang.quantum=50ms")
	const leaveOrphan = `setsid sh -c 'echo $$ >pid.$GF_JOB; exec sleep 600' & until [ -s pid.$GF_JOB ]; do sleep 0.01; done; `
	ann := c.start(c.as("ann", "gfrun", "sh", "-c", leaveOrphan+"sleep 600")...)
	anns := c.awaitPIDs(1)
	c.run("sh", "-c", "rm pid.*")
	// Neither shedding its mark nor taking that of Ann's task keeps an orphan alive.
	for _, mark := range []string{"", "ulimit -Sx 1; ", fmt.Sprintf(`ulimit -Sx $(awk '/file locks/ {print $4}' /proc/%d/limits); `, anns[0])} {
		c.run(c.as("bob", "gfrun", "bash", "-ec", mark+leaveOrphan)...)
		c.awaitGone(c.awaitPIDs(1))
		c.run("sh", "-c", "rm pid.*")
	}
	c.fails(137, []string{"memory limit"}, c.as("bob", "gfrun", "--mem", "16M", "tail", "/dev/zero")...)
	if !alive(anns[0]) {
		t.Fatal("the orphan of a running task was killed")
	}
	c.check(ann.Process.Kill())
	c.awaitGone(anns)

	var gangs []gang
	for _, user := range []string{"ann", "bob"} {
		id := c.run(c.as(user, "gf", "submit", "--gang", "-N", "2", "sh", "-c", gangTask)...)
		gangs = append(gangs, c.awaitGang(strings.TrimSpace(id), 2))
	}
	c.awaitTurns(gangs[:1], gangs[1:])
	c.kill("n1")
	c.run("gf", "down", "--dir", c.dir)
	c.awaitGone(slices.Concat(gangs[0].pids, gangs[1].pids))
}
