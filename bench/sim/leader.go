package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"gridfield/client"
	"gridfield/internal/session"
)

// leader is a process that runs a Server.
type leader struct {
	*rpc.Client
	process *exec.Cmd
}

func (c *Cluster) startLeader() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	process := exec.Command(self)
	process.Env, process.Stderr = append(os.Environ(), leaderVariable+"=1"), os.Stderr
	in, inErr := process.StdinPipe()
	out, outErr := process.StdoutPipe()
	if err := errors.Join(inErr, outErr, process.Start()); err != nil {
		return err
	}
	c.leader = &leader{rpc.NewClient(pipes{out, in}), process}
	var address string
	if err := c.leader.Call("Server.Start", Setup{c.dir, c.address, c.authority.KeyPair()}, &address); err != nil || address == c.address {
		return err
	}
	c.address = address
	return nil
}

func (c *Cluster) killLeader() {
	if l := c.leader; l != nil {
		c.leader = nil
		_ = l.process.Process.Kill()
		_ = l.process.Wait()
		usage := l.process.ProcessState.SysUsage().(*syscall.Rusage)
		c.earlierCPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
}

// leaderCPU is the time that all the cluster's leaders have used, on all their threads.
func (c *Cluster) leaderCPU() time.Duration {
	// This is how Linux names the clock of another process.
	const schedulerClock = 2
	return c.earlierCPU + cpuTime(^int32(c.leader.process.Process.Pid)<<3|schedulerClock)
}

// LeaderMemory returns the most that the present leader has had resident, in bytes.
func (c *Cluster) LeaderMemory() (bytes int64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.leader.process.Process.Pid))
	if err == nil {
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(peak, &bytes)
	}
	return bytes << 10, err
}

func (c *Cluster) connect() (*client.Client, error) {
	profile, err := c.authority.Issue(session.Identity{Role: session.User, Name: owner}, []string{c.address})
	if err != nil {
		return nil, err
	}
	file := filepath.Join(c.dir, "profile.json")
	text, err := json.Marshal(profile)
	if err := errors.Join(err, os.WriteFile(file, text, 0o600)); err != nil {
		return nil, err
	}
	return client.FromProfile(file)
}
