// Command packaging builds a release from the git clone that it is run in: archives, Debian packages and their checksums.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"gridfield/internal/version"
)

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

// release is what all of its packages share.
type release struct {
	work, out string
	trimPath  bool
	version   string
	// time is that of the commit, so that building it again gives the same bytes.
	time time.Time
	// pages and bash and zsh come from the programs that were built for this machine.
	pages     []page
	bash, zsh []byte
	sums      []byte
}

func main() {
	r := &release{}
	flag.StringVar(&r.out, "out", "dist", "the `directory` for the packages")
	flag.BoolVar(&r.trimPath, "trimpath", true, "keep this machine's paths out of the programs")
	only := flag.String("only", "", "build for this one `platform`: "+strings.Join(platforms, ", "))
	flag.Parse()
	wanted := platforms
	if *only != "" {
		wanted = []string{*only}
	}
	if flag.NArg() > 0 || !slices.Contains(platforms, wanted[0]) {
		flag.Usage()
		os.Exit(2)
	}
	if err := r.make(wanted); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func (r *release) make(wanted []string) (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("this needs Linux, where it can run gfd for its help")
	} else if r.work, err = os.MkdirTemp("", "gridfield-dist"); err != nil {
		return err
	}
	defer os.RemoveAll(r.work)
	own, err := r.build(runtime.GOOS + "/" + runtime.GOARCH)
	if err != nil {
		return err
	} else if err := r.describe(own); err != nil {
		return err
	} else if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	for _, platform := range wanted {
		if err := r.pack(platform); err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), r.sums, 0o644)
}

func commandsOf(platform string) []string {
	if strings.HasPrefix(platform, "linux/") {
		return []string{"gf", "gfrun", "gfd"}
	}
	return []string{"gf", "gfrun"}
}

// build returns the directory of a platform's programs.
func (r *release) build(platform string) (string, error) {
	system, arch, _ := strings.Cut(platform, "/")
	dir := filepath.Join(r.work, system+"-"+arch)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	build := exec.Command("go", "build", "-buildvcs=true", fmt.Sprint("-trimpath=", r.trimPath), "-tags=urfave_cli_no_docs", "-ldflags=-s -w", "-o", dir+"/")
	for _, command := range commandsOf(platform) {
		build.Args = append(build.Args, "./cmd/"+command)
	}
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch), os.Stderr
	if err := build.Run(); err != nil {
		return "", fmt.Errorf("go build: %w", err)
	}
	return dir, r.takeVersion(filepath.Join(dir, "gf"))
}

// takeVersion names the packages as the programs in them name themselves.
func (r *release) takeVersion(program string) error {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return err
	}
	built := version.Of(info)
	switch name := strings.TrimPrefix(built.Version, "v"); {
	case built.Version == version.Unknown:
		return errors.New("the programs have no version; Go records one only in a git clone, and not in a linked worktree")
	case r.version != "" && r.version != name:
		return fmt.Errorf("the source changed from %s to %s meanwhile", r.version, name)
	default:
		r.version = name
	}
	r.time, err = time.Parse(time.RFC3339, built.Time)
	return err
}

func (r *release) describe(programs string) (err error) {
	if r.pages, err = manual(programs); err != nil {
		return err
	}
	gf := filepath.Join(programs, "gf")
	if r.bash, err = output(gf, "completion", "bash"); err != nil {
		return err
	}
	r.zsh, err = output(gf, "completion", "zsh")
	// Zsh loads this file as the function that completes, so it must also do that once.
	r.zsh = fmt.Appendf(nil, "#compdef gf gfrun\n%s_gridfield \"$@\"\n", r.zsh)
	return err
}

func output(program string, args ...string) ([]byte, error) {
	text, err := exec.Command(program, args...).Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", filepath.Base(program), strings.Join(args, " "), err)
	}
	return text, nil
}

func (r *release) pack(platform string) error {
	programs, err := r.build(platform)
	if err != nil {
		return err
	}
	system, arch, _ := strings.Cut(platform, "/")
	files, err := r.contents(programs, commandsOf(platform))
	if err != nil {
		return err
	}
	name := fmt.Sprintf("gridfield-%s-%s-%s", r.version, system, arch)
	archive, err := tarball(under(name, files), r.time)
	if err == nil {
		err = r.publish(name+".tar.gz", archive)
	}
	if err != nil || system != "linux" {
		return err
	}
	deb, err := r.deb(arch, files)
	if err != nil {
		return err
	}
	return r.publish(fmt.Sprintf("gridfield_%s_%s.deb", debianVersion(r.version), arch), deb)
}

func (r *release) publish(name string, content []byte) error {
	r.sums = fmt.Appendf(r.sums, "%x  %s\n", sha256.Sum256(content), name)
	fmt.Println(filepath.Join(r.out, name))
	return os.WriteFile(filepath.Join(r.out, name), content, 0o644)
}
