// Package remote starts a node on another host, through the stdin and stdout of one ssh or srun.
//
// A shell script arrives first, says what the host is, and takes gfd if it lacks it. It then runs "gfd host", which
// reads an Order and each Step. The end of stdin undoes whatever has not been kept.
package remote

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// Lifetime says what becomes of a node when its session ends.
type Lifetime string

// The lifetimes.
const (
	// Stays has it run on.
	Stays Lifetime = "stays"
	// Tethered stops it, and keeps its data.
	Tethered Lifetime = "tethered"
	// Temporary stops it, and deletes its data.
	Temporary Lifetime = "temporary"
	// Lent is Temporary, after it has drained and left the cluster.
	Lent Lifetime = "lent"
)

// Order describes the node that a host is to have. A zero Site, Slots or Memory keeps what it had.
type Order struct {
	// Stop asks only that the node be stopped.
	Stop bool `json:"stop,omitempty"`

	Name     string   `json:"name"`
	Token    string   `json:"token"`
	Site     string   `json:"site"`
	Slots    int      `json:"slots"`
	Memory   int64    `json:"memory"`
	Lifetime Lifetime `json:"lifetime"`
	// Drain is how long a lent node may take to leave.
	Drain time.Duration `json:"drain"`
	// Orphan is a temporary cluster's directory on OrphanHost. A node there deletes it, if its daemons stop too.
	Orphan     string `json:"orphan"`
	OrphanHost string `json:"orphan_host"`
}

// Step is a line that follows the order.
type Step string

// The steps, in their order.
const (
	Start Step = "start"
	Keep  Step = "keep"
)

// News is the first word of a line from the host.
type News string

// The kinds of news.
const (
	hello News = "hello"
	send  News = "send"
	// Listening asks for the order.
	Listening News = "listening"
	Enrolled  News = "enrolled"
	// Started and Stopped come with the daemon's process ID, or 0 if there was nothing to do.
	Started News = "started"
	Stopped News = "stopped"
	Kept    News = "kept"
	Failed  News = "failed"
)

// marker tells news from whatever a user's login scripts print.
const marker = "gridfield: "

// Tell writes one line of news.
func Tell(w io.Writer, news News, detail string) {
	fmt.Fprintf(w, "%s%s %s\n", marker, news, strings.ReplaceAll(detail, "\n", "; "))
}
