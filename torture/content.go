package torture

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"gridfield/client"
)

// version names one content, which follows from it. A file carries its version as its time, so that
// a listing shows which content each name has, and any read can be checked without asking the writer.
type version int64

const sizeBits = 22

func newVersion(serial int64, size int) version { return version(serial<<sizeBits | int64(size)) }

func versionOf(e client.Entry) version { return version(e.Modified.UnixNano()) }

func (v version) size() int { return int(v & (1<<sizeBits - 1)) }

func (v version) time() time.Time { return time.Unix(0, int64(v)) }

// content is lines, of which no two in a run are alike.
func (v version) content() []byte {
	data := make([]byte, 0, v.size()+64)
	for random := rand.NewPCG(uint64(v), 0); len(data) < v.size(); {
		data = append(strconv.AppendInt(data, int64(v), 16), ' ')
		data = append(strconv.AppendUint(data, random.Uint64(), 16), '\n')
	}
	return data[:v.size()]
}

func (v version) put(ctx context.Context, c *client.Client, path string, options client.PutOptions) error {
	options.Modified = v.time()
	_, err := c.Put(ctx, path, bytes.NewReader(v.content()), options)
	return err
}

// readChecked reads a file that should hold want. What a read yields before it fails must be right too.
func readChecked(ctx context.Context, f *client.File, want []byte) error {
	if f.Size != int64(len(want)) {
		return broken(allOrNothing, "%s has %d bytes, and was written with %d", f.Path, f.Size, len(want))
	}
	var got bytes.Buffer
	err := f.Copy(ctx, &got)
	if !bytes.HasPrefix(want, got.Bytes()) || err == nil && got.Len() != len(want) {
		return broken(rightBytes, "%s: %s", f.Path, difference(got.Bytes(), want))
	}
	return err
}

func difference(got, want []byte) string {
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	return fmt.Sprintf("got %d bytes of %d; from offset %d: %.40q, want %.40q", len(got), len(want), at, got[at:], want[at:])
}
