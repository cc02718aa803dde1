package gridfield_test

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// debianPython is the one that sees Debian's modules.
const debianPython = "/usr/bin/python3"

// TestDRMAA drives libdrmaa.so with python-drmaa, and with bare C calls for what that client never sends.
func TestDRMAA(t *testing.T) {
	skipIfShort(t)
	for _, tool := range []string{"gcc", "make"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("%s is not installed", tool)
		}
	}
	if exec.Command(debianPython, "-c", "import importlib.util as u; assert u.find_spec('drmaa')").Run() != nil {
		t.Skip("python3-drmaa is not installed")
	}
	c := newCluster(t, 2)
	if out, err := exec.CommandContext(t.Context(), "make", "libdrmaa.so", "OUT="+c.work).CombinedOutput(); err != nil {
		t.Fatalf("make: %v\n%s", err, out)
	}
	scripts, err := filepath.Abs(filepath.Join("testdata", "drmaa"))
	c.check(err)
	for _, script := range []string{"jobs.py", "calls.py"} {
		c.run("env", "DRMAA_LIBRARY_PATH="+c.path("libdrmaa.so"), "HOME="+c.work, "LC_ALL=C.UTF-8", debianPython, filepath.Join(scripts, script), "-v")
	}
}
