package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

const zshFunctions = "share/zsh/site-functions"

// file is one entry of a package. A directory's name ends in a slash.
type file struct {
	name    string
	mode    int64
	content []byte
}

// contents returns a package's files, as they lie under a prefix such as /usr/local.
func (r *release) contents(programs string, commands []string) (files []file, err error) {
	take := func(pattern, into string, mode int64) {
		found, _ := filepath.Glob(pattern)
		for _, name := range found {
			content, failure := os.ReadFile(name)
			files, err = append(files, file{path.Join(into, filepath.Base(name)), mode, content}), errors.Join(err, failure)
		}
	}
	take(filepath.Join(programs, "*"), "bin", 0o755)
	take("README.md", "share/doc/gridfield", 0o644)
	take("docs/*.md", "share/doc/gridfield/docs", 0o644)
	take("docs/*.png", "share/doc/gridfield/docs", 0o644)
	if slices.Contains(commands, "gfd") {
		take("packaging/systemd/*.service", "lib/systemd/system", 0o644)
	}
	for _, p := range r.pages {
		if slices.Contains(commands, p.words[0]) {
			files = append(files, file{"share/man/man1/" + p.name() + ".1.gz", 0o644, compress(p.roff(r.version, r.time))})
		}
	}
	return append(files,
		file{"share/bash-completion/completions/gf", 0o644, r.bash},
		file{"share/bash-completion/completions/gfrun", 0o644, r.bash},
		file{zshFunctions + "/_gf", 0o644, r.zsh},
	), err
}

func under(dir string, files []file) []file {
	files = slices.Clone(files)
	for i := range files {
		files[i].name = dir + "/" + files[i].name
	}
	return files
}

func compress(content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	// Nothing fails in memory.
	_, _ = w.Write(content)
	_ = w.Close()
	return packed.Bytes()
}

func tarball(files []file, at time.Time) ([]byte, error) {
	var plain bytes.Buffer
	w := tar.NewWriter(&plain)
	for _, f := range slices.SortedFunc(slices.Values(files), func(a, b file) int { return strings.Compare(a.name, b.name) }) {
		// Dpkg does not read the PAX format, which a long name would otherwise get.
		header := &tar.Header{Name: f.name, Mode: f.mode, Size: int64(len(f.content)), ModTime: at, Uname: "root", Gname: "root", Format: tar.FormatGNU}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		} else if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return compress(plain.Bytes()), err
}
