package fsnode

import (
	"context"
	"os"
	"sync"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// arrival is a fragment that can be read while it is being fetched. Its file has no name, so a crash leaves nothing.
type arrival struct {
	fragment *wire.Fragment
	file     *os.File
	cancel   context.CancelFunc

	mu      sync.Mutex
	changed sync.Cond
	// sums are the holder's, so a reader notices damage that is done here.
	sums blocks.Sums
	size int64
	err  error
}

func startArrival(dir string, fragment *wire.Fragment, fetch func(context.Context, blocks.Sink) error) (*arrival, error) {
	file, err := os.CreateTemp(dir, "relay")
	if err != nil {
		return nil, err
	} else if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	a := &arrival{fragment: fragment, file: file, cancel: cancel}
	a.changed.L = &a.mu
	go func() {
		err := fetch(ctx, a.add)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.err = err
		a.changed.Broadcast()
	}()
	return a, nil
}

// add holds back the last block unless the whole has the catalogue's checksum.
func (a *arrival) add(block []byte, crc uint32) error {
	if _, err := a.file.Write(block); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sums.Add(crc)
	size := a.size + int64(len(block))
	last := size >= a.fragment.Size || len(block) < blocks.Size
	if last && (size != a.fragment.Size || !a.sums.Describes(size, a.fragment.Checksum)) {
		return wire.Faultf(wire.Fault_CORRUPT, "what it fetched fails its checksum")
	}
	a.size = size
	a.changed.Broadcast()
	return nil
}

func (a *arrival) whole() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.size == a.fragment.Size
}

// await returns the CRC of the block at offset, once that has come.
func (a *arrival) await(offset int64) (uint32, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.size <= offset {
		if a.err != nil {
			return 0, a.err
		}
		a.changed.Wait()
	}
	return a.sums.At(offset / blocks.Size), nil
}

func (a *arrival) read(offset, end int64, sink blocks.Sink) error {
	buf := blocks.Get()
	defer blocks.Put(buf)
	for ; offset < end; offset += blocks.Size {
		block := buf[:min(blocks.Size, a.fragment.Size-offset)]
		crc, err := a.await(offset)
		if err == nil {
			_, err = a.file.ReadAt(block, offset)
		}
		if err == nil {
			err = sink(block, crc)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *arrival) close() {
	a.cancel()
	a.file.Close()
}
