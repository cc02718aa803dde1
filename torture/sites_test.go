package torture

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gridfield/client"
	"gridfield/torture/rig"
)

func TestTheSlowLinkIsCrossedOnce(t *testing.T) {
	for _, tool := range []string{"tc", "nsenter"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("needs %s, to join two namespaces by a limited link", tool)
		}
	}
	rig.Sandboxed(t, func() {
		s := &scene{T: t}
		var err error
		s.Cluster, err = rig.Start(rig.Options{Metas: 1, Nodes: 10, FarNodes: 8, LinkRate: "1gbit", DiskSize: 1 << 30})
		s.check(err)
		s.client, err = client.FromProfile(s.Profile())
		s.check(err)

		ballast := make([]byte, 100e6)
		_, _ = rand.NewChaCha8([32]byte{}).Read(ballast)
		program := append([]byte("#!/bin/sh\nexec cksum <\"$0\"\n"), ballast...)
		s.check(os.WriteFile(filepath.Join(s.Work, "program"), program, 0o700))
		s.check(os.WriteFile(filepath.Join(s.Work, "note"), nil, 0o600))
		// The nodes share this filesystem, and would run the caller's own file if nothing else were shipped.
		s.crossesOnce("a program", program, client.Job{Args: []string{"./program"}, Dir: s.Work, Ship: []string{"note"}, Ranks: 10})

		input := ballast[:20e6]
		s.check(os.WriteFile(filepath.Join(s.Work, "input"), input, 0o600))
		_, err = s.GF(t.Context(), "put", "--split", "fixed:1000", "-n", "5", "--on", "n1,n2", "input", "/")
		s.check(err)
		s.crossesOnce("an input", input, client.Job{Args: []string{"sh", "-c", `cksum <"$0"`, "gf:/input"}, Site: "far", Ranks: 8})

		_, err = s.GF(t.Context(), "put", "--split", "fixed:1000", "-n", "5", "--on", "n1,n2", "input", "/shared")
		s.check(err)
		s.check(os.WriteFile(filepath.Join(s.Work, "sum"), []byte("#!/bin/sh\ncksum <\"$1\"\n"), 0o700))
		s.crossesOnce("an input of two subjobs", input, client.Job{Dir: s.Work, Site: "far", Subjobs: []client.Subjob{
			{Args: []string{"sh", "-c", `cksum <"$0"`, "gf:/shared"}, Ranks: 4}, {Args: []string{"./sum", "gf:/shared"}, Ranks: 4},
		}})
	})
}

// crossesOnce runs a job whose ranks each print the cksum of data.
func (s *scene) crossesOnce(what string, data []byte, job client.Job) {
	cksum := exec.Command("cksum")
	cksum.Stdin = bytes.NewReader(data)
	sum, err := cksum.Output()
	s.check(err)
	before, err := rig.LinkBytes()
	s.check(err)
	var out strings.Builder
	job.Env, job.Stdout, job.Stderr = os.Environ(), &out, s.Output()
	info, err := s.client.Run(s.Context(), job)
	s.check(err)
	if want := strings.Repeat(string(sum), info.TaskCount); out.String() != want {
		s.Fatalf("%s: the ranks printed %q, want %q", what, &out, want)
	}
	after, err := rig.LinkBytes()
	s.check(err)
	copies := float64(after-before) / float64(len(data))
	if s.Logf("%s: %.3f copies crossed", what, copies); copies < 1 || copies >= 1.1 {
		s.Fail()
	}
}
