package agent

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"gridfield/fsnode/store"
	"gridfield/internal/names"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
	"gridfield/launch/proc"
)

// fetcher puts a launch's files in place.
type fetcher struct {
	*Agent
	job     *job
	ctx     context.Context
	launch  *wire.Launch
	account *proc.Account
	view    View
	// pages are the whole job's, even for the launch of a subjob.
	pages  []*wire.Page
	staged *staged
}

// piece is one fragment of a staged file.
type piece struct {
	*wire.Fragment
	page *wire.Page
	// from is where its part of the file starts.
	from int64
}

func (f *fetcher) pieces(file *wire.StagedFile) (pieces []piece, size int64) {
	for i := file.FirstFragment; i < file.FirstFragment+file.Fragments; i++ {
		page := f.pages[i/wire.PageSize]
		p := piece{Fragment: page.Fragments[i%wire.PageSize], page: page}
		if !file.Part {
			p.from = p.Skip
		}
		pieces, size = append(pieces, p), size+p.Size-p.from
	}
	return pieces, size
}

func (f *fetcher) isLocal(p piece) bool {
	return slices.ContainsFunc(transfer.Holders(p.page, p.Fragment), func(node *wire.Peer) bool { return node.Name == f.Name })
}

func (f *fetcher) source(file *wire.StagedFile, pieces []piece) func(io.Writer) error {
	return func(w io.Writer) error {
		for i, p := range pieces {
			if err := f.Peers.Copy(f.ctx, w, p.page, p.Fragment, p.from, p.Size); err != nil {
				source := cmp.Or(string(file.Source), "the shipped "+string(file.Name))
				return fmt.Errorf("%s: %w", names.Fragment(source, int(file.SourceFragment)+i), err)
			}
		}
		return nil
	}
}

func (f *fetcher) whole(file *wire.StagedFile) error {
	if !filepath.IsLocal("./" + string(file.Name)) {
		return wire.Faultf(wire.Fault_INVALID, "%s cannot name an input", names.Quote(file.Name))
	}
	local := f.view.made(path.Join(f.staged.name, string(file.Name)))
	if file.Dir {
		return os.MkdirAll(local, 0o700)
	}
	if err := os.MkdirAll(filepath.Dir(local), 0o700); err != nil {
		return err
	}
	pieces, size := f.pieces(file)
	if len(pieces) == 1 && f.isLocal(pieces[0]) && !file.Executable && f.view.mounted {
		if f.shareReplica(pieces[0].Fragment, path.Join(f.staged.name, string(file.Name))) {
			f.staged.local.Add(size)
			return nil
		}
	}
	return f.cached(file, pieces, size, func(cached *os.File, _ *wire.Fragment) error { return os.Link(cached.Name(), local) })
}

// shareReplica reports whether the tasks get the replica itself. A small one on another disk is not worth a mount.
func (f *fetcher) shareReplica(fragment *wire.Fragment, name string) bool {
	if f.Store.DiskOf(fragment.Id) != "" {
		return fragment.Size > wire.MaxSmall && f.mountReplica(fragment, name) == nil
	}
	return f.Store.Suspect(fragment, linkChecked(f.Store.Path(fragment.Id), f.view.made(name), fragment)) == nil
}

func (f *fetcher) remoteBytes(pieces []piece) (remote int64) {
	for _, p := range pieces {
		if !f.isLocal(p) {
			remote += p.Size - p.from
		}
	}
	return remote
}

// cached hands take a file from the cache, and counts the bytes that it took.
func (f *fetcher) cached(file *wire.StagedFile, pieces []piece, size int64, take taker) error {
	mode, key := readOnly, []byte{0}
	if file.Executable {
		mode, key = executable, []byte{1}
	}
	key = fmt.Appendf(key, "%q", f.launch.User)
	for _, p := range pieces {
		key = fmt.Append(key, p.Id, p.from)
	}
	var remote int64
	err := f.cache.with(key, func(cached string) (*wire.Fragment, error) {
		remote = f.remoteBytes(pieces)
		return f.writeFile(cached, mode, size, f.source(file, pieces))
	}, take)
	f.staged.local.Add(size - remote)
	f.staged.remote.Add(remote)
	return err
}

func (f *fetcher) note(file *wire.StagedFile) error {
	local := f.view.made(path.Join(f.staged.name, string(file.Name)))
	info, err := os.Stat(local)
	if err == nil && !file.Dir {
		f.staged.mu.Lock()
		defer f.staged.mu.Unlock()
		f.staged.files = append(f.staged.files, checkedFile{local, string(file.Source), info})
	}
	return err
}

// linkChecked links a file, unless it fails its check.
func linkChecked(from, to string, expected *wire.Fragment) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := store.Check(file, expected); err != nil {
		return err
	}
	return os.Link(from, to)
}

// shipped fetches the archive of shipped files, and the program unless this node has that very file.
func (f *fetcher) shipped() (err error) {
	launch, s := f.launch, f.staged
	if launch.Shipped != nil {
		if s.archive, err = f.fetch(launch.Shipped, "shipped/files.tar", readOnly); err != nil {
			return err
		}
	}
	if launch.Program == nil {
		return nil
	}
	program := string(launch.Words[0].Text)
	build, err := ownBuild(launch, program)
	if err != nil {
		return err
	}
	pieces, _ := f.pieces(build)
	if s.programDigest = pieces[0].Fragment; launch.Shipped != nil || !sameFile(f.account, string(launch.Spec.Dir)+"/"+program, s.programDigest) {
		s.program, err = f.fetch(build, path.Join("program", path.Base(program)), executable)
	}
	return err
}

// ownBuild returns the shipped program or, if it came in several builds, the one for this node.
func ownBuild(launch *wire.Launch, program string) (*wire.StagedFile, error) {
	archs := launch.Spec.ProgramArchs
	if archs == nil {
		return launch.Program, nil
	}
	i := slices.Index(archs, runtime.GOARCH)
	if i < 0 {
		return nil, &proc.StartError{ExitCode: wire.ExitNotFound, Program: program, Cause: "it has no build for " + runtime.GOARCH + ", only for " + strings.Join(archs, ", ")}
	}
	return &wire.StagedFile{Name: launch.Program.Name, FirstFragment: launch.Program.FirstFragment + uint32(i), Fragments: 1}, nil
}

func hasScript(launch *wire.Launch) bool {
	return slices.ContainsFunc(launch.Words, (*wire.Word).GetScript)
}

// script writes out the script that came with the job.
func (f *fetcher) script() error {
	if !hasScript(f.launch) {
		return nil
	}
	file := &wire.StagedFile{Name: []byte("script"), Source: []byte("the script")}
	name, text := path.Join(f.staged.name, string(file.Name)), f.launch.Spec.Script
	f.staged.script = f.view.seen(name)
	if err := cmp.Or(f.cache.makeRoom(int64(len(text))), os.MkdirAll(f.view.made(f.staged.name), 0o700)); err != nil {
		return err
	}
	// A process that was forked meanwhile would hold the file open for writing, and so keep it from being run.
	syscall.ForkLock.RLock()
	err := os.WriteFile(f.view.made(name), text, executable)
	syscall.ForkLock.RUnlock()
	return cmp.Or(err, f.note(file))
}

func (f *fetcher) fetch(file *wire.StagedFile, name string, mode os.FileMode) (string, error) {
	name = path.Join(f.staged.name, name)
	pieces, size := f.pieces(file)
	err := os.MkdirAll(filepath.Dir(f.view.made(name)), 0o700)
	if err == nil {
		_, err = f.writeFile(f.view.made(name), mode, size, f.source(file, pieces))
	}
	return f.view.seen(name), err
}
