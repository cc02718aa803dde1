package rules

import (
	"path"
	"slices"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Side is where a path is.
type Side int

// A cluster path is clean and absolute. A local one may be relative to the caller's directory.
const (
	Cluster Side = iota
	Local
	// planned is the cluster as far as the workflow writes it.
	planned
)

// Entry is a regular file or a directory, or a link to one.
type Entry struct {
	Name string
	Dir  bool
	Size int64
	// Made is set by Stat if a workflow made the file.
	Made bool
}

// Listing is what a directory holds. That is nothing if there is no such directory.
type Listing struct {
	Entries []Entry
	// Links has the targets of the cluster's symbolic links by name, even of those that lead nowhere.
	Links map[string]string
	// Denied is set if it may not be listed. What it holds may still be open to Stat.
	Denied bool
}

// Files says what exists. Each directory is asked for at most once.
type Files interface {
	List(side Side, dirs []string) ([]Listing, error)
	// Stat returns nil if nothing is there.
	Stat(side Side, path string) (*Entry, error)
	// Links returns the target of each cluster path, which is empty unless it is a symbolic link.
	Links(paths []string) ([]string, error)
}

type location struct {
	side Side
	path string
}

// listing has its entries in name order.
type listing Listing

func (l *listing) sort() {
	slices.SortFunc(l.Entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
}

// from returns the entries whose names are not before that one.
func (l *listing) from(name string) []Entry {
	i, _ := slices.BinarySearchFunc(l.Entries, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	return l.Entries[i:]
}

// disks remembers what Files has said.
type disks struct {
	*report
	files     Files
	noCluster bool
	dir       string
	listings  map[location]*listing
	// links has the targets of the cluster's symbolic links by path. probed paths are known to be among them, or not to be.
	links  map[string]string
	probed map[string]bool
}

func (d *disks) fetch(side Side, dirs []string) {
	var unknown []string
	for _, dir := range dirs {
		if at := (location{side, dir}); d.listings[at] == nil {
			d.listings[at], unknown = &listing{}, append(unknown, dir)
		}
	}
	if unknown == nil || side == Cluster && d.noCluster || d.err != nil {
		return
	}
	all, err := d.files.List(side, unknown)
	d.blame(err)
	for i, found := range all {
		l := listing(found)
		l.sort()
		d.listings[location{side, unknown[i]}] = &l
		d.work += workPerEntry * int64(len(l.Entries))
	}
	if side == Cluster && d.err == nil {
		d.noteLinks(unknown, all)
	}
}

func (l *loader) list(at location) *listing {
	if at.side == planned {
		if found := l.plannedDirs()[at.path]; found != nil {
			return found
		}
		return &listing{}
	}
	if l.listings[at] == nil {
		l.fetch(at.side, []string{at.path})
	}
	return l.listings[at]
}

func (l *loader) stat(at location) *Entry {
	base := path.Base(at.path)
	if base == "/" || base == "." || base == ".." {
		return &Entry{Dir: true}
	}
	parent := l.list(location{at.side, path.Dir(at.path)})
	if parent.Denied && l.err == nil {
		entry, err := l.disks.files.Stat(at.side, at.path)
		l.blame(err)
		return entry
	}
	if entries := parent.from(base); len(entries) > 0 && entries[0].Name == base {
		return &entries[0]
	}
	return nil
}

// outside is the directory in which a task finds what is not under the workflow's own.
const outside = "_gf"

// file is what a name stands for.
type file struct {
	// name is clean, and relative if it is under the workflow's directory.
	name string
	// local is where to look if the cluster does not have it. It is empty if the name had a scheme.
	local string
	// line is where it is first a target.
	line int
	// maker is its rule with commands. Failing that, it may be an alias.
	maker, alias *task
	// added are the inputs from rules without a command.
	added []input

	phony, searched, searching, prefetched bool
	// source is what it is if no rule makes it, and side where that is.
	source *Entry
	side   Side
	// number is its place in the graph, from 1.
	number int
}

func (f *file) taskName() string {
	if path.IsAbs(f.name) {
		return outside + f.name
	}
	return f.name
}

func isRooted(spelling string) bool { return path.IsAbs(spelling) || names.HasScheme(spelling) }

func (d *disks) pathOf(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(d.dir, name)
}

// nameOf returns the one name that all spellings of a path have.
func (d *disks) nameOf(spelling string) string {
	name, _ := names.CutScheme(spelling)
	if name = path.Clean(name); !path.IsAbs(name) && !strings.HasPrefix(name, "..") {
		return name
	}
	if name = d.pathOf(name); name == d.dir {
		return "."
	}
	return strings.TrimPrefix(name, strings.TrimSuffix(d.dir, "/")+"/")
}

func (l *loader) fileOf(word string) *file {
	spelling := unescape(word)
	if !names.HasScheme(word) && names.HasScheme(spelling) && !strings.Contains(spelling, ":/") {
		spelling = "./" + spelling
	}
	name := l.nameOf(spelling)
	f := l.files[name]
	if f == nil {
		if l.spend(len(name) + workPerItem); len(l.files) >= 4*wire.MaxFlowFiles {
			l.overLimit("a workflow can have at most %d files", wire.MaxFlowFiles)
		}
		f = &file{name: name}
		if l.files[name] = f; !names.HasScheme(spelling) {
			f.local = path.Clean(spelling)
		}
	}
	return f
}

// exists looks for a file in the cluster, and then on the local disk.
func (l *loader) exists(f *file) bool {
	if f.source != nil {
		return true
	}
	if f.source = l.stat(location{Cluster, l.pathOf(f.name)}); f.source == nil && f.local != "" {
		f.source, f.side = l.stat(location{Local, f.local}), Local
	}
	if f.source == nil && l.noCluster && !l.sifting {
		f.source, f.side = &Entry{}, Cluster
	}
	return f.source != nil
}
