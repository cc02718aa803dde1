package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"time"

	"gridfield/internal/wire"
	"gridfield/launch/proc"
)

const (
	// accountLife is how long an account's IDs and groups are trusted, and failureLife how long a failure to find them.
	accountLife    = time.Minute
	failureLife    = time.Second
	lookupPatience = 20 * time.Second
)

var errNoAccount = errors.New("this node has no such account")

// accounts finds local accounts. A static program reads only /etc/passwd, so it asks getent, which also knows LDAP and sssd.
type accounts struct {
	runner *proc.Runner
	null   *os.File
	mu     sync.Mutex
	known  map[string]*knownAccount
}

type knownAccount struct {
	// mu is held over a lookup, so that a job's tasks share one.
	mu      sync.Mutex
	account *proc.Account
	err     error
	expires time.Time
}

func refuseAccount(name string, cause error) error {
	return &proc.StartError{ExitCode: wire.ExitFailure, Program: "account " + name, Cause: cause.Error()}
}

// of returns the account that a launch's tasks run as, which is nil for the daemon's own.
func (a *accounts) of(launch *wire.Launch) (*proc.Account, error) {
	name := launch.Account
	if name == "" {
		return nil, nil
	}
	account, err := a.find(name)
	switch own := os.Getuid(); {
	case errors.Is(err, errNoAccount):
		return nil, refuseAccount(name, err)
	case err != nil:
		return nil, fmt.Errorf("cannot look up the account %s: %w", name, err)
	case account.UID == 0 && name != wire.RootAccount:
		return nil, refuseAccount(name, errors.New("it is another name for root on this node"))
	case account.UID == own:
		return nil, nil
	case own != 0:
		return nil, refuseAccount(name, errors.New("this node's daemon is not root, and runs tasks only as its own account"))
	}
	return account, nil
}

func (a *accounts) find(name string) (*proc.Account, error) {
	a.mu.Lock()
	if a.known[name] == nil {
		a.known[name] = &knownAccount{}
	}
	k := a.known[name]
	a.mu.Unlock()
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Now().After(k.expires) {
		life := accountLife
		if k.account, k.err = a.lookUp(name); k.err != nil {
			life = failureLife
		}
		k.expires = time.Now().Add(life)
	}
	return k.account, k.err
}

func (a *accounts) lookUp(name string) (*proc.Account, error) {
	entry, err := a.getent("passwd", name)
	if errors.Is(err, errors.ErrUnsupported) {
		return lookUpInFiles(name)
	} else if err != nil {
		return nil, err
	}
	fields := strings.Split(entry, ":")
	if len(fields) < 4 {
		return nil, fmt.Errorf("getent printed %.80q", entry)
	}
	groups, err := a.getent("initgroups", fields[0])
	if errors.Is(err, errors.ErrUnsupported) {
		return lookUpInFiles(name)
	} else if err != nil {
		return nil, err
	}
	return parseAccount(fields[2], fields[3], strings.Fields(strings.TrimPrefix(groups, fields[0])))
}

func lookUpInFiles(name string) (*proc.Account, error) {
	found, err := user.Lookup(name)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		return nil, errNoAccount
	} else if err != nil {
		return nil, err
	}
	groups, err := found.GroupIds()
	if err != nil {
		return nil, err
	}
	return parseAccount(found.Uid, found.Gid, groups)
}

func parseAccount(uid, gid string, groups []string) (*proc.Account, error) {
	var ids []int
	for _, text := range append([]string{uid, gid}, groups...) {
		// The largest number is no ID: it tells the kernel to leave root's in place.
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil || id == 1<<32-1 {
			return nil, fmt.Errorf("%.20q is not a user or group ID", text)
		}
		if len(ids) < 2 || int(id) != ids[1] {
			ids = append(ids, int(id))
		}
	}
	return &proc.Account{UID: ids[0], GID: ids[1], Groups: ids[1:]}, nil
}

// getent returns errors.ErrUnsupported if there is no getent, or it lacks the database, as musl's lacks initgroups.
func (a *accounts) getent(database, key string) (string, error) {
	const unknownDatabase, unknownKey = 1, 2
	out, err := proc.NewPipe(true)
	if err != nil {
		return "", err
	}
	defer out.Close()
	null := int(a.null.Fd())
	process, err := a.runner.Start(proc.Command{
		Program: "getent", Args: []string{"getent", database, key}, Env: os.Environ(), Dir: "/", Files: [3]int{null, out.Theirs, null},
	})
	out.Started()
	if _, absent := errors.AsType[*proc.StartError](err); absent {
		return "", errors.ErrUnsupported
	} else if err != nil {
		return "", err
	}
	impatient := time.AfterFunc(lookupPatience, func() { process.Stop(0) })
	text, err := io.ReadAll(out)
	<-process.Done()
	switch code := process.Status().ExitStatus(); {
	case !impatient.Stop():
		return "", fmt.Errorf("getent did not answer within %v", lookupPatience)
	case code == unknownDatabase:
		return "", errors.ErrUnsupported
	case code == unknownKey:
		return "", errNoAccount
	case code != 0:
		return "", cmp.Or(err, fmt.Errorf("getent failed with status %d", code))
	}
	return string(text), err
}
