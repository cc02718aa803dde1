package rules

import (
	"path"
	"strings"

	"gridfield/internal/names"
)

// noteLinks learns the links in some directories, those on the way to them, and those that they lead to.
func (d *disks) noteLinks(dirs []string, listings []Listing) {
	var unknown []string
	// The workflow's own directory is taken as it is spelled.
	probe := func(p string) {
		for ; !d.probed[p] && p != "/" && !strings.HasPrefix(d.dir+"/", p+"/"); p = path.Dir(p) {
			d.probed[p] = true
			if parent := d.listings[location{Cluster, path.Dir(p)}]; parent == nil || parent.Denied {
				unknown = append(unknown, p)
			}
		}
	}
	note := func(link, target string) {
		if !path.IsAbs(target) {
			target = path.Dir(link) + "/" + target
		}
		d.links[link] = path.Clean(target)
		probe(d.links[link])
	}
	for i, dir := range dirs {
		probe(dir)
		for name, target := range listings[i].Links {
			note(path.Join(dir, name), target)
		}
	}
	for round := 0; unknown != nil && round < names.MaxLinks && d.err == nil; round++ {
		asked := unknown
		unknown = nil
		targets, err := d.files.Links(asked)
		d.blame(err)
		for i, target := range targets {
			if target != "" {
				note(asked[i], target)
			}
		}
	}
}

// hop returns a path with its first link replaced by what that leads to, or nothing if it has none.
func (d *disks) hop(p string) string {
	for end := 1; end <= len(p); end++ {
		if end < len(p) && p[end] != '/' {
			continue
		} else if target := d.links[p[:end]]; target != "" {
			return path.Join(target, p[end:])
		}
	}
	return ""
}

// isLinked reports whether the way to a file, which has been looked for, goes through a link.
func (l *loader) isLinked(f *file) bool { return len(l.links) > 0 && l.hop(l.pathOf(f.name)) != "" }

// outputBehind returns the output that links lead to from a file, or nil. It has no pattern rule make one for that alone.
func (l *loader) outputBehind(f *file) *file {
	p := l.pathOf(f.name)
	for range names.MaxLinks {
		if p = l.hop(p); p == "" || !l.spend(len(p)) {
			break
		} else if other := l.files[l.nameOf(p)]; other != nil && other.maker != nil && !other.phony {
			return other
		}
	}
	return nil
}

// throughLinks turns the need of a link to an output into that of the output, under the link's name.
func (l *loader) throughLinks(n need) need {
	if n.task() != nil || !l.isLinked(n.file) {
		return n
	}
	// This finds the makers of what pattern rules are to make.
	l.plannedDirs()
	if output := l.outputBehind(n.file); output != nil {
		n.file, n.link = output, n.file
		l.enlist(output.maker)
	}
	return n
}
