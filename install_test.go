package gridfield_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gridfield/internal/version"
)

// mainJob is the README's, checked against the same program on the local file.
const mainJob = `set -e
awk 'BEGIN { for (i = 1; i <= 20000; i++) print "a b c d e f g", i, (i % 97 ? 200 : 404) }' >access.log
gf put -n 8 access.log /logs/
gfrun awk '$9 == 404' gf:/logs/access.log >found
[ -s found ]
awk '$9 == 404' access.log | cmp - found
`

// commitSource makes a repository of the source as it is now, whether or not that is committed, or in git at all.
const commitSource = `git init -q origin
tar -C "$0" --exclude=.git --exclude=./dist --exclude=./bin -cf - . | tar -C origin -xf -
git -C origin add -A
git -C origin -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit -qm source
git -C origin -c tag.gpgsign=false tag v1.2.3
git clone -q "file://$PWD/origin" clone`

// installed returns a fresh directory for commands, in which only the programs in bin are Gridfield's.
func installed(t *testing.T, bin string) (c *cluster, sh func(script string, args ...string) string) {
	c = &cluster{T: t, work: t.TempDir()}
	c.write("job.sh", mainJob)
	return c, func(script string, args ...string) string {
		t.Helper()
		return c.run(append([]string{"env", "-u", "GF_CONFIG", "PATH=" + bin + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + c.work, "sh", "-ec", script}, args...)...)
	}
}

func checkInstalled(t *testing.T, bin, commit string) {
	c, sh := installed(t, bin)
	for _, command := range []string{"gf", "gfrun", "gfd"} {
		var built version.Build
		c.check(json.Unmarshal([]byte(sh(command+" --version --json")), &built))
		if built.Version != "v1.2.3" || built.Commit != commit || built.Modified {
			t.Errorf("%s is %+v", command, built)
		}
	}
	c.same(sh(`gf up --nodes 2 -- sh -ec 'sh job.sh; (gf nodes; gf meta) | grep -c " v1.2.3$"'`), "3\n")
}

func TestInstalled(t *testing.T) {
	skipIfShort(t)
	skipWithout(t, "git")
	skipWithout(t, "make")
	t.Parallel()
	source, err := os.Getwd()
	c := &cluster{T: t, work: t.TempDir()}
	c.check(err)
	c.run("sh", "-ec", commitSource, source)
	commit := strings.TrimSpace(c.run("git", "-C", "clone", "rev-parse", "HEAD"))
	// The builds differ only in what the linker does, so the source is compiled once.
	inClone := func(script string) string {
		return c.compile("env", "GOFLAGS=-buildvcs=auto", "CGO_ENABLED=0", "GOBIN="+c.path("go"), "sh", "-ec", "cd clone; "+script)
	}
	inClone("go install -tags urfave_cli_no_docs -ldflags='-s -w' ./cmd/...")
	inClone("make dist DIST='-only linux/" + runtime.GOARCH + " -trimpath=false'; cd dist; sha256sum -c SHA256SUMS; cp * ../..")
	t.Run("quick start", func(t *testing.T) { checkQuickStart(t, c.path("clone")) })
	dirty := inClone("echo >>README.md; go build -tags urfave_cli_no_docs -ldflags='-s -w' -o .. ./cmd/gfrun; ../gfrun --version")
	if !strings.Contains(dirty, "v1.2.3+dirty (commit "+commit[:12]+" with changes") {
		t.Errorf("built from a changed tree: %s", dirty)
	}
	c.run("rm", "-rf", "clone", "origin")

	t.Run("go install", func(t *testing.T) { checkInstalled(t, c.path("go"), commit) })
	t.Run("archive", func(t *testing.T) {
		c := &cluster{T: t, work: c.work}
		c.run("sh", "-ec", "mkdir local; tar -C local --strip-components=1 -xf gridfield-1.2.3-linux-*.tar.gz")
		checkInstalled(t, c.path("local/bin"), commit)
		checkManual(t, c.path("local"))
	})
	t.Run("deb", func(t *testing.T) {
		skipWithout(t, "dpkg")
		c := &cluster{T: t, work: c.work}
		dpkg := "PATH=$PATH:/usr/sbin:/sbin dpkg --root=$PWD/root --log=$PWD/dpkg.log --force-script-chrootless --force-not-root "
		c.run("sh", "-ec", "mkdir -p root/var/lib/dpkg; "+dpkg+"-i gridfield_1.2.3_*.deb")
		c.same(c.run("sh", "-ec", dpkg+"--verify gridfield 2>&1"), "")
		checkInstalled(t, c.path("root/usr/bin"), commit)
		t.Run("units", func(t *testing.T) {
			skipWithout(t, "systemd-analyze")
			skipWithout(t, "ip")
			if exec.Command("unshare", "--mount", "--net", "mount", "-t", "overlay", "-o", "lowerdir=/etc:/usr", "test", c.work).Run() != nil {
				t.Skip("this needs root, with the right to mount overlays")
			}
			_, sh := installed(t, "/nowhere")
			sh(`exec unshare --mount --net --pid --fork --kill-child --mount-proc sh "$0" "$1" job.sh`, filepath.Join(source, "testdata/units.sh"), c.path("root"))
		})
		c.run("sh", "-ec", dpkg+"--purge gridfield; [ ! -e root/usr ]")
	})
}

func checkManual(t *testing.T, prefix string) {
	c, sh := installed(t, prefix+"/bin")
	c.same(sh(`bash -c '. "$0/share/bash-completion/completions/gf"; COMP_LINE="gf resta" COMP_POINT=8; _gridfield; echo $COMPREPLY' "$0"`, prefix), "restart\n")
	skipWithout(t, "groff")
	c.same(sh(`zcat "$0"/share/man/man1/* | groff -man -Tutf8 -ww -z 2>&1`, prefix), "")
	for page, phrase := range map[string]string{"gf": "restart", "gf-put": "--fragment-size", "gf-flow-run": "--dir", "gfrun": "-d' ' -f1", "gfd-join": "--disk DIR"} {
		if text := sh(`zcat "$0" | groff -man -Tascii -P-cbou`, prefix+"/share/man/man1/"+page+".1.gz"); !strings.Contains(text, phrase) {
			t.Errorf("%s lacks %q:\n%s", page, phrase, text)
		}
	}
}
