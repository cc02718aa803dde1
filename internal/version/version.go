// Package version says which source a program was built from. Go records that itself, so no build can be told a wrong one.
package version

import (
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"strings"
)

// Unknown is the version of a build for which Go had no git clone to look at, or was told not to.
const Unknown = "unknown"

// Build describes a program.
type Build struct {
	// Version is a tag such as v1.2.0, or Go's name for a commit that has none. It ends in +dirty if Modified is set.
	Version string `json:"version"`
	Commit  string `json:"commit"`
	// Time is that of the commit.
	Time string `json:"time"`
	// Modified is set if the source differed from the commit.
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Of describes the program that info was read from.
func Of(info *debug.BuildInfo) Build {
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	b := Build{
		Version: info.Main.Version, Commit: settings["vcs.revision"], Time: settings["vcs.time"], Modified: settings["vcs.modified"] == "true",
		Go: info.GoVersion, Platform: settings["GOOS"] + "/" + settings["GOARCH"],
	}
	if !strings.HasPrefix(b.Version, "v") {
		b.Version = Unknown
	}
	return b
}

// Current describes this program.
func Current() Build {
	if info, ok := debug.ReadBuildInfo(); ok {
		return Of(info)
	}
	return Build{Version: Unknown, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
}

// String returns this program's version alone.
func String() string { return Current().Version }

// Print describes this program under the name of a command.
func Print(w io.Writer, command string, asJSON bool) error {
	b := Current()
	if asJSON {
		return json.NewEncoder(w).Encode(b)
	}
	source := "no commit was recorded"
	if b.Commit != "" {
		source = fmt.Sprintf("commit %.12s", b.Commit)
	}
	if b.Modified {
		source += " with changes"
	}
	_, err := fmt.Fprintf(w, "%s %s (%s, %s, %s)\n", command, b.Version, source, b.Go, b.Platform)
	return err
}

// Answer prints the version if args are --version, with or without --json, and reports whether they were.
func Answer(w io.Writer, command string, args []string) bool {
	line := strings.Join(args, "\x00")
	asJSON := line == "--version\x00--json" || line == "--json\x00--version"
	if !asJSON && line != "--version" {
		return false
	}
	_ = Print(w, command, asJSON)
	return true
}
