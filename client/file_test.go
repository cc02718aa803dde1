package client_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"gridfield/client"
	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

func TestFS(t *testing.T) {
	t.Parallel()
	ctx, root := t.Context(), unique("/fs")
	put(t, owner, root+"/d/table.csv", "k,v\na,1\nb,2\n", client.PutOptions{Fragments: 2})
	put(t, owner, root+"/empty", "", client.PutOptions{})
	must(t, owner.Mkdir(ctx, root+"/void", 0o700), owner.Symlink(ctx, "d/table.csv", root+"/link", client.Refuse),
		owner.Symlink(ctx, "../void", root+"/d/up", client.Refuse))
	fsys := owner.FS(ctx, root)
	must(t, fstest.TestFS(fsys, "d/table.csv", "d/up", "empty", "link", "void"))
	target, err := fs.ReadLink(fsys, "link")
	must(t, err)
	equal(t, target, "d/table.csv")
	is(t, errOf(fsys.Open("missing")), fs.ErrNotExist)
	must(t, owner.Symlink(ctx, "loop", root+"/loop", client.Refuse))
	is(t, errOf(fsys.Open("loop")), client.ErrLoop)
}

func TestFileIsAReader(t *testing.T) {
	t.Parallel()
	// The long one has more fragments than are located at a time.
	for _, text := range []string{"", "x", "head\n" + strings.Repeat("a\nbc\n", wire.PageSize/2+1)} {
		name := unique("/reader")
		put(t, owner, name, text, client.PutOptions{FragmentSize: 1, Header: new(min(1, strings.Count(text, "\n"))), Copies: 1})
		must(t, iotest.TestReader(open(t, owner, name), []byte(text)))
	}
}

// formats make a record of any two words.
var formats = map[string]func(a, b string) string{
	"none":     func(a, b string) string { return a + "\x00" + b },
	"lines":    func(a, b string) string { return a + " " + b + "\n" },
	"csv":      func(a, b string) string { return "k" + a + `,"` + b + "\n\"\"\"\r\n" },
	"csv:;":    func(a, b string) string { return "k" + a + ";v" + b + "\n" },
	"fasta":    func(a, b string) string { return ">s" + a + "\nA" + b + "\nCG\n" },
	"fastq":    func(a, b string) string { return "@r" + a + "\nA" + b + "\n+\n" + strings.Repeat("@", 1+len(b)) + "\n" },
	"fixed:9":  func(a, b string) string { return (a + "\n" + b + strings.Repeat("\x00", 9))[:9] },
	"start:--": func(a, b string) string { return "--" + a + "\n-\n" + b + "\n" },
}

type sliceWriter []byte

func (s sliceWriter) WriteAt(p []byte, offset int64) (int, error) { return copy(s[offset:], p), nil }

func TestWhatIsPutComesBack(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		options := client.PutOptions{Split: rapid.SampledFrom(slices.Sorted(maps.Keys(formats))).Draw(t, "format")}
		word := rapid.StringMatching(`[ACGT]{0,9}`)
		records := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
			return formats[options.Split](word.Draw(t, "a"), word.Draw(t, "b"))
		}), 0, 8).Draw(t, "records")
		text, header := strings.Join(records, ""), 0
		if options.Split != "none" {
			header = rapid.IntRange(0, min(2, len(records))).Draw(t, "header")
			if options.Header = &header; rapid.Bool().Draw(t, "by count") {
				options.Fragments = rapid.IntRange(1, 5).Draw(t, "fragments")
			} else {
				options.FragmentSize = rapid.Int64Range(1, 99).Draw(t, "size")
			}
		}
		var source io.Reader = bytes.NewReader([]byte(text))
		if rapid.Bool().Draw(t, "stream") {
			source = stream{source, rapid.IntRange(1, 50).Draw(t, "read size")}
		}
		name := unique("/property")
		result, err := owner.Put(t.Context(), name, source, options)
		must(t, err)
		file := open(t, owner, name)
		equal(t, []int64{result.Size, file.Size, int64(result.Fragments)}, []int64{int64(len(text)), int64(len(text)), int64(file.Fragments)})
		if options.Fragments > 0 && file.Fragments > options.Fragments {
			t.Fatalf("it has %d fragments", file.Fragments)
		}
		checkReads(t, file, text)
		if options.Split != "none" {
			checkFragments(t, file, strings.Join(records[:header], ""), records[header:])
		}
	})
}

func checkReads(t *rapid.T, file *client.File, text string) {
	offset := rapid.IntRange(0, len(text)).Draw(t, "offset")
	part := make([]byte, rapid.IntRange(0, len(text)+1).Draw(t, "length"))
	n, err := file.ReadAt(part, int64(offset))
	equal(t, string(part[:n]), text[offset:min(len(text), offset+len(part))])
	equal(t, err, map[bool]error{true: io.EOF}[n < len(part)])

	inOrder, anyOrder := &strings.Builder{}, make(sliceWriter, len(text))
	must(t, file.Copy(t.Context(), inOrder), file.CopyAt(t.Context(), anyOrder))
	equal(t, []string{inOrder.String(), string(anyOrder)}, []string{text, text})

	for _, other := range []string{text, text + "!", text[:offset], text[:offset] + "!" + text[min(len(text), offset+1):]} {
		same, err := file.Matches(t.Context(), strings.NewReader(other))
		must(t, err)
		equal(t, same, other == text)
	}
}

// checkFragments sees that each fragment is the header and then its share of whole records.
func checkFragments(t *rapid.T, file *client.File, header string, records []string) {
	for _, fragment := range locations(t, file) {
		var got strings.Builder
		must(t, file.CopyFragment(t.Context(), &got, fragment.Index))
		equal(t, got.String(), header+strings.Join(records[:fragment.Records], ""))
		equal(t, fragment.Records > 0 || file.Fragments == 1, true)
		records = records[fragment.Records:]
	}
	equal(t, len(records), 0)
}

func TestReadsAcrossBlocks(t *testing.T) {
	t.Parallel()
	name, data := unique("/blocks"), noise(5_000_000)
	// The header shifts the blocks of later fragments against the file's offsets.
	must(t, errOf(owner.Put(t.Context(), name, bytes.NewReader(data), client.PutOptions{Split: "fixed:1000", Fragments: 3, Header: new(1)})))
	file := open(t, owner, name)
	second := int(locations(t, file)[1].Offset)
	for _, span := range [][2]int{{blocks.Size - 1, 2}, {second - 1, 2}, {second + blocks.Size - 1001, 2}, {7, len(data) - 7}, {len(data) - 1, 1}} {
		got := make([]byte, span[1])
		must(t, errOf(file.ReadAt(got, int64(span[0]))))
		equal(t, bytes.Equal(got, data[span[0]:][:span[1]]), true)
	}
	got, err := io.ReadAll(stream{file, 70_001})
	must(t, err)
	equal(t, bytes.Equal(got, data), true)
}

func TestRangeReadFetchesOnlyItsBlocks(t *testing.T) {
	t.Parallel()
	name, data := unique("/range"), noise(6*blocks.Size)
	must(t, errOf(owner.Put(t.Context(), name, bytes.NewReader(data), client.PutOptions{Split: "fixed:1K", Fragments: 2})))
	file := open(t, owner, name)
	fragments := locations(t, file)
	damage(t, fragments[0], 0)
	damage(t, fragments[1], blocks.Size-1)
	damage(t, fragments[1], 2*blocks.Size)
	var got bytes.Buffer
	must(t, file.CopyRange(t.Context(), &got, 4*blocks.Size, blocks.Size))
	equal(t, bytes.Equal(got.Bytes(), data[4*blocks.Size:5*blocks.Size]), true)
	part := make([]byte, 9)
	must(t, errOf(file.ReadAt(part, 5*blocks.Size-9)))
	equal(t, part, data[5*blocks.Size-9:][:9])
	err := errOf(file.ReadAt(part, 5*blocks.Size-8))
	is(t, err, client.ErrCorrupt)
	says(t, err, "fragment 1 of "+name)
}

func TestCreateIsAtomic(t *testing.T) {
	t.Parallel()
	name := unique("/create")
	put(t, owner, name, "old", client.PutOptions{})
	old := open(t, owner, name)
	write := func(ctx context.Context, options client.PutOptions) *client.Writer {
		w := owner.Create(ctx, name, options)
		must(t, errOf(io.WriteString(w, "new\ntext\n")))
		equal(t, get(t, owner, name), "old")
		return w
	}
	aborted := write(t.Context(), client.PutOptions{FragmentSize: 1})
	aborted.Abort()
	says(t, aborted.Close(), "aborted")

	ctx, cancel := context.WithCancel(t.Context())
	cancelled := write(ctx, client.PutOptions{})
	cancel()
	is(t, cancelled.Close(), context.Canceled)
	is(t, write(t.Context(), client.PutOptions{Exclusive: true}).Close(), fs.ErrExist)
	is(t, errOf(owner.Create(t.Context(), name+"/beneath", client.PutOptions{}).Write(noise(99))), client.ErrNotDir)

	closed := write(t.Context(), client.PutOptions{})
	must(t, closed.Close())
	closed.Abort()
	equal(t, get(t, owner, name), "new\ntext\n")
	must(t, iotest.TestReader(old, []byte("old")))
}

func TestLike(t *testing.T) {
	t.Parallel()
	first, second := unique("/first"), unique("/second")
	put(t, owner, first, "a long line\nb\nc\nd\ne\nf\ng\nh\n", client.PutOptions{FragmentSize: 8})
	shape := func(name string) (rows []string) {
		for _, fragment := range locations(t, open(t, owner, name)) {
			rows = append(rows, fmt.Sprint(fragment.Records, slices.Sorted(slices.Values(fragment.Nodes))))
		}
		return rows
	}
	equal(t, len(shape(first)), 3)
	for _, source := range []func(string) io.Reader{
		func(text string) io.Reader { return bytes.NewReader([]byte(text)) },
		func(text string) io.Reader { return strings.NewReader(text) },
	} {
		lines := func(count int) error {
			return errOf(owner.Put(t.Context(), second, source(strings.Repeat("x\n", count)), client.PutOptions{Like: first}))
		}
		must(t, lines(8))
		for _, count := range []int{0, 5, 7, 9} {
			says(t, lines(count), fmt.Sprintf("it has %d records, and %s, which it is to be like, has 8", count, first))
		}
		equal(t, shape(second), shape(first))
		equal(t, get(t, owner, second), strings.Repeat("x\n", 8))
	}
}

func TestDecompress(t *testing.T) {
	t.Parallel()
	text := fmt.Sprintf("k,v\na,%x\nb,%[1]x\n", noise(500))
	var gz bytes.Buffer
	w := gzip.NewWriter(&gz)
	encoder, err := zstd.NewWriter(nil)
	must(t, err, errOf(io.WriteString(w, text)), w.Close())
	for source, packed := range map[string][]byte{"t.csv.gz": gz.Bytes(), "t.CSV.zst": encoder.EncodeAll([]byte(text), nil)} {
		name, options := unique("/unpacked"), client.PutOptions{SourceName: source, Fragments: 2}
		says(t, errOf(owner.Put(t.Context(), name, bytes.NewReader(packed), options)), "--decompress")
		options.Decompress = true
		result, err := owner.Put(t.Context(), name, bytes.NewReader(packed), options)
		must(t, err)
		equal(t, result, client.PutResult{Size: int64(len(text)), Fragments: 2, Header: 1})
		for _, options.Fragments = range []int{0, 2} {
			for _, size := range []int{0, 2, 4, 5, 10, len(packed) / 2, len(packed) - 1} {
				says(t, errOf(owner.Put(t.Context(), name, bytes.NewReader(packed[:size]), options)), "cut off")
			}
		}
		equal(t, get(t, owner, name), text)
	}
}

func TestSourceThatDoesNotFit(t *testing.T) {
	t.Parallel()
	name, text, broken := unique("/misfit")+".log", "a\nb\nc\x00\n", errors.New("broken")
	result, err := owner.Put(t.Context(), name, strings.NewReader(text), client.PutOptions{})
	must(t, err)
	says(t, result.Uncut, "NUL")
	says(t, errOf(owner.Put(t.Context(), name, strings.NewReader("d\n"+text), client.PutOptions{FragmentSize: 1})), "NUL")
	is(t, errOf(owner.Put(t.Context(), name, io.MultiReader(strings.NewReader("d\ne\nf\n"), iotest.ErrReader(broken)), client.PutOptions{})), broken)
	equal(t, get(t, owner, name), text)
}
