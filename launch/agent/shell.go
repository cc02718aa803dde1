package agent

import (
	"regexp"
	"slices"
	"strings"
)

const shell = "/bin/sh"

// plainCommand matches a program on the PATH with arguments in which no shell sees anything but text.
var plainCommand = regexp.MustCompile(`^\w[\w.+-]*( +[\w./,:=+@%-]+)* *$`)

// shellWords mean something of their own to dash or bash, either of which may be the shell.
var shellWords = strings.Fields(`alias bg bind break builtin caller case cd chdir command compgen complete compopt continue coproc declare dirs
	disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash help history if in jobs kill let
	local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source suspend test then time times trap
	true type typeset ulimit umask unalias unset until wait while`)

// commandLine leaves the shell out where it would only split words, since starting it costs as much as a short task.
func commandLine(command string) []string {
	if plainCommand.MatchString(command) {
		if words := strings.Fields(command); !slices.Contains(shellWords, words[0]) {
			return words
		}
	}
	return []string{shell, "-c", command}
}

var (
	// compression matches a program that will not replace a file with several links, and its arguments up to any redirection.
	compression = regexp.MustCompile(`(?:^|[\s/;&|(])(?:gzip|gunzip|pigz|unpigz|bzip2|bunzip2|xz|unxz|lzma|unlzma)[ \t]([^;&|<>\n]*)`)
	toStdout    = regexp.MustCompile(`^(-[a-zA-Z0-9]*c|--stdout|--to-stdout)`)
)

// compressesInPlace reports whether a command seems to run such a program on a file. Beside its work, a copy costs little.
func compressesInPlace(command []byte) bool {
	return slices.ContainsFunc(compression.FindAllSubmatch(command, -1), func(match [][]byte) bool {
		args := strings.Fields(string(match[1]))
		return slices.ContainsFunc(args, func(arg string) bool { return arg[0] != '-' }) && !slices.ContainsFunc(args, toStdout.MatchString)
	})
}
