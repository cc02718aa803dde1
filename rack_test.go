package gridfield_test

import (
	"encoding/json"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"gridfield/client"
	"gridfield/torture/rig"
)

// rack is hosts that share no files, on which an admin follows docs/install.md.
type rack struct {
	*testing.T
	*rig.LAN
}

func newRack(t *testing.T) rack {
	skipIfShort(t)
	t.Parallel()
	return rack{t, rig.LANFor(t, rig.LANOptions{Hosts: []string{"head", "one", "two", "desk"}}, "gf", "gfrun", "gfd")}
}

func (r rack) on(host, user, script string, args ...string) string {
	r.Helper()
	out, err := r.Host(host).Shell(user, script, args...)
	if err != nil {
		r.Fatal(err)
	}
	return out
}

func (r rack) refused(host, script, phrase string) {
	r.Helper()
	if said := r.on(host, rig.Root, "if { "+script+"; } 2>&1; then echo; echo; fi"); !strings.Contains(said, phrase) || strings.Count(said, "\n") != 1 {
		r.Fatalf("%s said %q, want one line with %q", script, said, phrase)
	}
}

const (
	serveHere   = `gfd serve "$@" >>serve.log 2>&1 </dev/null &`
	awaitLeader = `until gf status >/dev/null 2>&1; do sleep 0.05; done`
)

// awaitAddresses waits until those are the hosts of the connected nodes, in the order of "gf nodes".
func (r rack) awaitAddresses(user string, want ...string) {
	r.Helper()
	var hosts []string
	if !poll(func() bool {
		var nodes []client.Node
		hosts = nil
		_ = json.Unmarshal([]byte(r.on("head", user, "gf nodes --json")), &nodes)
		for _, node := range nodes {
			if host, port, _ := net.SplitHostPort(node.Address); node.Connected && port == "7612" {
				hosts = append(hosts, host)
			}
		}
		return slices.Equal(hosts, want)
	}) {
		r.Fatalf("the nodes are at %v, want %v:\n%s", hosts, want, r.on("two", user, "cat serve.log"))
	}
}

// mainJob is run from a host with nothing but a profile.
func (r rack) mainJob(user, profile string) {
	r.Helper()
	log := makeLog(300_000)
	if err := os.WriteFile(r.Host("desk").Path("/tmp/access.log"), []byte(log), 0o644); err != nil {
		r.Fatal(err)
	}
	got := r.on("desk", user, `printf %s "$1" >profile.json; export GF_CONFIG=profile.json
		gf put -n 8 /tmp/access.log access.log
		gfrun awk '$2 == "ERROR"' gf:access.log`, profile)
	want := slices.DeleteFunc(strings.SplitAfter(log, "\n"), func(line string) bool { return !strings.Contains(line, " ERROR ") })
	if got != strings.Join(want, "") {
		r.Fatalf("the job printed %d bytes that are not the log's errors", len(got))
	}
	hosts := strings.Fields(r.on("desk", user, `GF_CONFIG=profile.json gfrun sh -c 'uname -n' gf:access.log | sort -u`))
	if len(hosts) < 2 || slices.Contains(hosts, "desk") {
		r.Fatalf("the tasks ran on %v", hosts)
	}
}

func TestRackOverIPv4(t *testing.T) {
	r := newRack(t)
	// Debian gives a machine's own name a loopback address.
	r.on("head", rig.Root, `grep -vw head /etc/hosts >hosts; echo 127.0.1.1 head >>hosts; cat hosts >/etc/hosts`)
	for _, host := range r.Hosts {
		r.on(host.Name, rig.Root, `ip -6 address flush dev eth0; sed -i /^fd77/d /etc/hosts`)
	}
	r.on("head", rig.Root, `ip address add 10.1.0.1/24 dev eth0`)
	r.on("one", rig.Root, `ip address add 10.2.0.2/24 dev eth0`)
	r.refused("head", "gfd init", "[10.1.0.1 10.77.0.1]")
	r.refused("head", "gfd init --listen head", "only this machine")
	r.refused("head", "gfd init --advertise head", "stands for loopback")
	r.on("head", rig.Root, `ip address del 10.1.0.1/24 dev eth0`)
	r.on("head", rig.Root, "test ! -e /var/lib/gridfield; gfd init --advertise head; "+serveHere+awaitLeader+"; gf token >/mnt/token")
	r.refused("one", "gfd join - --advertise 10.2.0.2 </mnt/token", "the leader cannot reach this machine at 10.2.0.2:7612")
	r.refused("one", "gfd join - --listen 127.0.0.1 </mnt/token", "other machines could not reach")
	for _, host := range []string{"one", "two"} {
		r.on(host, rig.Root, "test ! -e /var/lib/gridfield; gfd join - </mnt/token; "+serveHere)
	}
	r.on("head", rig.Root, "gfd join - </mnt/token")
	r.refused("head", "gfd serve", "two daemons")
	r.on("head", rig.Root, serveHere, "--dir", "/var/lib/gridfield/node")
	r.awaitAddresses(rig.Root, "10.77.0.2", "10.77.0.3", "10.77.0.1")
	profile := r.on("head", rig.Root, "gf user add alice --account alice --profile alice.json; cat alice.json")
	r.mainJob(rig.Alice, profile)

	r.on("two", rig.Root, "ip address del 10.77.0.3/24 dev eth0; ip address add 10.77.0.33/24 dev eth0")
	r.awaitAddresses(rig.Root, "10.77.0.2", "10.77.0.33", "10.77.0.1")
	r.mainJob(rig.Alice, profile)
	r.on("head", rig.Root, `echo two >nodes; test "$(gfrun -H nodes uname -n)" = two`)
}

func TestRackOverIPv6WithoutRoot(t *testing.T) {
	r := newRack(t)
	for _, host := range r.Hosts {
		r.on(host.Name, rig.Root, "ip -4 address flush dev eth0")
	}
	r.on("head", rig.Alice, "gfd init; "+serveHere+awaitLeader+"; gf token >/mnt/token; gf token --meta >/mnt/meta")
	r.on("one", rig.Alice, "gfd join - </mnt/token; "+serveHere)
	r.on("two", rig.Alice, "gfd join - --listen '[fd77::3]' </mnt/token; "+serveHere)
	r.on("one", rig.Alice, "gfd join - </mnt/meta; "+serveHere, "--dir", ".local/share/gridfield/meta")
	r.awaitAddresses(rig.Alice, "fd77::2", "fd77::3")
	r.on("head", rig.Alice, `until gf meta | grep -q 'meta2 *follower *reachable *\[fd77::2\]:7610'; do sleep 0.05; done`)
	r.mainJob(rig.Bob, r.on("head", rig.Alice, "cat .config/gridfield/profile.json"))
	if logs := r.on("one", rig.Alice, "cat serve.log") + r.on("two", rig.Alice, "cat serve.log"); strings.Contains(logs, "gossip") {
		t.Errorf("gossip had trouble:\n%s", logs)
	}
}
