package state

import "flag"

// Every run tries the same cases, unless the command line gives another seed.
func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	// It takes a long history to build a tree with links, modes and quotas.
	_ = flag.Set("rapid.steps", "80")
	_ = flag.Set("rapid.checks", "50")
}
