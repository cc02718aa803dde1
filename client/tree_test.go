package client_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gridfield/client"
	"gridfield/internal/wire"
)

// tree has the text of each file. One that starts with "->" is a symbolic link.
type tree map[string]string

func (files tree) write(t *testing.T, dir string) string {
	for name, text := range files {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			must(t, os.Symlink(target, name))
		} else {
			must(t, os.WriteFile(name, []byte(text), 0o600))
		}
	}
	return dir
}

func treeOf(t *testing.T, fsys fs.FS) tree {
	files := tree{}
	must(t, fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if entry.Type() == fs.ModeSymlink {
			target, err := fs.ReadLink(fsys, name)
			files[name] = "->" + target
			return err
		}
		data, err := fs.ReadFile(fsys, name)
		files[name] = string(data)
		return err
	}))
	return files
}

// upload and download return how many files were copied, skipped and failed.
func upload(t *testing.T, from, to string, options client.TreeOptions) ([3]int, error) {
	options.Recursive = true
	result, err := owner.PutFiles(t.Context(), []client.Transfer{{From: from, To: to}}, options, client.PutOptions{})
	return [3]int{result.Copied, result.Skipped, result.Failed}, err
}

func download(t *testing.T, from, to string, options client.TreeOptions) ([3]int, error) {
	options.Recursive = true
	result, err := owner.GetFiles(t.Context(), []client.Transfer{{From: from, To: to}}, options)
	return [3]int{result.Copied, result.Skipped, result.Failed}, err
}

func TestTreesGoThereAndBack(t *testing.T) {
	t.Parallel()
	files := tree{"a.csv": "k,v\na,1\n", "d/empty": "", "d/odd \n*": "odd", "d/e/large": string(noise(wire.MaxSmall + 1)), "d/link": "->../a.csv"}
	source, stored, back := files.write(t, t.TempDir()), unique("/tree"), filepath.Join(t.TempDir(), "back")
	must(t, os.Chmod(source+"/a.csv", 0o500))
	round := func(options client.TreeOptions, want [3]int) {
		t.Helper()
		up, err := upload(t, source, stored, options)
		must(t, err)
		down, err := download(t, stored, back, options)
		must(t, err)
		equal(t, [][3]int{up, down}, [][3]int{want, want})
		equal(t, maps.Equal(treeOf(t, os.DirFS(back)), files), true)
	}
	round(client.TreeOptions{KeepTimes: true}, [3]int{4, 0, 0})
	was, err := os.Stat(source + "/a.csv")
	must(t, err)
	now, err := os.Stat(back + "/a.csv")
	must(t, err)
	equal(t, []any{now.Mode(), now.ModTime()}, []any{was.Mode(), was.ModTime()})
	round(client.TreeOptions{Update: true}, [3]int{0, 4, 0})
	// The size stays the same.
	maps.Copy(files, tree{"d/odd \n*": "new"})
	tree{"d/odd \n*": "new"}.write(t, source)
	round(client.TreeOptions{Update: true}, [3]int{1, 3, 0})
}

func TestGetFilesStaysInItsTarget(t *testing.T) {
	t.Parallel()
	outside, stored := tree{"kept": "kept"}.write(t, t.TempDir()), unique("/escape")
	must(t, errOf(upload(t, tree{"dir/kept": "new", "file": "new", "link": "->" + outside}.write(t, t.TempDir()), stored, client.TreeOptions{})))
	target := tree{"dir": "->" + outside, "file": "->" + outside + "/kept"}.write(t, t.TempDir())
	counts, err := download(t, stored, target, client.TreeOptions{})
	is(t, err, client.ErrIncomplete)
	equal(t, counts, [3]int{1, 0, 1})
	equal(t, treeOf(t, os.DirFS(target)), tree{"dir": "->" + outside, "file": "new", "link": "->" + outside})

	// The link that came with the tree is no way out for the next one.
	must(t, owner.Remove(t.Context(), stored+"/link"), owner.Rename(t.Context(), stored+"/dir", stored+"/link", client.Refuse))
	is(t, errOf(download(t, stored, target, client.TreeOptions{})), client.ErrIncomplete)
	equal(t, treeOf(t, os.DirFS(outside)), tree{"kept": "kept"})
}

func TestOneFailedFileIsReported(t *testing.T) {
	t.Parallel()
	var failures []error
	stored, options := unique("/failing"), client.TreeOptions{Failed: func(err error) { failures = append(failures, err) }}
	must(t, owner.MkdirAll(t.Context(), stored+"/b", 0o755))
	counts, err := upload(t, tree{"a": "1", "b": "2", "c": "3", "d": "4"}.write(t, t.TempDir()), stored, options)
	is(t, err, client.ErrIncomplete)
	equal(t, counts, [3]int{3, 0, 1})
	says(t, failures[0], stored+"/b: is a directory")

	damage(t, locations(t, open(t, owner, stored+"/c"))[0], 0)
	target := tree{"c": "old"}.write(t, t.TempDir())
	counts, err = download(t, stored, target, options)
	is(t, err, client.ErrIncomplete)
	equal(t, counts, [3]int{2, 0, 1})
	is(t, failures[1], client.ErrCorrupt)
	equal(t, treeOf(t, os.DirFS(target)), tree{"a": "1", "c": "old", "d": "4"})
}
