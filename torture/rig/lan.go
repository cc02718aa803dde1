package rig

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// The accounts of every host. Alice and Bob exist only there, each with a home under /home.
const (
	Root  = "root"
	Alice = "alice"
	Bob   = "bob"
)

var userIDs = map[string]int{Root: 0, Alice: 2001, Bob: 2002}

// LANOptions say what hosts are wanted.
type LANOptions struct {
	// Hosts have the commands in /usr/local/bin, and Bare hosts do not.
	Hosts, Bare []string
	// Rate, such as "1gbit", limits each host's link in each direction.
	Rate string
	// SharedHomes gives all the hosts one /home, as NFS would.
	SharedHomes bool
}

// LAN is hosts on a bridge, which is in a namespace of its own and leads nowhere else. Each host has its own
// network, name, processes, /etc, /home, /root, /run, /tmp, /var/lib and /var/tmp. All share /mnt.
// Everything on them ends with Close or with this process.
type LAN struct {
	Hosts  []*Host
	dir    string
	bridge *anchor
}

// LANFor makes a LAN for the length of a test, or skips the test. The test binary is each of the commands.
func LANFor(t *testing.T, options LANOptions, commands ...string) *LAN {
	t.Helper()
	SkipUnlessPossible(t)
	dir := t.TempDir()
	bin := filepath.Join(dir, "bin")
	self, err := os.Executable()
	err = errors.Join(err, os.Mkdir(bin, 0o755))
	for _, name := range commands {
		if path := filepath.Join(bin, name); os.Link(self, path) != nil {
			err = errors.Join(err, run("cp", self, path))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	lan, err := NewLAN(dir, bin, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(lan.Close)
	return lan
}

// NewLAN keeps the hosts' files in dir, and takes their commands from bin. It needs root.
// Host i, from 1, has the addresses 10.77.0.i/24 and fd77::i/64 on eth0, and every host knows its name.
func NewLAN(dir, bin string, options LANOptions) (_ *LAN, err error) {
	l := &LAN{dir: dir}
	for i, name := range slices.Concat(options.Hosts, options.Bare) {
		l.Hosts = append(l.Hosts, &Host{
			Name: name, IPv4: netip.AddrFrom4([4]byte{10, 77, 0, byte(i + 1)}), IPv6: netip.MustParseAddr(fmt.Sprintf("fd77::%d", i+1)),
			dir: filepath.Join(dir, "hosts", name), port: "port" + strconv.Itoa(i+1),
		})
	}
	if len(l.Hosts) > 254 {
		return nil, errors.New("a LAN has at most 254 hosts")
	}
	if l.bridge, err = newAnchor(unix.CLONE_NEWNET, "ip link add bridge0 type bridge mcast_snooping 0; ip link set bridge0 up"); err != nil {
		return nil, err
	}
	var boots errgroup.Group
	for i, h := range l.Hosts {
		boots.Go(func() error {
			homes, commands := h.dir, bin
			if options.SharedHomes {
				homes = dir
			}
			if i >= len(options.Hosts) {
				commands = filepath.Join(h.dir, "bin")
			}
			if err := l.boot(h, filepath.Join(homes, "home"), commands); err != nil {
				return err
			}
			return l.plug(h, options.Rate)
		})
	}
	if err := boots.Wait(); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Host returns the host of that name, or nil.
func (l *LAN) Host(name string) *Host {
	for _, h := range l.Hosts {
		if h.Name == name {
			return h
		}
	}
	return nil
}

// Shared returns the directory that the hosts see as /mnt.
func (l *LAN) Shared() string { return filepath.Join(l.dir, "shared") }

// Close ends every process on the hosts.
func (l *LAN) Close() {
	for _, h := range l.Hosts {
		h.anchor.close()
	}
	l.bridge.close()
}

// bootScript gathers the host's directories under a new /run, since mounting each may hide where the next one is.
const bootScript = `
	name=$1 own=$2 homes=$3 bin=$4 shared=$5 hosts=$6 passwd=$7 group=$8
	mount --make-rprivate /
	mount -t proc proc /proc
	echo "$name" >/proc/sys/kernel/hostname
	mkdir -p "$own" "$homes" "$bin" "$shared"
	cd "$own"
	mkdir etc etc.work root tmp var.lib var.tmp
	chmod 1777 tmp var.tmp "$shared"
	mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc.work overlay /etc
	rm -f /etc/hosts /etc/hostname /etc/resolv.conf /etc/nsswitch.conf
	printf %s "$hosts" >/etc/hosts
	echo "$name" >/etc/hostname
	printf '%s: files\n' passwd group shadow hosts >/etc/nsswitch.conf
	printf %s "$passwd" >>/etc/passwd
	printf %s "$group" >>/etc/group
	mount -t tmpfs -o mode=755 tmpfs /run
	gather() { mkdir -p "/run/own$2"; mount --bind "$1" "/run/own$2"; places="$places $2"; }
	gather "$bin" /usr/local/bin; gather "$homes" /home; gather "$shared" /mnt
	gather root /root; gather var.lib /var/lib; gather var.tmp /var/tmp; gather tmp /tmp
	cd /
	for place in $places; do mount --move "/run/own$place" "$place"; done
	mount -t tmpfs tmpfs /dev/shm
	printf %s "$passwd" | while IFS=: read -r _ _ id _ _ home _; do mkdir -p "$home"; chown "$id:$id" "$home"; done`

func (l *LAN) boot(h *Host, homes, bin string) (err error) {
	var hosts, passwd, group strings.Builder
	hosts.WriteString("127.0.0.1 localhost\n::1 localhost\n")
	for _, other := range l.Hosts {
		fmt.Fprintf(&hosts, "%s %s\n%s %[2]s\n", other.IPv4, other.Name, other.IPv6)
	}
	for _, user := range slices.Sorted(maps.Keys(userIDs)) {
		if user != Root {
			fmt.Fprintf(&passwd, "%s:*:%d:%[2]d::%s:/bin/sh\n", user, userIDs[user], Home(user))
			fmt.Fprintf(&group, "%s:*:%d:\n", user, userIDs[user])
		}
	}
	h.anchor, err = newAnchor(namespaces|unix.CLONE_NEWUTS|unix.CLONE_NEWIPC, bootScript,
		h.Name, h.dir, homes, bin, l.Shared(), hosts.String(), passwd.String(), group.String())
	return err
}

func (l *LAN) plug(h *Host, rate string) error {
	const shape = `; [ -z "$2" ] || tc qdisc add dev "$1" root tbf rate "$2" ` + bucket
	if err := l.bridge.network(`ip link add "$1" type veth peer name eth0 netns "$3"; ip link set "$1" master bridge0 up`+shape, h.port, rate, h.anchor.pid()); err != nil {
		return err
	}
	return h.anchor.network(`ip link set lo up; ip address add "$3/24" dev "$1"; ip address add "$4/64" dev "$1" nodad; ip link set "$1" up`+shape,
		"eth0", rate, h.IPv4.String(), h.IPv6.String())
}

// Unplug takes a host off the bridge. Its processes run on.
func (l *LAN) Unplug(h *Host) (Undo, error) {
	return func() error { return l.bridge.network(`ip link set "$1" master bridge0`, h.port) }, l.bridge.network(`ip link set "$1" nomaster`, h.port)
}

// SentBytes returns how many bytes the hosts have sent, counted at their interfaces.
func (l *LAN) SentBytes() (total int64, err error) {
	for _, h := range l.Hosts {
		_, sent, err := interfaceBytes(h.anchor.pid(), "eth0")
		if err != nil {
			return 0, err
		}
		total += sent
	}
	return total, nil
}

// SkipWithout skips the test unless the programs are installed.
func SkipWithout(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s", program)
		}
	}
}
