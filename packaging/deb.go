package main

import (
	"cmp"
	"crypto/md5"
	"fmt"
	"os"
	"path"
	"strings"
)

const control = `Package: gridfield
Version: %s
Architecture: %s
Maintainer: %s
Installed-Size: %d
Recommends: fuse3
Section: utils
Priority: optional
Description: grid filesystem and job launcher
 Gridfield stores a file as replicated fragments, and runs ordinary programs
 on the nodes that hold each one. This package has the commands gf and gfrun,
 and the daemon gfd with its systemd units. It starts nothing.
`

// debianVersion has a pre-release sort before its release, as Go does. To dpkg, a hyphen would start a revision.
func debianVersion(version string) string {
	return strings.ReplaceAll(strings.Replace(version, "-", "~", 1), "-", ".")
}

// maintainer is whoever builds the package, if they say so as Debian's own tools expect. Dpkg warns if the field is absent.
func maintainer() string {
	name, address := os.Getenv("DEBFULLNAME"), os.Getenv("DEBEMAIL")
	if name != "" && address != "" {
		name += " <" + address + ">"
	}
	return cmp.Or(strings.Join(strings.Fields(cmp.Or(name, address)), " "), "unknown")
}

// deb returns a package as deb(5) describes it.
func (r *release) deb(arch string, files []file) ([]byte, error) {
	files = under("./usr", files)
	var sums []byte
	kibibytes, dirs := 0, map[string]bool{}
	for i, f := range files {
		files[i].name = strings.Replace(f.name, zshFunctions, "share/zsh/vendor-completions", 1)
		name := path.Clean(files[i].name)
		sums, kibibytes = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.content), name), kibibytes+(len(f.content)+1023)/1024
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	for dir := range dirs {
		files = append(files, file{name: "./" + dir + "/", mode: 0o755})
	}
	top := file{name: "./", mode: 0o755}
	about := []file{top, {"./md5sums", 0o644, sums}, {"./control", 0o644, fmt.Appendf(nil, control, debianVersion(r.version), arch, maintainer(), kibibytes)}}
	for _, name := range []string{"postinst", "prerm", "postrm"} {
		script, err := os.ReadFile("packaging/debian/" + name)
		if err != nil {
			return nil, err
		}
		about = append(about, file{"./" + name, 0o755, script})
	}
	controlTar, err := tarball(about, r.time)
	if err != nil {
		return nil, err
	}
	dataTar, err := tarball(append(files, top), r.time)
	deb := []byte("!<arch>\n")
	for _, member := range []file{{"debian-binary", 0o644, []byte("2.0\n")}, {"control.tar.gz", 0o644, controlTar}, {"data.tar.gz", 0o644, dataTar}} {
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s", member.name, r.time.Unix(), 0, 0, member.mode, len(member.content), member.content)
		if len(deb)%2 == 1 {
			deb = append(deb, '\n')
		}
	}
	return deb, err
}
