package client

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// architectures are named as in the list of nodes.
var architectures = []string{"386", "amd64", "arm", "arm64", "loong64", "ppc64le", "riscv64", "s390x"}

// relativeProgram returns the local path of a program that is to be shipped if it is there, or "".
func (job *Job) relativeProgram() string {
	if len(job.Args) == 0 || job.Script != nil || filepath.IsAbs(job.Args[0]) || !strings.Contains(job.Args[0], "/") {
		return ""
	}
	return job.local(job.Args[0])
}

func isExecutable(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// Builds returns each ARCH for which PROGRAM.ARCH is shipped, for the nodes of that architecture.
// There are none if PROGRAM itself exists, so that an old build never runs in its place.
func (job *Job) Builds() (archs []string) {
	program := job.relativeProgram()
	if _, err := os.Stat(program); program == "" || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, arch := range architectures {
		if isExecutable(program + "." + arch) {
			archs = append(archs, arch)
		}
	}
	return archs
}

// localProgram returns the executable that a relative program names here, or its builds, or nothing.
func (job *Job) localProgram() (files []producer, archs []string) {
	add := func(name string) { files = append(files, func(w io.Writer) error { return copyFile(w, name) }) }
	program := job.relativeProgram()
	if program != "" && isExecutable(program) {
		add(program)
		return files, nil
	}
	archs = job.Builds()
	for _, arch := range archs {
		add(program + "." + arch)
	}
	return files, archs
}
