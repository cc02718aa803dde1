package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"time"

	"gridfield/client/record"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// DefaultFragmentSize is the size at which a file is cut, unless told otherwise.
const DefaultFragmentSize = 64 << 20

// PutOptions say how a file is stored. The zero value gives the cluster's defaults.
type PutOptions struct {
	// Split says what a record is: lines, csv, csv:SEP, fasta, fastq, fixed:BYTES, start:TEXT or none.
	// If it is empty, the extension of the destination, or else of SourceName, decides.
	Split      string
	SourceName string
	// Header is how many records start every fragment. If it is nil, that is 1 for csv and otherwise 0.
	Header *int
	// At most Fragments of about equal size, or fragments of FragmentSize, or as many records in each, on
	// the same nodes, as the cluster file Like has. A record is never cut.
	Fragments    int
	FragmentSize int64
	Like         string
	// Decompress stores the content of a gzip or zstd source. Any other passes through.
	Decompress bool

	// Copies replicas, on the nodes named in On if there are any.
	Copies int
	On     []string
	// First names the node that must have each fragment's first copy, and starts over if there are more fragments.
	// It is for Put and Create: PutFiles ignores it for small files.
	First []string
	// Mode is for a new file, 0644 if it is zero. One that is replaced keeps its own.
	Mode fs.FileMode
	// Modified is now if it is zero.
	Modified time.Time
	// Exclusive refuses to replace a file.
	Exclusive bool
	// Progress hears of bytes as they are sent, from several goroutines. Those to be sent again are taken back.
	Progress func(bytes int64)

	replaceLink bool
	// lease, if set, is one that several puts share.
	lease *lease
}

var errTooManyFragments = wire.Faultf(wire.Fault_LIMIT, "a file can have at most %d fragments", wire.MaxFragments)

func (o PutOptions) sizings() (given int) {
	for _, is := range []bool{o.Fragments != 0, o.FragmentSize != 0, o.Like != ""} {
		if is {
			given++
		}
	}
	return given
}

// Check refuses options that are wrong whatever is put.
func (o PutOptions) Check() error {
	_, err := record.ParseFormat(cmp.Or(o.Split, "none"))
	switch {
	case err != nil:
		return wire.Faultf(wire.Fault_INVALID, "%v", err)
	case o.Fragments < 0 || o.FragmentSize < 0 || o.Copies < 0 || o.Header != nil && *o.Header < 0:
		return wire.Faultf(wire.Fault_INVALID, "a count or a size is negative")
	case o.sizings() > 1:
		return wire.Faultf(wire.Fault_INVALID, "give only one of -n, --fragment-size and --like")
	case o.Fragments > wire.MaxFragments:
		return errTooManyFragments
	case o.Split == "none" && (o.sizings() > 0 && o.Fragments != 1 || o.Header != nil && *o.Header > 0):
		return wire.Faultf(wire.Fault_INVALID, "a file that is not split has one fragment, and no header")
	default:
		return nil
	}
}

// recipe stands for the options that shape a file. It is 0 if none is given.
func (o PutOptions) recipe(like *pattern) uint64 {
	if o.sizings() == 0 && o.Split == "" && o.Header == nil && o.Copies == 0 && o.On == nil {
		return 0
	}
	sum := fnv.New64a()
	fmt.Fprintln(sum, o.Split, *cmp.Or(o.Header, new(-1)), o.Fragments, o.FragmentSize, o.Copies, o.On)
	if like != nil {
		for _, fragment := range like.fragments {
			fmt.Fprintln(sum, fragment.Records)
		}
	}
	return sum.Sum64()
}

// asksForCuts reports whether data that cannot be cut is an error.
func (o PutOptions) asksForCuts() bool {
	return o.Split != "none" && (o.Split != "" || o.sizings() > 0 && o.Fragments != 1 || o.Header != nil)
}

// cutting is how one put cuts its source.
type cutting struct {
	format record.Format
	header int
	// asked is set when the caller wants cuts, so that data which cannot be cut is an error.
	asked bool
	count int
	size  int64
	like  *pattern
	// reach, if set, gives the goal of the fragment that starts at an offset.
	reach func(offset int64) int64
	// stored is set if the header is counted as a stored file's is, without its blank rows.
	stored bool
}

// pattern is a stored file whose cuts another is to have.
type pattern struct {
	Entry
	fragments []Fragment
}

// at returns the fragment beside which one at that index goes, which is zero if there is none.
func (p *pattern) at(index int) Fragment {
	if p == nil || index >= len(p.fragments) {
		return Fragment{}
	}
	return p.fragments[index]
}

func (c *Client) pattern(ctx context.Context, name string) (*pattern, error) {
	if name == "" {
		return nil, nil
	}
	file, err := c.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	p := &pattern{Entry: file.Entry}
	for fragment, err := range file.Locations(ctx) {
		if err != nil {
			return nil, err
		}
		p.fragments = append(p.fragments, fragment)
	}
	return p, nil
}

// cutting needs options that have passed Check.
func (o PutOptions) cutting(destination string, like *pattern) cutting {
	c := cutting{header: record.DefaultHeader, count: o.Fragments, size: cmp.Or(o.FragmentSize, DefaultFragmentSize), like: like}
	c.asked = o.asksForCuts()
	if o.Header != nil {
		c.header = *o.Header
	}
	if c.format = cmp.Or(record.FormatOf(destination), record.FormatOf(o.SourceName)); o.Split != "" {
		c.format, _ = record.ParseFormat(o.Split)
	} else if c.asked {
		var theirs record.Format
		if like != nil {
			theirs = like.Format
		}
		c.format = cmp.Or(c.format, theirs, record.Lines)
	}
	if like != nil && o.Header == nil && c.format.SameKind(like.Format) {
		c.header = like.Header
	}
	return c
}

func (c cutting) cuts() bool { return c.format != record.Format{} }

// goal returns the offset that the fragment at index, which starts at offset, should reach. total matters only for a count.
func (c cutting) goal(index int, offset, total int64) int64 {
	if c.reach != nil {
		return c.reach(offset)
	} else if c.count == 0 {
		return offset + c.size
	}
	left := int64(max(1, c.count-index))
	return offset + (total-offset+left-1)/left
}

// cuts is one pass over a source.
type cuts struct {
	cutting
	*record.Cutter
	// total is the source's size, if it is known.
	total int64
	// head is the header's text.
	head    []byte
	records *wire.Records
	made    int
}

func (c cutting) begin(source io.Reader, total int64) (*cuts, error) {
	pass := &cuts{cutting: c, Cutter: record.NewCutter(source, c.format, c.header), total: total}
	if c.stored {
		pass.CountHeaderInRecords()
	}
	head, count, err := pass.Header()
	pass.head, pass.records = head, &wire.Records{Format: []byte(pass.Format().String()), Header: uint32(count)}
	return pass, err
}

// next starts the next fragment, if there is one. There is always a first. The last must have been read.
func (c *cuts) next() (more bool, err error) {
	if c.like != nil {
		more, err = c.nextLike()
	} else {
		more, err = c.Next(c.goal(c.made, c.Offset(), c.total))
	}
	switch more = more || c.made == 0; {
	case err != nil || !more:
		return false, err
	case c.made == wire.MaxFragments:
		return false, errTooManyFragments
	case c.made == 1:
		err = c.HeaderDoubt()
	}
	c.made++
	return true, err
}

func (c *cuts) nextLike() (bool, error) {
	wanted := c.like.fragments
	if c.made > 0 && c.Records() < wanted[c.made-1].Records {
		return false, c.unlike(wanted[:c.made-1], c.Records())
	}
	if c.made < len(wanted) {
		_, err := c.NextRecords(wanted[c.made].Records)
		return true, err
	}
	if more, err := c.NextRecords(1 << 62); !more {
		return false, err
	}
	return false, cmp.Or(c.Skip(), c.unlike(wanted, c.Records()))
}

func (c *cuts) unlike(matched []Fragment, more int64) error {
	sum := func(fragments []Fragment) (records int64) {
		for _, fragment := range fragments {
			records += fragment.Records
		}
		return records
	}
	return fmt.Errorf("it has %d records, and %s, which it is to be like, has %d (split by %s with --header %d, and by %s with %d)",
		sum(matched)+more, names.Quote(c.like.Path), sum(c.like.fragments), c.Format(), c.records.Header, c.like.Format, c.like.Header)
}

// misfit returns err if it only says that the source does not fit its format, and nobody asked for cuts.
func (c cutting) misfit(err error) error {
	if misfit, ok := errors.AsType[*record.FormatError](err); ok && !c.asked {
		return misfit
	}
	return nil
}
