package client

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gridfield/internal/wire"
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

// shippedProgram is one local program, however many subjobs run it.
type shippedProgram struct {
	path   string
	builds []producer
	// site is that of all who run it, if they have but one.
	site string
	// contents are the fields of the spec that are to name it.
	contents []*[]byte
}

// listPrograms returns the programs to ship, and notes their architectures in the spec.
func listPrograms(job *Job, spec *wire.JobSpec) (programs []*shippedProgram) {
	add := func(job *Job, args []*wire.Arg, content *[]byte) []string {
		builds, archs := job.localProgram()
		if builds == nil || args[0].Kind != wire.Arg_TEXT {
			return nil
		}
		i := slices.IndexFunc(programs, func(p *shippedProgram) bool { return p.path == job.relativeProgram() })
		if i < 0 {
			i, programs = len(programs), append(programs, &shippedProgram{path: job.relativeProgram(), builds: builds, site: job.Site})
		}
		p := programs[i]
		if p.contents = append(p.contents, content); p.site != job.Site {
			p.site = ""
		}
		return archs
	}
	spec.ProgramArchs = add(job, spec.Args, &spec.Program)
	for i, sub := range spec.Subjobs {
		sub.ProgramArchs = add(job.Subjob(i), sub.Args, &sub.Program)
	}
	return programs
}

func (p *shippedProgram) stage(ctx context.Context, w *writer) error {
	w.keepToOneSite(p.site)
	content, err := w.stage(ctx, p.builds...)
	for _, field := range p.contents {
		*field = content
	}
	return err
}
