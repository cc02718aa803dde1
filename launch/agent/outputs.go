package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"syscall"

	"github.com/minio/sha256-simd"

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
}

func (r *run) openOutputs() error {
	for i, wanted := range r.launch.Outputs {
		o := &output{Output: wanted, id: wire.NewID(r.launch.Lease), digest: blocks.NewDigest()}
		o.records, o.header.Lines = record.NewCounter(record.FormatOf(string(o.Path))), int(o.HeaderLines)
		var err error
		if o.writer, err = r.agent.Store.Create(o.id); err != nil {
			return err
		}
		r.later(o.writer.Close)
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

func (o *output) fill(source io.Reader) error {
	return blocks.Each(source, blocks.Tee(o.digest.Add, func(block []byte, crc uint32) error {
		o.records.Add(block)
		// A header that is too long is the program's fault, and is told when it ends.
		_, _ = o.header.Take(block)
		return o.writer.Add(block, crc)
	}))
}

// collect takes the file that the task left. If there is none to take, it says why.
func (o *output) collect() (complaint string, err error) {
	// Opening a named pipe must not wait for a writer.
	file, err := os.OpenFile(o.local, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "it left nothing at gfout:" + names.Quote(o.Path), nil
	case errors.Is(err, fs.ErrPermission):
		return "what it left at gfout:" + names.Quote(o.Path) + " cannot be read", nil
	case err != nil:
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "what it left at gfout:" + names.Quote(o.Path) + " is not a regular file", err
	}
	return "", o.fill(file)
}

// storeOutputs makes the outputs of a task that succeeded durable, with their first copies here.
func (r *run) storeOutputs() error {
	for _, o := range r.outputs {
		var complaint string
		var err error
		if o.Fd == 0 {
			complaint, err = o.collect()
		}
		if _, tooLong := o.header.Take(nil); tooLong != nil {
			complaint = names.Quote(o.Path) + ": " + tooLong.Error()
		}
		if err != nil || complaint != "" {
			r.outcome.ExitCode, r.outcome.Reason = 1, complaint
			return err
		}
	}
	for _, o := range r.outputs {
		fragment := o.digest.Fragment(o.id)
		fragment.Records = max(0, o.records.Records()-int64(o.HeaderLines))
		if header := o.header.Text; header != nil {
			fragment.Skip, fragment.HeaderSha256 = int64(len(header)), new(sha256.Sum256(header))[:]
		}
		if err := o.writer.Commit(); err != nil {
			return err
		}
		// The latest launch knows best which nodes are up.
		if err := r.replicateStored(r.ctx, r.job.launch.Load().Placement, fragment); err != nil {
			return err
		}
		r.stored = append(r.stored, fragment)
	}
	return nil
}
