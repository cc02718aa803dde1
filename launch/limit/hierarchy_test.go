package limit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func writeFiles(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

func TestFindsItsOwnCgroupsAndTheirLimit(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{
		"v2/a/b/cgroup.controllers": "cpuset memory\n", "v2/a/b/memory.max": "max\n", "v2/a/memory.max": "700\n",
		"memory/memory.limit_in_bytes": "500\n", "memory.max": "1\n",
	})
	mounts := strings.ReplaceAll(`1 0 0:1 / DIR/v2 rw shared:1 - cgroup2 cgroup2 rw
2 0 0:2 / DIR/cpuset rw - cgroup cgroup rw,cpuset
3 0 0:3 / DIR/cpu rw - cgroup cgroup rw,cpu,cpuacct
4 0 0:4 /box DIR/memory rw - cgroup cgroup rw,memory
`, "DIR", dir)
	for memberships, want := range map[string]string{
		"0::/a/b\n":    "/v2/a/b [memory] 700",
		"0::/../a/b\n": "1000",
		"3:cpuset:/\n2:cpu,cpuacct:/x:y\n1:memory:/box\n0::/\n": "/cpu/x:y [cpu] /memory [memory] 500",
		"1:memory:/boxes\n": "1000",
	} {
		got, found := "", findHierarchies(memberships, mounts)
		for _, h := range found {
			got += fmt.Sprintf("%s %v ", strings.TrimPrefix(h.own, dir), h.controllers())
		}
		if got += fmt.Sprint(lowestLimit(found, 1000)); got != want {
			t.Errorf("%q gave %q, want %q", memberships, got, want)
		}
	}
}

// This needs no controller, so it also runs where those belong to version 1.
func TestTaskIsBornInItsVersion2Cgroup(t *testing.T) {
	r := newRig(t, false)
	_, path, _ := strings.Cut(readText("/proc/self/cgroup"), "0::")
	h := locate(readText("/proc/self/mountinfo"), "", strings.TrimSpace(path))
	if h == nil || unix.Access(h.own, unix.W_OK) != nil || !canStartIn(h.own) {
		t.Skip("this process may not start others in version 2 cgroups")
	}
	g := &cgroup{parts: []part{{h, filepath.Join(h.own, prefixOf(r.dir)+"1")}}}
	must(t, os.Mkdir(g.parts[0].dir, 0o755))
	defer func() { must(t, g.remove()) }()
	process, err := g.start(r.runner, shell(r.dir, "grep -q "+prefixOf(r.dir)+" /proc/self/cgroup", [3]int{0, 1, 2}))
	must(t, err)
	if <-process.Done(); process.Status() != 0 {
		t.Errorf("status %x", process.Status())
	}
}
