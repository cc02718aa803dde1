package client

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"slices"

	"gridfield/client/record"
	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// smallFile is a file of one fragment, or none, that is ready to go.
type smallFile struct {
	*put
	data []byte
}

// putSmall stores files with one write and one commit. It returns those that need more than that.
func (u *upload) putSmall(files []localFile) (left []localFile, err error) {
	var ready []smallFile
	var sources []localFile
	var fragments []*wire.Fragment
	for _, f := range files {
		small, ok := u.prepare(f)
		if !ok {
			left = append(left, f)
			continue
		}
		if ready, sources = append(ready, small), append(sources, f); small.publish.Only != nil {
			fragments = append(fragments, small.publish.Only)
		}
	}
	if fragments != nil {
		w, err := u.writer(ready[0].publish.Path)
		if err != nil {
			return nil, err
		}
		if err := w.storeBatch(u.ctx, int(u.batches.Add(1)), fragments, sendAll(convert(ready, func(f smallFile) []byte { return f.data })...)); err != nil {
			return nil, err
		}
	}
	if ready == nil {
		return left, nil
	}
	faults, err := u.client.change(u.ctx, convert(ready, func(f smallFile) *wire.Op { return publishOp(f.publication()) })...)
	for i, f := range ready {
		if fault := faults[uint32(i)]; fault.GetKind() == wire.Fault_MISPLACED {
			left = append(left, sources[i])
		} else if fault != nil {
			err = cmp.Or(err, u.tolerate(fault))
		} else if err == nil {
			u.advance(int64(len(f.data)))
			u.copied(string(f.publish.Path), PutResult{int64(len(f.data)), 1, int(f.publish.Records.GetHeader()), f.uncut})
		}
	}
	return left, err
}

// writer places every batch by the rule of the first file. One whose own rule asks for more is refused, and put alone.
func (u *upload) writer(typical []byte) (*writer, error) {
	u.smallOnce.Do(func() {
		request := u.options.placeRequest(u.lease, nil)
		request.Typical = typical
		u.small, u.smallErr = u.client.newWriter(u.ctx, request)
	})
	return u.small, u.smallErr
}

func sendAll(contents ...[]byte) func(blocks.Sink) error {
	return func(sink blocks.Sink) error {
		for _, data := range contents {
			for block := range slices.Chunk(data, blocks.Size) {
				if err := sink(block, blocks.CRC(block)); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// describeSmall returns the size and sums of a fragment that has no ID yet.
func describeSmall(data []byte) *wire.Fragment {
	digest := blocks.NewDigest()
	_ = sendAll(data)(digest.Add)
	return digest.Fragment(nil)
}

// prepare reads a file. Whatever is out of the ordinary, an error too, is left for Put.
func (u *upload) prepare(f localFile) (small smallFile, ok bool) {
	data, err := readSmall(f)
	if err != nil || len(data) > wire.MaxSmall {
		return small, false
	}
	options := u.optionsFor(f)
	s, err := options.openSource(bytes.NewReader(data))
	if err != nil || s.Close() != nil || s.unpacked {
		return small, false
	}
	if small = (smallFile{options.newPut(f.to, s, nil), data}); s.empty {
		return small, true
	}
	small.publish.Content, small.publish.Only = wire.NewID(u.lease.id), describeSmall(data)
	small.publish.Only.Records, ok = small.countRecords()
	return small, ok
}

// readSmall reads a byte past the limit of a file that has grown.
func readSmall(f localFile) ([]byte, error) {
	file, err := os.Open(f.from)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := bytes.NewBuffer(make([]byte, 0, f.info.Size()+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(file, wire.MaxSmall+1))
	return data.Bytes(), err
}

// countRecords fails for a file that has to be cut.
func (f smallFile) countRecords() (records int64, ok bool) {
	if f.cutting.cuts() {
		c, err := f.cutting.begin(bytes.NewReader(f.data), int64(len(f.data)))
		if f.publish.Records = c.records; err == nil {
			_, err = c.next()
		}
		if err = cmp.Or(err, c.Skip()); !f.staysWhole(err) {
			return c.Records(), err == nil && c.Offset() == int64(len(f.data))
		}
	}
	var lines record.Counter
	lines.Add(f.data)
	return lines.Records(), true
}
