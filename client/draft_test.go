package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"gridfield/client"
	"gridfield/client/record"
)

func draft(t tester, c *client.Client, name string) *client.Draft {
	t.Helper()
	d, err := c.OpenDraft(t.Context(), name, client.DraftOptions{})
	must(t, err)
	t.Cleanup(func() { d.Close() })
	return d
}

func drafted(t tester, d *client.Draft) string {
	t.Helper()
	data, err := io.ReadAll(io.NewSectionReader(d, 0, math.MaxInt64))
	must(t, err)
	return string(data)
}

// checkRecords holds a stored file to what one pass over its bytes finds.
func checkRecords(t tester, name string, data []byte, format record.Format, header int) {
	t.Helper()
	equal(t, get(t, owner, name), string(data))
	file := open(t, owner, name)
	fragments := locations(t, file)
	cutter := record.NewCutter(bytes.NewReader(data), format, header)
	cutter.CountHeaderInRecords()
	head, _, err := cutter.Header()
	if file.Format == (record.Format{}) {
		equal(t, len(fragments), 1)
		_, _ = cutter.NextRecords(math.MaxInt64)
		if len(data) > 0 && cutter.Skip() == nil {
			t.Fatalf("%q fits %s, and is not split", data, format)
		}
		return
	}
	must(t, err)
	equal(t, []string{file.Format.String(), fmt.Sprint(file.Header)}, []string{format.String(), fmt.Sprint(header)})
	for i, f := range fragments {
		_, _ = cutter.NextRecords(max(1, f.Records))
		if fault, _ := errors.AsType[*record.FormatError](cutter.Skip()); fault != nil && (!fault.Unfinished || i < len(fragments)-1) {
			t.Fatalf("fragment %d of %q: %v", i, data, fault)
		}
		equal(t, []int64{f.Offset + f.Size, f.Records}, []int64{cutter.Offset(), cutter.Records()})
		var seen bytes.Buffer
		must(t, file.CopyFragment(t.Context(), &seen, i))
		equal(t, seen.String(), string(head[:min(i, 1)*len(head)])+string(data[f.Offset:f.Offset+f.Size]))
	}
}

func TestDraftsMatchBytesAndKeepRecordsWhole(t *testing.T) {
	shapes := []struct {
		split, record string
		bits          []string
	}{
		{"lines", "line\n", []string{"\r\n", "\xff\xfe"}},
		{"csv:,", "a,\"b\nc\"\n", []string{`"`, `,"`, "\"\n", "\r\n", "\r", "\ufeff"}},
		{"fasta", ">s\nACGT\n", []string{">", "\n>", ";"}},
		{"fastq", "@r\nAC\n+\n@+\n", []string{"@r\nAC\n", "+\n@+\n", "@"}},
		{"fixed:4", "abcd", []string{"ef", "\x00"}},
		{"start:##", "## a\nb\n", []string{"#", "\n#"}},
	}
	rapid.Check(t, func(t *rapid.T) {
		shape, header, name := rapid.SampledFrom(shapes).Draw(t, "shape"), rapid.IntRange(0, 2).Draw(t, "header"), unique("edited")
		format, _ := record.ParseFormat(shape.split)
		model := bytes.Repeat([]byte(shape.record), rapid.IntRange(3, 12).Draw(t, "records"))
		put(t, owner, name, string(model), client.PutOptions{Split: shape.split, Header: &header, Fragments: rapid.IntRange(1, 5).Draw(t, "fragments")})
		d, bit := draft(t, owner, name), rapid.SampledFrom(append(shape.bits, shape.record, shape.record, "x", "\n"))
		// Most edits are at or beside the end of a record.
		place := func() int {
			at := rapid.IntRange(0, len(model)/len(shape.record)).Draw(t, "record")*len(shape.record) + rapid.IntRange(-3, 3).Draw(t, "byte")
			return max(0, at)
		}
		for range rapid.IntRange(1, 8).Draw(t, "edits") {
			switch kind, text := rapid.IntRange(0, 5).Draw(t, "kind"), []byte(bit.Draw(t, "text")); kind {
			case 0, 1, 2:
				at := place()
				must(t, errOf(d.WriteAt(text, int64(at))))
				model = append(model, make([]byte, max(0, at+len(text)-len(model)))...)
				copy(model[at:], text)
			case 3, 4:
				must(t, d.Append(text))
				model = append(model, text...)
			default:
				size := place()
				must(t, d.Truncate(int64(size)))
				model = append(model, make([]byte, max(0, size-len(model)))...)[:size]
			}
			if equal(t, drafted(t, d), string(model)); rapid.Bool().Draw(t, "publish") {
				must(t, d.Publish(t.Context()))
				checkRecords(t, name, model, format, header)
			}
		}
	})
}

func ids(fragments []client.Fragment) (ids []string) {
	for _, f := range fragments {
		ids = append(ids, f.ID)
	}
	return ids
}

func TestAnEditNeedsOnlyTheFragmentsThatItTouches(t *testing.T) {
	name, rows := unique("table")+".csv", "id,name\n"+strings.Repeat("1,abcdefg\n", 400)
	put(t, owner, name, rows, client.PutOptions{Fragments: 4, Copies: 3})
	before := locations(t, open(t, owner, name))
	damage(t, before[0], 0)
	damage(t, before[2], 0)
	d := draft(t, owner, name)
	must(t, errOf(d.WriteAt([]byte("X"), before[1].Offset+2)), d.Append([]byte("2,last\n")), d.Publish(t.Context()))

	file := open(t, owner, name)
	after := locations(t, file)
	for i, same := range []bool{true, false, true, false} {
		equal(t, after[i].ID == before[i].ID, same)
	}
	equal(t, []int{len(after), file.Header, file.Rule.Asked, after[1].Copies, int(after[3].Records - before[3].Records)}, []int{4, 1, 3, 3, 1})
	must(t, owner.Remove(t.Context(), name))
}

func TestSmallAppendsMakeFewFragmentsAndRewriteLittle(t *testing.T) {
	for name, row := range map[string]string{"whole.log": "a line of a log\n", "halves.csv": "1,\"two\nlines\",3\n", "halves.fq": "@r\nACGT\n+\n@@@@\n"} {
		name = unique("") + name
		all, size := []byte(strings.Repeat(row, 6<<20/len(row))), 2<<20/len(row)*len(row)
		step := 50_000 - 50_000%len(row)
		if strings.Contains(name, "halves") {
			step += 7
		}
		put(t, owner, name, string(all[:size]), client.PutOptions{})
		d, known, added, rewritten := draft(t, owner, name), ids(locations(t, open(t, owner, name))), len(all)-size, int64(0)
		first := known[0]
		for piece := range slices.Chunk(all[size:], step) {
			must(t, d.Append(piece), d.Publish(t.Context()))
			fragments := locations(t, open(t, owner, name))
			for _, f := range fragments {
				if !slices.Contains(known, f.ID) {
					rewritten += f.Size
				}
			}
			if known = ids(fragments); len(known) > 6 {
				t.Fatalf("%s has %d fragments", name, len(known))
			}
		}
		file := open(t, owner, name)
		checkRecords(t, name, all, file.Format, file.Header)
		if equal(t, known[0], first); rewritten > 12*int64(added) {
			t.Errorf("%s: %d bytes were written to add %d", name, rewritten, added)
		}
	}
}

func TestDraftsOfOneFile(t *testing.T) {
	ctx, name := t.Context(), unique("shared")+".log"
	put(t, owner, name, "", client.PutOptions{})
	var appenders sync.WaitGroup
	for i := range 4 {
		d := draft(t, owner, name)
		appenders.Go(func() {
			for range 5 {
				if err := errors.Join(d.Append(fmt.Appendln(nil, i)), d.Publish(ctx)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	appenders.Wait()
	equal(t, strings.Join(slices.Sorted(slices.Values(strings.Fields(get(t, owner, name)))), ""), "00000111112222233333")

	edit, replace := draft(t, owner, name), draft(t, owner, name)
	put(t, owner, name, "theirs\n", client.PutOptions{})
	must(t, errOf(edit.WriteAt([]byte("x"), 0)))
	is(t, edit.Publish(ctx), client.ErrOutdated)
	equal(t, get(t, owner, name), "theirs\n")

	moved := unique("moved")
	must(t, owner.Rename(ctx, name, moved, client.Refuse), replace.Truncate(0), replace.Append([]byte("mine\n")), replace.Publish(ctx))
	equal(t, get(t, owner, moved), "mine\n")
	must(t, owner.Remove(ctx, moved), replace.Append([]byte("more\n")), replace.Publish(ctx))
	equal(t, drafted(t, replace), "mine\nmore\n")
	is(t, errOf(owner.Stat(ctx, moved)), fs.ErrNotExist)
}

func TestDraftsRefuseHugeHoles(t *testing.T) {
	name := unique("holes")
	put(t, owner, name, "abc", client.PutOptions{})
	d := draft(t, owner, name)
	is(t, d.Truncate(math.MaxInt64), client.ErrLimit)
	is(t, errOf(d.WriteAt([]byte("x"), math.MaxInt64)), client.ErrLimit)
	must(t, d.Truncate(3<<30))
	is(t, d.Truncate(6<<30), client.ErrLimit)
	must(t, d.Truncate(5), d.Publish(t.Context()))
	equal(t, get(t, owner, name), "abc\x00\x00")
}
