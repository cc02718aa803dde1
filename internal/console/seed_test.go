package console

import "flag"

// Every run tries the same cases, unless the command line gives another seed.
func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
}
