package cluster

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/remote"
	"gridfield/internal/session"
)

// stewardedName is the node's directory within a host's place. The script that arrives first knows it too.
const stewardedName = "node"

// steward looks after one node on the host at the far end of a remote.Session.
type steward struct {
	*Cluster
	node  daemondir.Dir
	order remote.Order
	out   io.Writer
	// isNew is set if the node was enrolled in this session.
	isNew, kept bool
}

// Steward is "gfd host". ctx ends when a signal says that the host, or its Slurm job, is about to end it.
func Steward(ctx context.Context, dir Dir, in io.Reader, out io.Writer) (err error) {
	s := &steward{Cluster: &Cluster{Dir: dir, ended: map[string]error{}}, node: dir.daemon(stewardedName), out: out}
	defer func() {
		if err != nil {
			remote.Tell(out, remote.Failed, err.Error())
		}
	}()
	if s.gfd, err = findDaemon(); err != nil {
		return err
	}
	lines := make(chan string)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(in); input.Scan(); {
			lines <- input.Text()
		}
	}()
	remote.Tell(out, remote.Listening, "")
	var line string
	select {
	case line = <-lines:
	case <-ctx.Done():
	}
	if line == "" {
		return nil
	} else if err := json.Unmarshal([]byte(line), &s.order); err != nil {
		return fmt.Errorf("stdin is not what \"gf up\" writes: %w", err)
	}
	if s.order.Stop {
		pid := s.node.PID()
		if err = dir.stop([]string{stewardedName}); err == nil {
			remote.Tell(out, remote.Stopped, strconv.Itoa(pid))
		}
		return err
	} else if err := s.enrol(ctx); err != nil {
		return err
	}
	remote.Tell(out, remote.Enrolled, "")
	return cmp.Or(s.follow(ctx, lines), s.finish(ctx))
}

func (s *steward) enrol(ctx context.Context) error {
	token, err := session.ParseToken(s.order.Token)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(string(s.node)); err != nil {
		// Any free port, since a host may have nodes of several clusters.
		_, err := Join(ctx, s.node, Application{Token: token, Name: s.order.Name, Settings: s.ordered(daemondir.Settings{Listen: ":0"})})
		s.isNew = err == nil
		return err
	}
	config, err := s.node.Config()
	if err != nil || s.node.PID() != 0 {
		return err
	} else if config.Profile.CA != token.Profile.CA {
		return fmt.Errorf("%s is a node of another cluster, and has been left as it is; move it away", names.Quote(s.node))
	}
	settings, err := s.node.Settings()
	if err != nil {
		return err
	}
	if wanted := s.ordered(settings); wanted.Site != settings.Site || wanted.Slots != settings.Slots || wanted.Memory != settings.Memory {
		err = s.node.SetSettings(session.Node, wanted)
	}
	config.Profile.Servers = token.Profile.Servers
	if err = errors.Join(err, s.node.SetConfig(config)); err == nil && config.Profile.Lapsing() {
		_, err = Application{Token: token}.rejoin(ctx, s.node)
	}
	return err
}

func (s *steward) ordered(settings daemondir.Settings) daemondir.Settings {
	settings.Site, settings.Slots = cmp.Or(s.order.Site, settings.Site), cmp.Or(s.order.Slots, settings.Slots)
	settings.Memory = cmp.Or(daemondir.Size(s.order.Memory), settings.Memory)
	return settings
}

// follow takes steps until the session is over, or the daemon dies.
func (s *steward) follow(ctx context.Context, steps <-chan string) error {
	for look := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-look:
			if death := s.death(stewardedName); death != nil && ctx.Err() == nil {
				return death
			}
		case step := <-steps:
			switch remote.Step(step) {
			case remote.Start:
				pid, err := s.start()
				if err != nil {
					return err
				}
				remote.Tell(s.out, remote.Started, strconv.Itoa(pid))
			case remote.Keep:
				s.kept = true
				remote.Tell(s.out, remote.Kept, "")
			default:
				return nil
			}
		}
	}
}

// start returns 0 if the daemon is running already.
func (s *steward) start() (pid int, err error) {
	if s.node.PID() != 0 {
		return 0, nil
	}
	if s.order.Lifetime != remote.Stays && s.tether == nil {
		if s.tethered, s.tether, err = os.Pipe(); err != nil {
			return 0, err
		}
	}
	if err := s.spawn(stewardedName); err != nil {
		return 0, err
	}
	return s.children[len(s.children)-1].Pid, nil
}

func (s *steward) finish(ctx context.Context) error {
	switch lifetime := s.order.Lifetime; {
	case lifetime == remote.Temporary:
		return errors.Join(s.erase(), s.adoptOrphan())
	case lifetime == remote.Lent && s.kept:
		if err := s.leave(ctx, s.order.Drain); err != nil {
			return errors.Join(fmt.Errorf("node %s could not leave the cluster: %w; its replicas stay in %s", s.order.Name, err, names.Quote(s.node)), s.Stop())
		}
		return s.erase()
	case s.isNew && !s.kept:
		// A cluster that cannot be reached now may have given it data before.
		if err := s.leave(ctx, 0); errors.Is(err, errLastCopy) || err != nil && s.node.HasReplicas() {
			return errors.Join(fmt.Errorf("node %s has been left in %s: %w", s.order.Name, names.Quote(s.node), err), s.Stop())
		}
		return s.erase()
	case lifetime == remote.Stays && s.kept:
		return nil
	default:
		return s.Stop()
	}
}

func (s *steward) erase() error {
	return errors.Join(s.Stop(), os.RemoveAll(string(s.node)))
}

// adoptOrphan tidies up after a "gf up" that was killed, as Slurm kills what is left of a batch script.
func (s *steward) adoptOrphan() error {
	orphan := Dir(s.order.Orphan)
	// Another host may see the directory, but not whose processes use it.
	if host, _ := os.Hostname(); host != s.order.OrphanHost || !orphan.Exists() || len(orphan.awaitExit(orphan.daemons())) > 0 {
		return nil
	}
	return os.RemoveAll(string(orphan))
}
