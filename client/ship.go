package client

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/replica"
)

// ship stores the job's local files under a new lease, which the caller closes. It is nil if there are none.
func (c *Client) ship(ctx context.Context, job *Job, spec *wire.JobSpec) (l *lease, err error) {
	programs := listPrograms(job, spec)
	files, err := listShipped(job)
	if err != nil || programs == nil && job.Ship == nil {
		return nil, err
	}
	if l, err = c.newLease(ctx); err != nil {
		return nil, err
	}
	w, err := c.newWriter(ctx, &wire.PlaceRequest{Lease: l.id, Copies: 1})
	for i := 0; err == nil && i < len(programs); i++ {
		err = programs[i].stage(ctx, w)
	}
	if err == nil && job.Ship != nil {
		w.keepToOneSite(job.Site)
		spec.Shipped, err = w.stage(ctx, files.archive)
	}
	if err != nil {
		l.close()
		return nil, fmt.Errorf("cannot ship: %w", err)
	}
	return l, nil
}

// producer writes the same bytes each time that it is called.
type producer = func(io.Writer) error

// stage stores a content with no name, and with one fragment for each of the parts.
func (w *writer) stage(ctx context.Context, parts ...producer) (_ []byte, err error) {
	fragments := make([]*wire.Fragment, len(parts))
	for i, part := range parts {
		if fragments[i], err = w.storeShipped(ctx, part); err != nil {
			return nil, err
		}
	}
	return w.commit(ctx, fragments, nil)
}

func (w *writer) storeShipped(ctx context.Context, write producer) (*wire.Fragment, error) {
	var tries []io.Closer
	open := func() io.Reader {
		r := produce(write)
		tries = append(tries, r)
		return r
	}
	defer func() {
		for _, try := range tries {
			try.Close()
		}
	}()
	fragment, err := w.store(ctx, 0, func() (io.Reader, error) { return open(), nil })
	if err != nil {
		return nil, err
	}
	if w.placement.Rule.Sites != nil {
		// The chain has made both copies, and repair need not keep them in that site.
		fragment.Rule = &wire.Rule{Copies: uint32(len(fragment.Nodes))}
		return fragment, nil
	}
	// One copy is enough to run, and a second lets the job outlive a node. Sent from here, it costs the nodes no handshake.
	spare := replica.Place(w.placement.Targets, 0, &wire.Rule{Copies: 1}, func(node *wire.Peer) bool { return node.Id != fragment.Nodes[0] && w.failed[node.Name] == nil }, nil)
	if spare != nil {
		if second, err := w.send(ctx, fragment.Id, spare, w.placement, open()); err == nil && bytes.Equal(second.Sha256, fragment.Sha256) {
			fragment.Nodes, fragment.Rule = append(fragment.Nodes, spare[0].Id), &wire.Rule{Copies: 2}
		}
	}
	return fragment, nil
}

func (job *Job) local(name string) string {
	if filepath.IsAbs(name) || job.Dir == "" {
		return name
	}
	return job.Dir + "/" + name
}

func copyFile(w io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

// shipment is the files to ship, each once, with links followed.
type shipment struct {
	files  []shipped
	byName map[string]fs.FileInfo
}

type shipped struct {
	name, local string
	info        fs.FileInfo
}

func listShipped(job *Job) (*shipment, error) {
	s := &shipment{byName: map[string]fs.FileInfo{}}
	for _, given := range job.Ship {
		name := filepath.Clean(given)
		if filepath.IsAbs(name) {
			name = filepath.Base(name)
		}
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("cannot ship %s: it has no place within a task's directory; by its absolute path, it arrives under its base name", names.Quote(given))
		}
		if err := s.add(name, job.local(given), nil); err != nil {
			return nil, fmt.Errorf("cannot ship: %w", err)
		}
	}
	return s, nil
}

func (s *shipment) add(name, local string, above []fs.FileInfo) error {
	info, err := os.Stat(local)
	same := func(other fs.FileInfo) bool { return os.SameFile(info, other) }
	switch earlier := s.byName[name]; {
	case err != nil:
		return err
	case earlier != nil && same(earlier):
		return nil
	case earlier != nil:
		return fmt.Errorf("two different files would both be %s", names.Quote(name))
	case !info.IsDir() && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file or a directory", names.Quote(local))
	case slices.ContainsFunc(above, same):
		return fmt.Errorf("%s is a link to a directory that holds it", names.Quote(local))
	}
	s.files, s.byName[name] = append(s.files, shipped{name, local, info}), info
	if !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(local)
	for _, entry := range entries {
		if err == nil {
			err = s.add(filepath.Join(name, entry.Name()), local+"/"+entry.Name(), append(above, info))
		}
	}
	return err
}

func (s *shipment) archive(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, file := range s.files {
		header := &tar.Header{Name: file.name, Typeflag: tar.TypeDir, Mode: int64(file.info.Mode().Perm()), ModTime: file.info.ModTime()}
		if !file.info.IsDir() {
			header.Typeflag, header.Size = tar.TypeReg, file.info.Size()
		}
		err := archive.WriteHeader(header)
		if err == nil && !file.info.IsDir() {
			err = copyFile(archive, file.local)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", names.Quote(file.name), err)
		}
	}
	return archive.Close()
}
