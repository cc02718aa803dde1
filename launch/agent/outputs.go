package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"syscall"

	"github.com/minio/sha256-simd"
	"golang.org/x/sync/errgroup"

	"gridfield/client/record"
	"gridfield/fsnode/store"
	"gridfield/internal/blocks"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// output is a task's fragment of one of the job's outputs.
type output struct {
	*wire.Output
	// local is where the task leaves it, if it is a file.
	local   string
	id      []byte
	writer  *store.Writer
	digest  *blocks.Digest
	records *record.Counter
	header  record.HeaderLines
	// whole has the bytes of a small file that a task of a workflow left, which then has no writer.
	whole      []byte
	executable bool
}

func (r *run) newOutput(wanted *wire.Output, local string) *output {
	o := &output{Output: wanted, local: local, id: wire.NewID(r.launch.Lease), digest: blocks.NewDigest()}
	o.records, o.header.Lines = record.NewCounter(record.FormatOf(string(o.Path))), int(o.HeaderLines)
	return o
}

func (r *run) openOutputs() error {
	for i, wanted := range r.launch.Outputs {
		o := r.newOutput(wanted, "")
		if err := r.openWriter(o); err != nil {
			return err
		}
		if o.Fd == 0 {
			dir, err := r.slot.mkdir("out" + strconv.Itoa(i))
			if err != nil {
				return err
			}
			o.local = path.Join(dir, path.Base(string(o.Path)))
		}
		r.outputs = append(r.outputs, o)
	}
	return nil
}

func (r *run) openWriter(o *output) (err error) {
	if o.writer, err = r.agent.Store.Create(o.id); err == nil {
		r.later(o.writer.Close)
	}
	return err
}

func (o *output) fill(source io.Reader) error {
	return blocks.Each(source, blocks.Tee(o.digest.Add, func(block []byte, crc uint32) error {
		o.records.Add(block)
		// A header that is too long is the program's fault, and is told when it ends.
		_, _ = o.header.Take(block)
		if o.writer == nil {
			o.whole = append(o.whole, block...)
			return nil
		}
		return o.writer.Add(block, crc)
	}))
}

// collect takes the file that the task left. If there is none to take, it says why.
func (r *run) collect(o *output) (complaint string, err error) {
	name := "gfout:" + names.Quote(o.Path)
	if o.Name != nil {
		name = names.Quote(o.Name)
	}
	file, err := r.account.OpenFile(o.local, os.O_RDONLY, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP):
		return "it left nothing at " + name, nil
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENXIO):
		return "what it left at " + name + " cannot be read", nil
	case err != nil:
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return "what it left at " + name + " is not a regular file", err
	}
	if o.executable = info.Mode()&0o111 != 0; o.writer == nil && info.Size() > blocks.Size {
		if err := r.openWriter(o); err != nil {
			return "", err
		}
	} else if o.writer == nil {
		return "", o.fill(io.LimitReader(file, blocks.Size))
	}
	return "", o.fill(file)
}

// storeOutputs makes the outputs of a task that succeeded durable, with their first copies here. Small ones are left for keepLogs.
func (r *run) storeOutputs() error {
	for _, o := range r.outputs {
		var complaint string
		var err error
		if o.Fd == 0 {
			complaint, err = r.collect(o)
		}
		if _, tooLong := o.header.Take(nil); tooLong != nil {
			complaint = names.Quote(o.Path) + ": " + tooLong.Error()
		}
		if err != nil || complaint != "" {
			r.outcome.ExitCode, r.outcome.Reason = 1, complaint
			return err
		}
	}
	var stored []*wire.Fragment
	var smalls []*small
	var work errgroup.Group
	work.SetLimit(parallelFetches)
	for _, o := range r.outputs {
		fragment := o.describe()
		if stored = append(stored, fragment); o.writer == nil {
			smalls = append(smalls, newSmall(fragment, o.whole, r.routeOf(o)))
			continue
		}
		work.Go(func() error {
			if err := o.writer.Commit(); err != nil {
				return err
			}
			// The latest launch knows best which nodes are up.
			return r.replicateStored(r.ctx, r.job.launch.Load().Placement, fragment, o.WantedOn...)
		})
	}
	err := work.Wait()
	if err == nil {
		r.stored, r.smallOutputs = stored, smalls
	}
	return err
}

func (r *run) routeOf(o *output) route {
	to := route{output: true}
	if i := slices.IndexFunc(o.WantedOn, func(id uint32) bool { return id != r.Node.Id }); i >= 0 && o.whole != nil {
		to.wanted = o.WantedOn[i]
	}
	return to
}

func (o *output) describe() *wire.Fragment {
	fragment := o.digest.Fragment(o.id)
	fragment.Records = max(0, o.records.Records()-int64(o.HeaderLines))
	if header := o.header.Text; header != nil {
		fragment.Skip, fragment.HeaderSha256 = int64(len(header)), new(sha256.Sum256(header))[:]
	}
	if o.executable && o.Name != nil {
		fragment.Making = &wire.Making{Executable: true}
	}
	return fragment
}
