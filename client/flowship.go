package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/launch/workflow/dag"
)

// flowInput is a local file that a workflow reads.
type flowInput struct {
	localFile
	listed *wire.FlowFile
}

// flowFiles lists a workflow's files, and ships those that are local.
func (c *Client) flowFiles(ctx context.Context, l *lease, files []dag.File, site string) ([]*wire.FlowFile, error) {
	listed := make([]*wire.FlowFile, len(files))
	var inputs []flowInput
	for i, file := range files {
		if listed[i] = (&wire.FlowFile{Name: []byte(file.Name), SizeHint: file.Size}); file.Local == "" {
			p, err := c.Abs(file.Path)
			if listed[i].Path = []byte(p); err != nil {
				return nil, err
			}
			continue
		}
		info, err := os.Stat(file.Local)
		if err != nil {
			return nil, fmt.Errorf("cannot ship: %w", err)
		} else if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("cannot ship %s: it is not a regular file", names.Quote(file.Local))
		}
		listed[i].Executable = info.Mode()&0o111 != 0
		inputs = append(inputs, flowInput{localFile{from: file.Local, info: info}, listed[i]})
	}
	if err := c.shipInputs(ctx, l, inputs, site); err != nil {
		return nil, fmt.Errorf("cannot ship: %w", err)
	}
	return listed, nil
}

func (c *Client) shipInputs(ctx context.Context, l *lease, inputs []flowInput, site string) error {
	if inputs == nil {
		return nil
	}
	w, err := c.newWriter(ctx, &wire.PlaceRequest{Lease: l.id})
	if err != nil {
		return err
	}
	w.keepToOneSite(site)
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(parallelBatches)
	sent := 0
	batches := gatherer[flowInput]{send: func(batch []flowInput) error {
		index := sent
		sent++
		work.Go(func() error { return w.stageInputs(ctx, index, batch) })
		return ctx.Err()
	}}
	for i := 0; err == nil && i < len(inputs); i++ {
		err = batches.add(inputs[i], inputs[i].info.Size())
	}
	err = cmp.Or(err, batches.flush())
	return cmp.Or(work.Wait(), err)
}

// stageInputs stores the small ones with one write and one commit.
func (w *writer) stageInputs(ctx context.Context, index int, inputs []flowInput) error {
	var small [][]byte
	var fragments []*wire.Fragment
	var stages []*wire.Op
	for _, input := range inputs {
		data, err := readSmall(input.localFile)
		if err == nil && len(data) > wire.MaxSmall {
			input.listed.Shipped, err = w.stage(ctx, func(out io.Writer) error { return copyFile(out, input.from) })
		} else if err == nil && len(data) > 0 {
			stage := &wire.Stage{Content: wire.NewID(w.request.Lease), Fragments: []*wire.Fragment{describeSmall(data)}}
			small, fragments = append(small, data), append(fragments, stage.Fragments...)
			input.listed.Shipped, stages = stage.Content, append(stages, &wire.Op{Op: &wire.Op_Stage{Stage: stage}})
		}
		if err != nil {
			return err
		}
	}
	if small == nil {
		return nil
	} else if err := w.storeBatch(ctx, index, fragments, sendAll(small...)); err != nil {
		return err
	}
	faults, err := w.client.change(ctx, stages...)
	for _, fault := range faults {
		err = cmp.Or(err, fault.Err())
	}
	return err
}
