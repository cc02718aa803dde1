package torture

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"gridfield/internal/cli/gf"
	"gridfield/internal/cli/gfd"
	"gridfield/torture/rig"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the faults and operations")
	faults = flag.Int("faults", 0, "end after this many faults, and not after -length")
	length = flag.Duration("length", 23*time.Second, "how long faults go on")
	keep   = flag.Bool("keep", false, "keep the logs after a success too")
	metas  = flag.Int("metas", 3, "how many metadata servers there are")
)

func TestMain(m *testing.M) {
	os.Exit(rig.Main(m, map[string]func([]string) int{"gf": gf.Main, "gfd": gfd.Main}))
}

func TestTorture(t *testing.T) {
	rig.Sandboxed(t, func() {
		if err := Run(Config{Seed: *seed, Faults: *faults, Length: *length, Metas: *metas, KeepLogs: *keep}, t.Output()); err != nil {
			t.Fatal(err)
		}
	})
}

func TestScheduleFollowsFromItsSeed(t *testing.T) {
	start := func(seed uint64) (first []fault) {
		for f := range schedule(seed) {
			if first = append(first, f); len(first) == len(deck)+1 {
				break
			}
		}
		return first
	}
	if !slices.Equal(start(1), start(1)) || slices.Equal(start(1), start(2)) {
		t.Error("a schedule must depend on its seed, and on nothing else")
	}
	for _, kind := range deck {
		if !slices.ContainsFunc(start(1), func(f fault) bool { return f.kind == kind }) {
			t.Errorf("the first round lacks: %s", kind)
		}
	}
}
