package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"gridfield/launch/workflow/dag"
	"gridfield/launch/workflow/rules"
)

const parallelListings = 32

// RulesOptions say what a file of rules is to make, and where.
type RulesOptions struct {
	// Dir is the cluster directory that relative names are under. It is the user's home by default.
	Dir     string
	Targets []string
	// Variables, as NAME=VALUE, override the file's.
	Variables []string
}

// LoadRules reads a local file of rules, and returns the steps that make the targets.
func (c *Client) LoadRules(ctx context.Context, file string, options RulesOptions) (*dag.Graph, error) {
	dir, err := c.Abs(cmp.Or(options.Dir, "."))
	if err != nil {
		return nil, err
	}
	source, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	text, err := io.ReadAll(io.LimitReader(source, rules.MaxSize+1))
	if err != nil {
		return nil, err
	}
	return rules.Load(file, text, rules.Options{
		Dir: dir, Targets: options.Targets, Variables: options.Variables, Environment: os.Environ(), Files: ruleFiles{ctx, c},
	})
}

// LoadLocalRules is LoadRules without a cluster. An input that is not on the local disk is taken to exist.
func LoadLocalRules(file string, text []byte, targets []string) (*dag.Graph, error) {
	return rules.Load(file, text, rules.Options{Dir: "/workflow", Targets: targets, Environment: os.Environ(), Files: ruleFiles{}, NoCluster: true})
}

// ruleFiles tells rules what is on the local disk and, if it has a client, in the cluster.
type ruleFiles struct {
	ctx    context.Context
	client *Client
}

func (f ruleFiles) List(side rules.Side, dirs []string) ([]rules.Listing, error) {
	list := f.listCluster
	if side == rules.Local {
		list = f.listLocal
	}
	listings := make([]rules.Listing, len(dirs))
	var work errgroup.Group
	work.SetLimit(parallelListings)
	for i, dir := range dirs {
		work.Go(func() (err error) {
			listings[i], err = list(dir)
			if listings[i].Denied = errors.Is(err, fs.ErrPermission); listings[i].Denied {
				return nil
			}
			return unlessAbsent(err)
		})
	}
	return listings, work.Wait()
}

func (f ruleFiles) listCluster(dir string) (rules.Listing, error) {
	var entries []rules.Entry
	var links []string
	targets := map[string]string{}
	for entry, err := range f.client.List(f.ctx, dir) {
		switch {
		case err != nil:
			return rules.Listing{}, err
		case entry.IsSymlink():
			targets[path.Base(entry.Path)] = entry.Target
			links = append(links, path.Join(dir, path.Base(entry.Path)))
		case !entry.IsSpecial():
			entries = append(entries, rules.Entry{Name: path.Base(entry.Path), Dir: entry.IsDir(), Size: entry.Size})
		}
	}
	followed, err := f.statAll(rules.Cluster, links)
	return rules.Listing{Entries: append(entries, followed...), Links: targets}, err
}

func (f ruleFiles) listLocal(dir string) (listing rules.Listing, _ error) {
	entries, err := os.ReadDir(dir)
	if err == nil {
		listing.Entries, err = f.statAll(rules.Local, convert(entries, func(e fs.DirEntry) string { return filepath.Join(dir, e.Name()) }))
	}
	return listing, err
}

func (f ruleFiles) Links(paths []string) ([]string, error) {
	targets := make([]string, len(paths))
	var work errgroup.Group
	work.SetLimit(parallelListings)
	for i, p := range paths {
		work.Go(func() error {
			entry, err := f.client.Lstat(f.ctx, p)
			if targets[i] = entry.Target; errors.Is(err, fs.ErrPermission) || errors.Is(err, ErrLimit) {
				return nil
			}
			return unlessAbsent(err)
		})
	}
	return targets, work.Wait()
}

// statAll leaves out what leads nowhere, or where the user may not go.
func (f ruleFiles) statAll(side rules.Side, paths []string) (entries []rules.Entry, err error) {
	found := make([]*rules.Entry, len(paths))
	var work errgroup.Group
	work.SetLimit(parallelListings)
	for i, p := range paths {
		work.Go(func() (err error) {
			if found[i], err = f.Stat(side, p); errors.Is(err, fs.ErrPermission) {
				return nil
			}
			return err
		})
	}
	err = work.Wait()
	for _, entry := range found {
		if entry != nil {
			entries = append(entries, *entry)
		}
	}
	return entries, err
}

func (f ruleFiles) Stat(side rules.Side, p string) (*rules.Entry, error) {
	if side == rules.Local {
		info, err := os.Stat(p)
		if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
			return nil, unlessAbsent(err)
		}
		return &rules.Entry{Name: info.Name(), Dir: info.IsDir(), Size: info.Size()}, nil
	}
	entry, err := f.client.Stat(f.ctx, p)
	if err != nil {
		return nil, unlessAbsent(err)
	}
	return &rules.Entry{Name: path.Base(p), Dir: entry.IsDir(), Size: entry.Size, Made: entry.Origin != nil}, nil
}

// unlessAbsent drops an error that only says that nothing is at a path.
func unlessAbsent(err error) error {
	for _, absent := range []error{fs.ErrNotExist, ErrNotDir, ErrLoop, syscall.ENOTDIR, syscall.ELOOP} {
		if errors.Is(err, absent) {
			return nil
		}
	}
	return err
}
