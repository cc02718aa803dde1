package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gridfield/client"
	"gridfield/internal/names"
	"gridfield/internal/session"
)

// startMetas starts the servers that are down and still have their logs, and returns when one leads.
func (c *Cluster) startMetas(ctx context.Context, s *setup) (*client.Client, error) {
	if running, all := len(c.Dir.running(s.voters())), len(s.voters()); running < all && 2*running > all {
		// One that is down may have been removed meanwhile. If the rest cannot say, it is retired after its start.
		if meta, members, err := c.ask(ctx); err == nil {
			meta.Close()
			if err := s.retireAllBut(members); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range s.voters() {
		if c.Dir.daemon(name).PID() != 0 {
			continue
		} else if err := c.spawn(name); err != nil {
			return nil, err
		}
	}
	var meta *client.Client
	err := c.await(ctx, func() (_ []string, err error) {
		if meta, _, err = c.ask(ctx); !errors.Is(err, client.ErrUnavailable) {
			return nil, err
		}
		return c.awaitedMetas(s, err)
	})
	return meta, err
}

func (c *Cluster) ask(ctx context.Context) (*client.Client, []client.Meta, error) {
	meta, err := client.FromProfile(c.Dir.Profile())
	if err != nil {
		return nil, nil, err
	}
	members, err := meta.Metas(ctx)
	if err != nil {
		meta.Close()
	}
	return meta, members, err
}

// awaitedMetas returns the servers that may yet bring about a leader, or why none will.
func (c *Cluster) awaitedMetas(s *setup, trouble error) ([]string, error) {
	awaited := slices.DeleteFunc(s.voters(), func(name string) bool { return !c.starting(name) && c.Dir.daemon(name).PID() == 0 })
	if short, ok := errors.AsType[*session.NoMajorityError](trouble); ok {
		awaited = slices.DeleteFunc(awaited, func(name string) bool { return !c.starting(name) || !short.Lacks(name) })
		trouble = fmt.Errorf("%s; if they are lost, see: gfd restore", short.Summary())
	}
	if len(awaited) == 0 {
		return nil, cmp.Or(c.death(s.voters()...), trouble)
	}
	return awaited, nil
}

func isMember(members []client.Meta, name string) bool {
	return slices.ContainsFunc(members, func(m client.Meta) bool { return m.Name == name })
}

// retireAllBut stops the servers that have been removed without hearing of it, and marks them so.
func (s *setup) retireAllBut(members []client.Meta) error {
	for _, name := range s.voters() {
		if isMember(members, name) {
			continue
		}
		config := s.metas[name]
		config.Removed = true
		delete(s.metas, name)
		if err := errors.Join(s.dir.stop([]string{name}), s.dir.daemon(name).SetConfig(config)); err != nil {
			return err
		}
	}
	return nil
}

// completeGroup mends the members, adds servers until there are as many as wanted, and tells the owner's profile.
func (c *Cluster) completeGroup(ctx context.Context, s *setup, meta *client.Client, wanted int) error {
	members, err := meta.Metas(ctx)
	if err != nil {
		return err
	} else if wanted != 0 && wanted < len(members) {
		return fmt.Errorf("this cluster has %d metadata servers; give --metas %[1]d or more, or take some out with: gf meta rm", len(members))
	} else if err := s.retireAllBut(members); err != nil {
		return err
	}
	last := 0
	for _, member := range members {
		if err := c.mend(ctx, s, meta, member); err != nil {
			return err
		}
		last = max(last, numberOf(metaPrefix, member.Name))
	}
	// A restore leaves a config for each of the other members.
	for _, name := range slices.SortedFunc(maps.Keys(s.metas), names.CompareNodes) {
		if isMember(members, name) {
			continue
		} else if err := c.add(ctx, s, meta, name, s.metas[name].Listen); err != nil {
			return err
		}
	}
	for _, name := range c.Dir.metas() {
		last = max(last, numberOf(metaPrefix, name))
	}
	for ; len(s.metas) < wanted; last++ {
		if err := c.add(ctx, s, meta, metaName(last+1), ""); err != nil {
			return err
		}
	}
	if err := c.awaitMembers(ctx, s, meta); err != nil {
		return err
	}
	return s.writeOwnerFiles()
}

func (c *Cluster) mend(ctx context.Context, s *setup, meta *client.Client, member client.Meta) error {
	switch name := member.Name; {
	case numberOf(metaPrefix, name) == 0 || c.death(name) != nil:
		return nil
	case !slices.Contains(s.voters(), name):
		// It must not be asked for a vote as the member that it was: it may have cast one in this term.
		if err := meta.RemoveMeta(ctx, name); err != nil {
			return fmt.Errorf("%s has lost its log, and cannot join anew: %w", name, err)
		} else if _, err := setAside(c.Dir.daemon(name)); err != nil {
			return err
		}
		return c.add(ctx, s, meta, name, member.Address)
	case member.Joining || member.Address != s.metas[name].Listen:
		return meta.AddMeta(ctx, name, s.metas[name].Listen)
	default:
		return nil
	}
}

// add starts a server with no log, and makes it a member.
func (c *Cluster) add(ctx context.Context, s *setup, meta *client.Client, name, preferred string) error {
	address, err := s.choosePort(ctx, preferred)
	if err != nil {
		return err
	}
	config, err := s.metaConfig(name, address)
	if err != nil {
		return err
	}
	config.Join = true
	if err := s.save(name, config); err != nil {
		return err
	} else if err := c.spawn(name); err != nil {
		return err
	}
	// A leader that finds nobody there pauses before it tries again.
	err = c.await(ctx, func() ([]string, error) {
		if c.Dir.daemon(name).PID() != 0 {
			return nil, nil
		}
		return []string{name}, c.death(name)
	})
	if err == nil {
		err = meta.AddMeta(ctx, name, address)
	}
	return cmp.Or(c.death(name), err)
}

// awaitMembers waits until the leader hears from each server that was started, unless that one gives up.
func (c *Cluster) awaitMembers(ctx context.Context, s *setup, meta *client.Client) error {
	return c.await(ctx, func() (missing []string, err error) {
		members, err := meta.Metas(ctx)
		s.servers, c.Warnings = nil, nil
		for _, member := range members {
			s.servers = append(s.servers, member.Address)
			if death := c.death(member.Name); death != nil {
				c.Warnings = append(c.Warnings, fmt.Errorf("%w; to have it join anew, delete its directory and run: gf up", death))
			} else if !member.Reachable && c.starting(member.Name) {
				missing = append(missing, member.Name)
			}
		}
		return missing, err
	})
}
