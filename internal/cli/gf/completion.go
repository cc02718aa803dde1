package gf

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/jobflags"
)

// The words are taken from the line itself, since bash would part gf:/a at its colon.
const bashCompletion = `_gridfield() {
	local line=${COMP_LINE:0:COMP_POINT} words word candidate
	read -a words <<<"$line"
	[[ $line == *[^\\]" " ]] && words+=("")
	word=${words[${#words[@]}-1]}
	COMPREPLY=()
	while IFS= read -r candidate; do
		[[ -z ${ZSH_VERSION-} && $word == *:* && $COMP_WORDBREAKS == *:* ]] && candidate=${candidate#"${word%:*}:"}
		candidate=$(printf %q "$candidate")
		[[ $candidate == */ ]] || candidate+=" "
		COMPREPLY+=("$candidate")
	done < <(gf complete "${words[@]}" 2>/dev/null)
}
complete -o default -o nospace -F _gridfield gf gfrun
`

const zshCompletion = `_gridfield() {
	local -a found
	found=(${(f)"$(gf complete "${(@Q)words[1,CURRENT]}" 2>/dev/null)"})
	(( $#found )) || { _files; return }
	compadd -S '' -- ${(M)found:#*/}
	compadd -- ${found:#*/}
}
compdef _gridfield gf gfrun
`

func completion(c *urfave.Context) error {
	script := map[string]string{"bash": bashCompletion, "zsh": zshCompletion}[c.Args().First()]
	if script == "" || c.NArg() != 1 {
		return cli.Usagef("completion needs bash or zsh")
	}
	_, err := fmt.Print(script)
	return err
}

// complete prints what the last of a command line's words could be. With nothing printed, the shell offers local files.
func complete(c *urfave.Context) error {
	words := c.Args().Slice()
	if len(words) < 2 {
		return nil
	}
	word := words[len(words)-1]
	for _, candidate := range candidates(c, words, word) {
		if strings.HasPrefix(candidate, word) && !strings.Contains(candidate, "\n") {
			fmt.Println(candidate)
		}
	}
	return nil
}

func candidates(c *urfave.Context, words []string, word string) []string {
	scheme, rest, _ := strings.Cut(word, ":")
	if slices.Contains([]string{"gf", "gfarm", "gfparts", "gfout"}, scheme) && scheme != word {
		return pathCandidates(c, scheme+":", rest)
	}
	if filepath.Base(words[0]) == "gfrun" {
		return jobCandidates(c, words, jobflags.RunFlags())
	}
	// The words before the last choose the command, and operands follow it.
	command, operands := c.Lineage()[1].Command, words[1:len(words)-1]
	for len(operands) > 0 && command.Command(operands[0]) != nil {
		command, operands = command.Command(operands[0]), operands[1:]
	}
	operands = slices.DeleteFunc(slices.Clone(operands), func(w string) bool { return strings.HasPrefix(w, "-") })
	switch {
	case command.Name == "submit":
		return jobCandidates(c, words, jobflags.SubmitFlags())
	case strings.HasPrefix(word, "-"):
		return dashed(flagNames(command))
	case len(command.Subcommands) > 0 && len(operands) == 0:
		return commandNames(command)
	case takesClusterPath(command, len(operands), word):
		return pathCandidates(c, "", word)
	}
	return nil
}

func dashed(flags []string) []string {
	for i, flag := range flags {
		flags[i] = cli.Dashed(flag)
	}
	return flags
}

func jobCandidates(c *urfave.Context, words, flags []string) []string {
	switch before, word := words[len(words)-2], words[len(words)-1]; {
	case slices.Contains([]string{"-G", "-o", "-e"}, before):
		return pathCandidates(c, "", word)
	case strings.HasPrefix(word, "-"):
		return dashed(flags)
	}
	return nil
}

// takesClusterPath guesses which side a word is on, after that many operands.
func takesClusterPath(command *urfave.Command, earlier int, word string) bool {
	switch command.Name {
	case "put":
		return earlier > 0 && strings.HasPrefix(word, "/")
	case "get":
		return earlier == 0
	case "mount", "umount":
		return false
	}
	return command.Category == "Files" || command.Name == "rep" || command.Name == "check"
}

func pathCandidates(c *urfave.Context, scheme, partial string) (all []string) {
	cluster, err := client.New()
	if err != nil {
		return nil
	}
	dir := partial[:strings.LastIndexByte(partial, '/')+1]
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(partial)
	for entry, err := range cluster.Glob(c.Context, literal+"*") {
		if err == nil {
			all = append(all, scheme+dir+filepath.Base(entry.Path)+map[bool]string{true: "/"}[entry.IsDir()])
		}
	}
	return all
}
