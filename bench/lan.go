package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"gridfield/torture/rig"
)

const (
	lanNodes = 8
	// lanSpeedUp and lanShare are the targets: against one server, and of the file's bytes that may cross the network.
	lanSpeedUp, lanShare = 10, 0.01
)

// scanOverLAN gives each node a network namespace and a link of 1 Gbit/s. The peer is the best that a single file
// server can do: bare TCP from its page cache, with no encryption or checksum.
func scanOverLAN(b *bench) (string, error) {
	if !installed(true, append([]string{"tc", "nsenter", "bash"}, rig.SSHPrograms...)...) {
		return "skipped | | | | ", nil
	}
	lan, err := b.startLAN()
	if err != nil {
		return "", err
	}
	head := lan.Host("head")
	if _, err := head.Shell(rig.Alice, `gf up --hosts "n[1-$1]"; gf put -n "$2" /mnt/web.log /; sync`, strconv.Itoa(lanNodes), strconv.Itoa(logParts)); err != nil {
		return "", err
	}
	server, err := lan.Host("n1").Listen(":9000")
	if err != nil {
		return "", err
	}
	defer server.Close()
	go serveFile(server, b.log.path)

	// counted notes the most bytes that all the interfaces have sent during one run.
	counted := func(name, script string, most *int64) *contender {
		return &contender{name: name, run: func() (time.Duration, error) {
			before, beforeErr := lan.SentBytes()
			began := time.Now()
			out, err := head.Shell(rig.Alice, script)
			took := time.Since(began)
			after, afterErr := lan.SentBytes()
			*most = max(*most, after-before)
			return took, errors.Join(err, beforeErr, afterErr, b.log.checkCounts(answer{start: []byte(out)}))
		}}
	}
	var ours, theirs int64
	peer := counted("one server", `exec bash -c 'exec grep -c status=500 </dev/tcp/$0/9000' `+lan.Host("n1").IPv4.String(), &theirs)
	// A link needs no warming.
	peer.reset = func() error { return nil }
	return race{
		ours: counted("gfrun", "exec gfrun grep -c status=500 gf:/web.log", &ours), peers: []*contender{peer},
		target: target{fmt.Sprintf("%d× the peer's speed, with under %v%% of the bytes crossing", lanSpeedUp, 100*lanShare), func(r race) string {
			ratio, size := float64(peer.median())/float64(r.ours.median()), float64(b.log.size)
			return verdict(ratio >= lanSpeedUp && float64(ours) < lanShare*size,
				fmt.Sprintf("%.1f×; %.3f%% crossed, against %.0f%%", ratio, 100*float64(ours)/size, 100*float64(theirs)/size))
		}},
	}.run(b.runs)
}

// startLAN makes a host named head and the nodes' hosts, which all see the log as /mnt/web.log.
func (b *bench) startLAN() (*rig.LAN, error) {
	if err := b.needLog(); err != nil {
		return nil, err
	}
	dir, options := filepath.Join(b.dir, "lan"), rig.LANOptions{Hosts: []string{"head"}, Rate: "1gbit"}
	for i := range lanNodes {
		options.Bare = append(options.Bare, "n"+strconv.Itoa(i+1))
	}
	b.undo = append(b.undo, func() error { return os.RemoveAll(dir) })
	lan, err := rig.NewLAN(dir, filepath.Join(b.dir, "bin"), options)
	if err != nil {
		return nil, err
	}
	b.undo = append(b.undo, func() error {
		lan.Close()
		return nil
	})
	return lan, errors.Join(os.Link(b.log.path, filepath.Join(lan.Shared(), "web.log")), lan.StartSSH())
}

// serveFile sends a file to each caller. A failure shows as a wrong count.
func serveFile(server net.Listener, path string) {
	for {
		conn, err := server.Accept()
		if err != nil {
			return
		}
		if file, err := os.Open(path); err == nil {
			_, _ = io.Copy(conn, file)
			file.Close()
		}
		conn.Close()
	}
}
