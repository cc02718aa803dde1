package rig

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"gridfield/internal/daemondir"
)

// Daemon is a metadata server or a node. Faults may overlap: it recovers from a kind when the last of that kind is undone.
type Daemon struct {
	Name string
	// Address and GossipAddress are where it listens.
	Address, GossipAddress netip.AddrPort

	dir     daemondir.Dir
	log     string
	number  int
	crashes chan<- error
	// enter starts a command line that runs in its network namespace.
	enter []string

	mu                    sync.Mutex
	process               *process
	kills, freezes, fills int
}

type process struct {
	*os.Process
	killed atomic.Bool
	gone   chan struct{}
}

func (c *Cluster) newDaemon(name string) *Daemon {
	return &Daemon{
		Name: name, dir: daemondir.Dir(filepath.Join(c.dir, name)), log: filepath.Join(c.Logs, name+".log"),
		number: len(c.Daemons()) + 1, crashes: c.Crashes,
	}
}

func (d *Daemon) group() uint32 { return operatorGroup + uint32(d.number) }

// SetAddress gives a node that is not running a fixed port on a loopback address.
func (d *Daemon) SetAddress(host string) error {
	config, err := d.dir.Config()
	if err != nil {
		return err
	}
	config.Listen = net.JoinHostPort(host, strconv.Itoa(firstPort+2*d.number))
	if err := d.dir.SetConfig(config); err != nil {
		return err
	}
	return d.fixPorts()
}

// fixPorts settles the ports by which the firewall knows the daemon.
func (d *Daemon) fixPorts() error {
	config, err := d.dir.Config()
	if err != nil {
		return err
	}
	if d.Address, err = netip.ParseAddrPort(config.Listen); err != nil {
		return err
	}
	config.GossipPort = firstPort + 2*d.number + 1
	d.GossipAddress = netip.AddrPortFrom(d.Address.Addr(), uint16(config.GossipPort))
	return d.dir.SetConfig(config)
}

func (d *Daemon) start() error {
	log, err := os.OpenFile(d.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	line := slices.Concat(d.enter, []string{filepath.Join(scratch, "gfd"), "serve", "--dir", string(d.dir)})
	gfd := exec.Command(line[0], line[1:]...)
	gfd.Dir, gfd.Stdout, gfd.Stderr = "/", log, log
	gfd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Gid: d.group()}}
	if err := gfd.Start(); err != nil {
		return err
	}
	p := &process{Process: gfd.Process, gone: make(chan struct{})}
	d.process = p
	go func() {
		defer close(p.gone)
		_ = gfd.Wait()
		if p.killed.Load() && !gfd.ProcessState.Exited() {
			return
		}
		select {
		case d.crashes <- fmt.Errorf("%s ended by itself: %v", d.Name, gfd.ProcessState):
		default:
		}
	}()
	d.applyFreeze()
	return nil
}

// Undo ends a fault.
type Undo func() error

// overlap counts a fault in, and calls begin for the first of its kind and end when the last is undone.
func (d *Daemon) overlap(count *int, begin, end func() error) (Undo, error) {
	step := func(by, edge int, act func() error) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if *count += by; *count != edge {
			return nil
		}
		return act()
	}
	return func() error { return step(-1, 0, end) }, step(1, 1, begin)
}

// Kill ends the daemon with SIGKILL. Undoing that starts it again.
func (d *Daemon) Kill() (Undo, error) {
	return d.overlap(&d.kills, func() error {
		d.process.killed.Store(true)
		// It fails only for one that has crashed, which Crashes tells.
		_ = d.process.Kill()
		<-d.process.gone
		return nil
	}, d.start)
}

// Freeze stops the daemon, but not its tasks, with SIGSTOP.
func (d *Daemon) Freeze() (Undo, error) {
	apply := func() error {
		d.applyFreeze()
		return nil
	}
	return d.overlap(&d.freezes, apply, apply)
}

func (d *Daemon) applyFreeze() {
	signal := syscall.SIGCONT
	if d.freezes > 0 {
		signal = syscall.SIGSTOP
	}
	// One that is dead is frozen when it starts.
	_ = d.process.Signal(signal)
}
