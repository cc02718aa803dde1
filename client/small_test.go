package client_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gridfield/client"
	"gridfield/internal/blocks"
)

// finelyCut has a header and 300 rows of 2 KiB, with one in the middle that is too long for a batch.
func finelyCut() string {
	var text strings.Builder
	text.WriteString("key,value\n")
	for i := range 300 {
		size := 2 << 10
		if i == 150 {
			size = 5 * blocks.Size
		}
		fmt.Fprintf(&text, "k%d,%s\n", i, strings.Repeat(string(rune('a'+i%26)), size))
	}
	return text.String()
}

func TestManySmallFragments(t *testing.T) {
	t.Parallel()
	text := finelyCut()
	for kind, source := range map[string]io.Reader{"section": bytes.NewReader([]byte(text)), "stream": strings.NewReader(text)} {
		t.Run(kind, func(t *testing.T) {
			ctx, name := t.Context(), unique("/fine")+".csv"
			must(t, errOf(owner.Put(ctx, name, source, client.PutOptions{FragmentSize: 100})))
			file := open(t, owner, name)
			fragments, firsts := locations(t, file), map[string]int{}
			for _, f := range fragments {
				equal(t, [2]int64{f.Records, int64(f.Copies)}, [2]int64{1, 2})
				firsts[f.Nodes[0]]++
			}
			equal(t, firsts, map[string]int{"n1": 100, "n2": 100, "n3": 100})

			equal(t, get(t, owner, name) == text, true)
			read, err := io.ReadAll(struct{ io.Reader }{file})
			must(t, err)
			equal(t, string(read) == text, true)
			var part strings.Builder
			must(t, file.CopyRange(ctx, &part, 3000, 400_000))
			equal(t, part.String() == text[3000:403_000], true)
			local := filepath.Join(t.TempDir(), "copy")
			must(t, errOf(owner.GetFiles(ctx, []client.Transfer{{From: name, To: local}}, client.TreeOptions{})))
			read, err = os.ReadFile(local)
			must(t, err)
			equal(t, string(read) == text, true)
		})
	}
}

func TestALostSmallFragmentSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	text, name := finelyCut(), unique("/fine")+".csv"
	put(t, owner, name, text, client.PutOptions{FragmentSize: 100})
	file := open(t, owner, name)
	fragments := locations(t, file)
	spare, lost := fragments[5], fragments[20]
	spare.Nodes = spare.Nodes[:1]
	damage(t, spare, 50)
	damage(t, lost, 50)

	var copied strings.Builder
	says(t, file.Copy(t.Context(), &copied), "no good replica")
	equal(t, copied.String() == text[:lost.Offset], true)
	before := make([]byte, lost.Offset)
	must(t, errOf(file.ReadAt(before, 0)))
	equal(t, string(before) == text[:lost.Offset], true)
	says(t, errOf(file.ReadAt(before, 1)), "no good replica")
	must(t, owner.Remove(t.Context(), name))
}

func TestOpenEachKeepsOrder(t *testing.T) {
	t.Parallel()
	ctx, root := t.Context(), unique("/each")
	texts := map[string]string{"a": "first", "empty": "", "cut.txt": "1\n2\n3\n", "large": string(noise(5 * blocks.Size)), "z": "last"}
	for name, text := range texts {
		options := client.PutOptions{}
		if name == "cut.txt" {
			options.Fragments = 3
		}
		put(t, owner, root+"/"+name, text, options)
	}
	failures := map[string]error{"missing": fs.ErrNotExist, ".": client.ErrIsDir}
	// The repeats take it past one batch.
	asked := append([]string{"a", "missing", "empty", ".", "cut.txt", "large"}, strings.Fields(strings.Repeat("z a ", 260))...)
	var paths []string
	for _, name := range asked {
		paths = append(paths, root+"/"+name)
	}
	for file, err := range owner.OpenEach(ctx, paths) {
		name := asked[0]
		if asked = asked[1:]; failures[name] != nil {
			is(t, err, failures[name])
			continue
		}
		must(t, err)
		var got strings.Builder
		must(t, file.Copy(ctx, &got))
		equal(t, got.String() == texts[name], true)
	}
	equal(t, len(asked), 0)
}
