package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Both sites have loopback addresses, because those are what gf up gives its daemons.
const (
	nearHost, farHost = "127.0.0.1", "127.2.0.1"
	linkName          = "wan"
	// bucket completes tc's description of a limited link.
	bucket = "burst 1mb latency 20ms"
)

// moveFar gives nodes that are not running a network namespace of their own, joined to this one by a link of that rate.
func moveFar(nodes []*Daemon, rate string) error {
	if len(nodes) == 0 {
		return nil
	}
	// It holds the namespace open, and ends with the sandbox.
	anchor := exec.Command("sleep", "infinity")
	anchor.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := anchor.Start(); err != nil {
		return err
	}
	pid := strconv.Itoa(anchor.Process.Pid)
	enter := []string{"nsenter", "--net", "--target", pid}
	errs := []error{
		run("ip", "link", "add", linkName, "type", "veth", "peer", "name", linkName, "netns", pid),
		connect(nil, nearHost, farHost, rate), connect(enter, farHost, nearHost, rate),
	}
	for _, node := range nodes {
		node.enter, errs = enter, append(errs, node.SetAddress(farHost))
	}
	return errors.Join(errs...)
}

// connect sets up one end of the link.
func connect(enter []string, own, other, rate string) error {
	line := slices.Concat(enter, []string{"sh", "-ec", `
		ip link set lo up
		ip address del 127.0.0.1/8 dev lo
		ip address add "$2/32" dev lo
		echo 1 >"/proc/sys/net/ipv4/conf/$1/route_localnet"
		ip link set "$1" up
		ip route add "$3" dev "$1" src "$2"
		tc qdisc add dev "$1" root tbf rate "$4" ` + bucket, "connect", linkName, own, other, rate})
	return run(line[0], line[1:]...)
}

// LinkBytes returns how many bytes have crossed between the sites, in both directions together.
func LinkBytes() (int64, error) {
	in, out, err := interfaceBytes("self", linkName)
	return in + out, err
}

// interfaceBytes returns the counters of an interface in a process's network namespace.
func interfaceBytes(pid, name string) (in, out int64, err error) {
	const received, sent = 0, 8
	table, err := os.ReadFile("/proc/" + pid + "/net/dev")
	if err != nil {
		return 0, 0, err
	}
	_, row, _ := strings.Cut(string(table), name+":")
	counters := strings.Fields(row)
	if len(counters) <= sent {
		return 0, 0, fmt.Errorf("there is no interface %s", name)
	}
	in, inErr := strconv.ParseInt(counters[received], 10, 64)
	out, outErr := strconv.ParseInt(counters[sent], 10, 64)
	return in, out, errors.Join(inErr, outErr)
}
