package rig

import (
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
)

// The programs that StartSSH and StartSlurm need.
var (
	SSHPrograms   = []string{"/usr/sbin/sshd", "ssh", "ssh-keygen"}
	SlurmPrograms = []string{"/usr/sbin/munged", "/usr/sbin/slurmctld", "/usr/sbin/slurmd", "sbatch"}
)

// onEach runs a script as root on all the hosts at once.
func onEach(hosts []*Host, script string, args ...string) error {
	var runs errgroup.Group
	for _, h := range hosts {
		runs.Go(func() error {
			_, err := h.Shell(Root, script, args...)
			return err
		})
	}
	return runs.Wait()
}

// StartSSH starts sshd on every host. Alice and Bob can then log in to any from any, by their own ~/.ssh.
func (l *LAN) StartSSH() error {
	if err := onEach(l.Hosts[:1], `mkdir -m 700 /mnt/.ssh; for key in host user; do ssh-keygen -q -t ed25519 -N '' -f /mnt/.ssh/$key; done`); err != nil {
		return err
	}
	return onEach(l.Hosts, `
		for user; do
			mkdir -p /home/$user/.ssh; cd /home/$user/.ssh
			cat /mnt/.ssh/user >id_ed25519; cat /mnt/.ssh/user.pub >authorized_keys; echo "* $(cat /mnt/.ssh/host.pub)" >known_hosts
			chown -R $user: .; chmod -R go= .
		done
		mkdir /run/sshd
		printf '%s\n' 'HostKey /mnt/.ssh/host' 'AuthenticationMethods publickey' 'KexAlgorithms curve25519-sha256' 'MaxStartups 100' >/etc/ssh/sshd_config
		/usr/sbin/sshd -E /run/sshd.log
		until [ -s /run/sshd.pid ]; do sleep 0.01; done`, Alice, Bob)
}

// StartSlurm makes the first host Slurm's controller, and each of the others a node that claims so many CPUs and 4,000 MB.
func (l *LAN) StartSlurm(cpus ...int) error {
	controller, nodes := l.Hosts[0], l.Hosts[1:1+len(cpus)]
	// Like a cgroup, linuxproc has Slurm signal all of a step's descendants.
	config := fmt.Sprintf(`ClusterName=rig
SlurmctldHost=%s
SlurmUser=root
StateSaveLocation=/var/lib/slurm/state
SlurmdSpoolDir=/var/lib/slurm/spool
SlurmctldLogFile=/run/slurmctld.log
SlurmdLogFile=/run/slurmd.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
ReturnToService=2
PartitionName=all Nodes=ALL Default=YES State=UP
`, controller.Name)
	for i, node := range nodes {
		config += fmt.Sprintf("NodeName=%s CPUs=%d RealMemory=4000\n", node.Name, cpus[i])
	}
	if err := onEach(l.Hosts[:1], `umask 077; head -c 128 /dev/urandom >/mnt/.munge.key`); err != nil {
		return err
	}
	err := onEach(l.Hosts[:1+len(cpus)], `
		mkdir -p /etc/slurm /run/munge /var/lib/slurm/state /var/lib/slurm/spool
		printf %s "$1" >/etc/slurm/slurm.conf
		munged --force --key-file=/mnt/.munge.key --log-file=/run/munged.log --seed-file=/run/munged.seed
		[ "$(uname -n)" != "$2" ] || slurmctld -c -i`, config, controller.Name)
	if err != nil {
		return err
	} else if err := onEach(nodes, "slurmd"); err != nil {
		return err
	}
	return Await(func() error {
		states, err := controller.Shell(Root, "sinfo -h -N -o %t")
		if err == nil && states != strings.Repeat("idle\n", len(nodes)) {
			return fmt.Errorf("the states of the nodes are %q", states)
		}
		return err
	})
}
