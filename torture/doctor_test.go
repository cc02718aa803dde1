package torture

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"gridfield/client"
	"gridfield/torture/rig"
)

// diagnoses waits until gf doctor finds just the problems that the patterns match.
func (s *scene) diagnoses(patterns ...string) {
	s.Helper()
	s.check(rig.Await(func() error {
		var found client.Diagnosis
		out, failure := s.GF(s.Context(), "doctor", "--json")
		if err := json.Unmarshal(out, &found); err != nil || (failure != nil) != (len(patterns) > 0) ||
			!slices.EqualFunc(found.Problems, patterns, func(p client.Ailment, pattern string) bool {
				return regexp.MustCompile(pattern).MatchString(string(p.Kind) + ": " + p.What)
			}) {
			return fmt.Errorf("got %+v, want %q", found.Problems, patterns)
		}
		return nil
	}))
}

func TestDoctorNamesClosedPortsAndFullDisks(t *testing.T) {
	play(t, 1, 4, func(s *scene) {
		s.diagnoses()
		n := s.Nodes
		// The rig's own cuts close both kinds of port at once. The groups are those of the operator, m1 and n1.
		for _, rule := range []string{
			"add chain ip rig ports { type filter hook output priority 1; }",
			fmt.Sprintf("add rule ip rig ports meta skgid 7000 tcp dport %d reject with tcp reset", n[2].Address.Port()),
			fmt.Sprintf("add rule ip rig ports meta skgid 7002 tcp dport %d drop", n[1].Address.Port()),
			fmt.Sprintf("add rule ip rig ports udp dport %d meta skgid 7001 drop", n[3].GossipAddress.Port()),
		} {
			s.check(exec.Command("nft", rule).Run())
		}
		s.must(n[0].FillDisk())
		s.check(os.WriteFile(filepath.Join(filepath.Dir(s.Profile()), "n2", "ballast"), make([]byte, 29<<20+512<<10), 0o600))
		s.diagnoses(
			fmt.Sprintf(`^port: n1 cannot reach n2 at %s \(TCP\)`, n[1].Address),
			fmt.Sprintf(`^port: m1 cannot reach n4 at %s \(UDP\)`, n[3].GossipAddress),
			fmt.Sprintf(`^port: this machine cannot reach n3 at %s \(TCP\)`, n[2].Address),
			`^disk: the disk of n1 is full`, `^disk: the disk of n2 is nearly full`)
	})
}
