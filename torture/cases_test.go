package torture

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gridfield/client"
	"gridfield/torture/rig"
)

var cutLength = flag.Duration("cut", 0, "the least time for which TestLongPartition cuts its node off")

var nodeName = regexp.MustCompile(`\bn[0-9]+\b`)

// scene is a small cluster for a test of one fault.
type scene struct {
	*testing.T
	*rig.Cluster
	client *client.Client
	serial int64
}

func play(t *testing.T, metas, nodes int, script func(*scene)) {
	rig.Sandboxed(t, func() {
		s := &scene{T: t}
		var err error
		s.Cluster, err = rig.Start(rig.Options{Metas: metas, Nodes: nodes, DiskSize: 32 << 20, Settings: []string{"repair.delay=1s"}})
		s.check(err)
		defer func() {
			if len(s.Crashes) > 0 {
				t.Error(<-s.Crashes)
			}
			if t.Failed() {
				t.Log(s.KeepLogs(t.Name() + "-"))
			}
		}()
		s.client, err = client.FromProfile(s.Profile())
		s.check(err)
		script(s)
	})
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) must(undo rig.Undo, err error) rig.Undo {
	s.Helper()
	s.check(err)
	return undo
}

func (s *scene) put(path string, options client.PutOptions) (keptFile, error) {
	s.serial++
	f := keptFile{path, newVersion(s.serial, 2<<20), true}
	return f, f.version.put(s.Context(), s.client, path, options)
}

// putSpread stores a file that has fragments on every node that can take them.
func (s *scene) putSpread(path string) keptFile {
	s.Helper()
	f, err := s.put(path, client.PutOptions{Fragments: 2 * len(s.Nodes)})
	s.check(err)
	return f
}

func (s *scene) where(path string) []client.Fragment {
	s.Helper()
	fragments, err := rig.Query[[]client.Fragment](s.Context(), s.Cluster, "where", path)
	s.check(err)
	return fragments
}

// twoCopiesAwayFrom fails unless each fragment has two good copies that are listed, and not on that node.
func (s *scene) twoCopiesAwayFrom(node *rig.Daemon, path string) error {
	for _, f := range s.where(path) {
		if len(f.Nodes) != 2 || slices.Contains(f.Nodes, node.Name) || !s.Daemon(f.Nodes[0]).Holds(f) || !s.Daemon(f.Nodes[1]).Holds(f) {
			return fmt.Errorf("fragment %d of %s is listed on %v, and good on %v", f.Index, path, f.Nodes, s.Holders(f))
		}
	}
	return nil
}

func (s *scene) awaitReplicas(want int) {
	s.Helper()
	s.check(rig.Await(func() error {
		var all []string
		for _, node := range s.Nodes {
			all = append(all, node.Replicas()...)
		}
		if len(all) != want {
			return fmt.Errorf("the disks hold %d replicas, not %d", len(all), want)
		}
		return nil
	}))
}

func (s *scene) absent(path string) {
	s.Helper()
	if _, err := s.client.Stat(s.Context(), path); !errors.Is(err, fs.ErrNotExist) {
		s.Fatalf("%s should not exist; got error %v", path, err)
	}
}

func TestFullDisk(t *testing.T) {
	play(t, 1, 3, func(s *scene) {
		old := s.putSpread("/old")
		undos := []rig.Undo{s.must(s.Nodes[0].FillDisk())}
		elsewhere := s.putSpread("/elsewhere")
		s.check(s.twoCopiesAwayFrom(s.Nodes[0], elsewhere.path))
		replicas := 2 * (len(s.where(old.path)) + len(s.where(elsewhere.path)))

		undos = append(undos, s.must(s.Nodes[1].FillDisk()), s.must(s.Nodes[2].FillDisk()))
		for _, path := range []string{"/refused", old.path} {
			_, err := s.put(path, client.PutOptions{Fragments: 6})
			// With two of three full, the third cannot make two copies, and need not be tried.
			if !errors.Is(err, client.ErrNoSpace) || len(slices.Compact(slices.Sorted(slices.Values(nodeName.FindAllString(err.Error(), -1))))) < 2 {
				t.Fatalf("a put to full disks should name them; got %v", err)
			}
		}
		s.absent("/refused")
		s.awaitReplicas(replicas)
		s.check(errors.Join(old.verify(t.Context(), s.client), elsewhere.verify(t.Context(), s.client)))

		_, err := s.GF(t.Context(), "rm", old.path, elsewhere.path)
		s.check(err)
		s.awaitReplicas(0)
		for _, undo := range undos {
			s.check(undo())
		}
		s.check(s.putSpread("/again").verify(t.Context(), s.client))
	})
}

func TestLongPartition(t *testing.T) {
	play(t, 1, 4, func(s *scene) {
		kept, doomed := s.putSpread("/kept"), s.putSpread("/doomed")
		away, moved := s.Nodes[0], s.Nodes[1]
		if !slices.ContainsFunc(s.where(doomed.path), away.Holds) {
			t.Fatalf("%s holds nothing of %s", away.Name, doomed.path)
		}
		heal := s.must(s.Network.Cut(rig.Both(away.Name, append(namesOf(s.Daemons()), rig.Clients)...)...))
		longEnough := time.After(*cutLength)
		s.check(rig.Await(func() error { return s.twoCopiesAwayFrom(away, kept.path) }))
		if state := s.node(away).State; state != client.NodeDown {
			t.Fatalf("%s is cut off, and %s", away.Name, state)
		}
		s.check(s.client.Remove(t.Context(), doomed.path))
		<-longEnough

		s.check(heal())
		s.check(rig.Await(s.Ready))
		s.awaitReplicas(2 * len(s.where(kept.path)))
		s.absent(doomed.path)

		// Only this node's own replica can serve this file, so reading it shows that the node is credited with its disk.
		only, err := s.put("/only", client.PutOptions{Copies: 1, On: []string{moved.Name}})
		s.check(err)
		restart := s.must(moved.Kill())
		s.check(moved.SetAddress("127.0.0.77"))
		s.check(restart())
		s.check(rig.Await(s.Ready))
		if address := s.node(moved).Address; !strings.HasPrefix(address, "127.0.0.77:") {
			t.Fatalf("%s is listed at %s", moved.Name, address)
		}
		s.check(errors.Join(only.verify(t.Context(), s.client), kept.verify(t.Context(), s.client)))
		var out bytes.Buffer
		_, err = s.client.Run(t.Context(), client.Job{Args: []string{"/bin/sh", "-c", "echo $GF_NODE"}, Hosts: []string{away.Name, moved.Name}, Stdout: &out})
		if ran := slices.Sorted(strings.FieldsSeq(out.String())); err != nil || !slices.Equal(ran, []string{away.Name, moved.Name}) {
			t.Fatalf("a job for both nodes ran on %v: %v", ran, err)
		}
		s.awaitReplicas(2*len(s.where(kept.path)) + 1)
		s.absent(doomed.path)
	})
}

func (s *scene) node(d *rig.Daemon) client.Node {
	s.Helper()
	nodes, err := s.client.Nodes(s.Context())
	s.check(err)
	return nodes[slices.IndexFunc(nodes, func(n client.Node) bool { return n.Name == d.Name })]
}
