package jobflags

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gridfield/client"
	"gridfield/internal/names"
)

// scriptSample is how much of a script is looked at.
const scriptSample = 64 << 10

var (
	errCRLF = errors.New("the script has CRLF line ends, which break it on Unix; convert it with dos2unix")
	errBOM  = errors.New("the script starts with a byte order mark; save it as UTF-8 without one")
)

// CheckProgram refuses now a local program that could only fail later, when nobody is watching.
func CheckProgram(job *client.Job) error {
	for i := range job.Subjobs {
		sub := job.Subjob(i)
		// A directory of its own may be one that only its site has.
		if err := CheckProgram(sub); err != nil && (job.Subjobs[i].Dir == "" || !errors.Is(err, fs.ErrNotExist)) {
			return fmt.Errorf("subjob %d: %w", i, err)
		}
	}
	if job.Subjobs != nil {
		return nil
	}
	program := job.Args[0]
	var err error
	switch {
	case names.HasScheme(program) || job.Builds() != nil:
	case isShell(program) && len(job.Args) > 1 && !strings.HasPrefix(job.Args[1], "-"):
		program = job.Args[1]
		err = checkScript(sample(inDir(job.Dir, program)), true)
	case filepath.IsAbs(program):
		err = checkScript(sample(program), false)
	case strings.Contains(program, "/"):
		err = checkRelative(shippedFrom(job, program))
	default:
		if found, missing := exec.LookPath(program); missing == nil || errors.Is(missing, exec.ErrDot) {
			err = checkScript(sample(found), false)
		} else if sample(inDir(job.Dir, program)) != nil {
			err = fmt.Errorf("it is not in PATH; for the file in this directory, write %s", names.Quote("./"+program))
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", names.Quote(program), err)
	}
	return nil
}

// shippedFrom returns the local file that a task will find at a relative path.
func shippedFrom(job *client.Job, program string) string {
	top, rest, _ := strings.Cut(filepath.Clean(program), "/")
	for _, shipped := range job.Ship {
		if filepath.IsAbs(shipped) && filepath.Base(shipped) == top {
			return filepath.Join(shipped, rest)
		}
	}
	return inDir(job.Dir, program)
}

// inDir is not Join, which would take ".." for the parent of a symbolic link.
func inDir(dir, name string) string {
	if filepath.IsAbs(name) || dir == "" {
		return name
	}
	return dir + "/" + name
}

func checkRelative(program string) error {
	info, err := os.Stat(program)
	if missing, ok := errors.AsType[*fs.PathError](err); ok {
		return missing.Err
	} else if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	} else if info.Mode()&0o111 == 0 {
		return errors.New("it is not executable; see: chmod +x")
	}
	return checkScript(sample(program), false)
}

// sample returns the start of a regular file, or nil.
func sample(name string) []byte {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, scriptSample))
	return start
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh"}, filepath.Base(program))
}

// checkScript looks at the start of a file that is executed or, if forShell, handed to a shell.
func checkScript(start []byte, forShell bool) error {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(start, []byte(mark)) {
			return errBOM
		}
	}
	text, _, binary := bytes.Cut(start, []byte{0})
	first, _, _ := bytes.Cut(text, []byte("\n"))
	interpreter, named := strings.CutPrefix(string(first), "#!")
	if named && !forShell && strings.HasSuffix(interpreter, "\r") {
		return errCRLF
	}
	// Other languages take CRLF, and a few such lines in a shell script may be data.
	forShell = forShell || !named && !binary || named && slices.ContainsFunc(strings.Fields(interpreter), isShell)
	if crlf := bytes.Count(text, []byte("\r\n")); forShell && crlf > 0 && 2*crlf >= bytes.Count(text, []byte("\n")) {
		return errCRLF
	}
	return nil
}
