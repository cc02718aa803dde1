package agent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"gridfield/launch/proc"
)

// gatesDir is an empty directory to everyone but a root daemon and its tasks, which have mounts of their own.
const gatesDir = "/run/gridfield-tasks"

// tenant is the part of a node that one user's tasks see. The tasks that run as the daemon's own account share one.
type tenant struct {
	view  View
	slots *slots
}

// tenants keeps apart the users who run as other accounts. Those cannot enter the node's directory, so each has a gate
// to its own part: a read-only directory that only the account can enter, with its inputs and its slots mounted inside.
type tenants struct {
	config *Config
	own    *tenant
	mu     sync.Mutex
	// gates is set once there is a place for them.
	gates  string
	made   int
	others map[tenantKey]*tenant
}

type tenantKey struct {
	user string
	uid  int
}

func (t *tenants) of(user string, account *proc.Account) (*tenant, error) {
	if account == nil {
		return t.own, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	key := tenantKey{user, account.UID}
	if t.others[key] == nil {
		admitted, err := t.admit(account)
		if err != nil {
			return nil, fmt.Errorf("this node cannot run tasks as other accounts: %w", err)
		}
		t.others[key] = admitted
	}
	return t.others[key], nil
}

func (t *tenants) admit(account *proc.Account) (*tenant, error) {
	if t.gates == "" {
		if err := t.openGates(); err != nil {
			return nil, err
		}
	}
	t.made++
	name := "user" + strconv.Itoa(t.made)
	gate := filepath.Join(t.gates, name)
	view := View{links: t.own.view.made(name), inputs: filepath.Join(gate, inputsDir), mounted: true, foreign: true}
	pool := &slots{dir: filepath.Join(gate, tasksDir), source: filepath.Join(t.own.slots.dir, name), profile: t.config.TaskProfile}
	return &tenant{view, pool}, inTurn(
		func() error { return errors.Join(mkdirPublic(gate), mkdirPublic(view.links), mkdirPublic(pool.source)) },
		func() error { return mountMemory(gate, "mode=500,uid="+strconv.Itoa(account.UID)) },
		func() error { return errors.Join(os.Mkdir(view.inputs, 0), os.Mkdir(pool.dir, 0)) },
		func() error { return unix.Mount("", gate, "", unix.MS_REMOUNT|unix.MS_RDONLY|harmless, "") },
		func() error { return bind(view.links, view.inputs, unix.MS_RDONLY|harmless) },
		func() error { return bind(pool.source, pool.dir, harmless) },
	)
}

func (t *tenants) openGates() error {
	if !t.config.View.mounted {
		return errors.New("its daemon may not make mounts")
	}
	// A task's directory can reach another node, as that of a job which it starts. There it must name nothing.
	gates := filepath.Join(gatesDir, rand.Text()[:8])
	err := inTurn(
		proc.CanSwitchAccounts,
		func() error { return os.MkdirAll(gatesDir, 0o755) },
		func() error { return mountMemory(gatesDir, "mode=755") },
		func() error { return mkdirPublic(gates) },
	)
	if err == nil {
		t.gates = gates
	}
	return err
}

// close leaves no gate for the program that may take over the process.
func (t *tenants) close() {
	if t.gates != "" {
		_ = unix.Unmount(gatesDir, unix.MNT_DETACH)
	}
}

const harmless = unix.MS_NOSUID | unix.MS_NODEV

func mountMemory(dir, options string) error {
	return os.NewSyscallError("mount", unix.Mount("gridfield", dir, "tmpfs", harmless, options))
}

// mkdirPublic makes a directory that anyone who reaches it can read, whatever the umask.
func mkdirPublic(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}
