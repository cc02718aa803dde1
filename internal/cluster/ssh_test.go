package cluster_test

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"strings"
	"syscall"
	"testing"

	"gridfield/torture/rig"
)

const (
	listNodes = `gf nodes | awk 'NR > 1 { print $1, $2, $3, $4 }'`
	logins    = `grep -c 'Accepted publickey' /run/sshd.log || true`
)

func sshScene(t *testing.T, options rig.LANOptions) *scene {
	s := newScene(t, options, rig.SSHPrograms)
	s.check(s.StartSSH())
	return s
}

func (s *scene) expectLogins(want string) {
	s.Helper()
	var counts []string
	for _, h := range s.Hosts[1:] {
		count, err := h.Shell(rig.Root, logins)
		s.check(err)
		counts = append(counts, strings.TrimSpace(count))
	}
	if got := strings.Join(counts, " "); got != want {
		s.Fatalf("the hosts have had %s logins, want %s", got, want)
	}
}

func TestHostsThroughTheirLife(t *testing.T) {
	s := sshScene(t, rig.LANOptions{Hosts: []string{"n3"}, Bare: []string{"n1", "n2"}})
	n1 := s.Host("n1")
	s.on(n1, `echo 'printf "Welcome, with no line break"' >.ssh/rc`)
	s.on(s.head, `printf 'Host third\nHostName n3\nRequestTTY force\nRemoteCommand tmux\n' >.ssh/config`)
	s.expect(`gf up --hosts 'n[1-2]' --sites a=1,b=1 --slots 3;`+mainJob+listNodes, "n1 a up 3 n2 b up 3")
	s.expect(`gfrun -N 2 sh -c 'echo $(id -un)@$(uname -n)' | sort`, "alice@n1 alice@n2")
	s.expectLogins("0 1 1")

	const copyOfGFD = `find . -name gfd -printf '%i %T@\n'`
	before := s.on(n1, copyOfGFD)
	s.signal(n1, syscall.SIGKILL, "gfd", "serve")
	s.eventually(`gf nodes --json | grep -o '"connected": *true' | wc -l`, "1")
	s.expect(`printf '\357\273\277# more\r\n\r\nn2\r\nalice@third site=c slots=5\r\n' >hosts.txt; gf up --hosts hosts.txt;`+listNodes, "n1 a up 3 n2 b up 3 third c up 5")
	s.expectLogins("1 2 1")
	if after, installed := s.on(n1, copyOfGFD), s.on(s.Host("n3"), copyOfGFD); before == "" || after != before || installed != "" {
		t.Errorf("gfd is copied only where it is lacking, but n1 had %q and has %q, and n3 has %q", before, after, installed)
	}
	s.refuses(`gf up --hosts n1 --slots 9`, 1, "n1 is running with 3 slots")
	s.refuses(`gf up --hosts n1 --host-dir /var/tmp`, 1, "n1 keeps its data in another directory")
	s.refuses(`gf up --hosts bob@third`, 1, "third is known as alice@third")
	s.refuses(`gf up --nodes 1`, 1, "n1 is a node on another host")

	s.expect(`gf down 2>&1 | cut -d';' -f1`, "4 daemons stopped")
	for _, h := range s.Hosts {
		if running := h.Processes("gfd"); running != nil {
			t.Errorf("%s still runs %v", h.Name, running)
		}
	}

	// A host that is lost must not keep the others down.
	s.asRoot("n2", `kill "$(cat /run/sshd.pid)"`)
	s.expect(`gf up 2>said; grep -c 'n2: .*refused.*stays down' said; gf cat /logs/access.log | cmp - /tmp/access.log`, "1")
	s.refuses(`gf down`, 1, "n2: ssh: connect to host n2")
	if running := append(n1.Processes("gfd"), s.head.Processes("gfd")...); running != nil {
		t.Errorf("still running: %v", running)
	}
}

func TestHostsThatShareTheirHomes(t *testing.T) {
	s := sshScene(t, rig.LANOptions{Hosts: []string{"n1", "n2"}, SharedHomes: true})
	const dir = `it's "a" $(touch pwned) ` + "`touch pwned`" + `; \n *`
	s.expect(`gf up --hosts "n1,$2" --listen "$3" --host-dir "$1";`+mainJob+`ls "$1" | wc -l; find . /tmp -name pwned; gf nodes | grep -c '\[fd77::'`,
		"2 2", dir, s.Host("n2").IPv6.String(), s.head.IPv6.String())
	// A host that comes back empty joins anew.
	s.expect(`gf down; rm -r "$1"/*-n1; gf up; gfrun -N 2 uname -n | sort`, "n1 n2", dir)
	s.on(s.head, `gf cat /logs/access.log | cmp - /tmp/access.log`)
	s.expect(`gf node rm --force n1; gf up; grep -c login ~/.local/share/gridfield/hosts.json`, "1")
	s.refuses(`gf up --hosts n1 --host-dir it*`, 1, "n1 holds a node that has been removed")
}

func TestHostsComeBackAfterTheirCertificatesExpired(t *testing.T) {
	s := sshScene(t, rig.LANOptions{Hosts: []string{"n1"}})
	s.on(s.head, `gf up --hosts n1; echo kept | gf put - /kept; gf config set certificate.life 5s`)
	s.check(rig.Await(func() error {
		_, err := s.Host("n1").Shell(rig.Alice, `grep -r --include=log 'renewed the certificate' .`)
		return err
	}))
	s.expect(`gf down; sleep 5; gf up --set certificate.life=1h; gf cat /kept`, "kept")
}

func TestHostsForOneCommand(t *testing.T) {
	s := sshScene(t, rig.LANOptions{Hosts: []string{"n1"}, Bare: []string{"n2"}})
	s.expect(`gf up --hosts n1,n2 -- sh -ec "$1 exit 7" || echo $?`, "7", mainJob)
	s.check(s.traces(s.Hosts...))

	wait := s.background(`exec gf up --hosts n1,head -- sh -c 'touch ready; exec gfrun -N 2 sleep 600'`)
	s.eventually(`ls ready 2>&1 || true`, "ready")
	s.signal(s.head, syscall.SIGKILL, "gf", "up")
	wait()
	s.check(rig.Await(func() error { return s.traces(s.Hosts...) }))
	if tasks := s.Host("n1").Processes("sleep"); tasks != nil {
		t.Errorf("a task is left: %v", tasks)
	}
}

func TestAHostThatFailsLeavesNothing(t *testing.T) {
	s := sshScene(t, rig.LANOptions{Hosts: []string{"good"}, Bare: []string{"bad"}})
	fails := func(script string, code int, complaint string) {
		t.Helper()
		s.refuses(script, code, complaint)
		s.check(s.traces(s.Hosts...))
	}
	const up = `gf up --dir gf-cluster --hosts good,bad`
	fails(up+`,nowhere`, 1, "nowhere: ssh: Could not resolve hostname")
	fails(up+` --ssh 'ssh -p 23'`, 1, "Connection refused")
	fails(up+` --ssh 'ssh -o UserKnownHostsFile=/dev/null'`, 1, "Host key verification failed")
	fails(up+` --ssh no-such-ssh`, 1, "no-such-ssh")
	fails(`gf up --dir gf-cluster --hosts good,nobody@bad`, 1, "Permission denied")
	fails(`gf up --hosts=-oProxyCommand=false`, 2, "is not a host's name")
	fails(up+` --sites a=3`, 2, "--sites has 3 nodes, for 2 hosts")
	fails(up+` --listen 10.77.0.2`, 2, "want one of this machine's addresses")
	fails(up+` --host-dir /usr/gf`, 1, "Permission denied")

	s.asRoot("bad", `mount -t tmpfs -o size=1m,mode=1777 tmpfs /var/tmp`)
	fails(up+` --host-dir /var/tmp/gf/deep`, 1, "No space left")
	s.asRoot("bad", `mount -o remount,size=1g,noexec /var/tmp`)
	fails(up+` --host-dir /var/tmp`, 1, "bad: programs may not run in /var/tmp")

	// In a cluster that is running, the good host gives back the name that it took.
	s.asRoot("bad", `nft add table inet wall; nft add chain inet wall in '{ type filter hook input priority 0; }'
		nft add rule inet wall in 'tcp dport != 22 tcp flags == syn reject with tcp reset'`)
	s.on(s.head, `gf up --nodes 1`)
	s.refuses(`gf up --hosts good`, 1, "first run: gf down")
	s.on(s.head, `gf down; gf up --listen head`)
	s.refuses(`gf up --hosts good,bad`, 1, "bad: the leader cannot reach this machine")
	s.check(s.traces(s.Hosts[1:]...))
	s.expect(`gf nodes | awk 'NR > 1 { print $1, $3 }'`, "n1 up")
}

func TestAHostOfAnotherArchitectureGetsItsOwnBuild(t *testing.T) {
	s := sshScene(t, rig.LANOptions{Bare: []string{"other"}})
	s.asRoot("other", `printf '#!/bin/sh\n[ $1 = -m ] && echo riscv64 || echo Linux\n' >/usr/local/bin/uname; chmod 755 /usr/local/bin/uname`)
	s.refuses(`gf up --hosts other -- true`, 1, "other: it needs gfd for linux/riscv64; put that build at /usr/local/bin/gfd-linux-riscv64")

	// A header is enough to be chosen and copied, though not to run.
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_RISCV), Version: 1}
	build, err := binary.Append(nil, binary.LittleEndian, header)
	s.check(err)
	s.check(os.WriteFile(s.head.Path("/usr/local/bin/gfd-linux-riscv64"), build, 0o755))
	s.asRoot("other", `printf '#!/bin/sh\ntee /tmp/summed | /usr/bin/sha256sum\n' >/usr/local/bin/sha256sum; chmod 755 /usr/local/bin/sha256sum`)
	s.refuses(`gf up --hosts other -- true`, 1, "other: ")
	if arrived, err := os.ReadFile(s.Host("other").Path("/tmp/summed")); string(arrived) != string(build) {
		t.Errorf("%d bytes arrived, not the other build: %v", len(arrived), err)
	}
	s.check(s.traces(s.Hosts...))
}
