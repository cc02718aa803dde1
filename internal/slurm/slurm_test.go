package slurm

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func current(nodes, cpus, perNode, perCPU string) (*Allocation, error) {
	return Current(func(name string) string {
		return map[string]string{
			"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": nodes, "SLURM_JOB_CPUS_PER_NODE": cpus, "SLURM_MEM_PER_NODE": perNode, "SLURM_MEM_PER_CPU": perCPU,
		}[name]
	})
}

func TestGrants(t *testing.T) {
	for _, c := range []struct{ nodes, cpus, perNode, perCPU, want string }{
		{"n[01-02],m", "4(x2),1", "", "1", "[{n01 4 4194304} {n02 4 4194304} {m 1 1048576}]"},
		{"a,b", "2,3", "2", "", "[{a 2 2097152} {b 3 2097152}]"},
		{"a", "2", "0", "", "[{a 2 0}]"},
		{"a,b", "2", "", "", "each of the job's 2 nodes"},
		{"a", "", "", "", "SLURM_JOB_CPUS_PER_NODE"},
		{"a[", "1", "", "", "SLURM_JOB_NODELIST"},
		{"a", "1", "4G", "", "want a number of megabytes"},
	} {
		if a, err := current(c.nodes, c.cpus, c.perNode, c.perCPU); !strings.Contains(fmt.Sprint(a, err), c.want) {
			t.Errorf("%v: got %v, %v", c, a, err)
		}
	}
}

func FuzzGrants(f *testing.F) {
	f.Add("n[1-3]", "4(x2),1", "", "100")
	f.Fuzz(func(t *testing.T, nodes, cpus, perNode, perCPU string) {
		a, err := current(nodes, cpus, perNode, perCPU)
		if err != nil {
			return
		}
		for _, grant := range a.Grants {
			if grant.CPUs < 1 || grant.Memory < 0 {
				t.Fatal(grant)
			}
		}
	})
}

func TestTimeLeft(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0:59": 59 * time.Second, "1:02:03": time.Hour + 123*time.Second, "2-00:00:01": 48*time.Hour + time.Second, "UNLIMITED": Forever, "INVALID": 0, "": 0,
	} {
		if got, err := parseTimeLeft(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
