package gf

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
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

func candidates(c *urfave.Context, words []string, word string) (all []string) {
	scheme, rest, _ := strings.Cut(word, ":")
	if slices.Contains([]string{"gf", "gfarm", "gfparts", "gfout"}, scheme) && scheme != word {
		return pathCandidates(c, scheme+":", rest)
	}
	command := c.App.Command(words[1])
	switch {
	case filepath.Base(words[0]) == "gfrun" || len(words) > 2 && words[1] == "submit":
		if slices.Contains([]string{"-G", "-o", "-e"}, words[len(words)-2]) {
			return pathCandidates(c, "", word)
		}
	case len(words) == 2:
		for _, command := range c.App.VisibleCommands() {
			all = append(all, command.Name)
		}
	case command != nil && strings.HasPrefix(word, "-"):
		for _, flag := range command.Flags {
			all = append(all, "--"[:min(2, len(flag.Names()[0]))]+flag.Names()[0])
		}
	case command != nil && command.Category == "Files":
		earlier := slices.DeleteFunc(slices.Clone(words[2:len(words)-1]), func(w string) bool { return strings.HasPrefix(w, "-") })
		if local := command.Name == "put" && (len(earlier) == 0 || !strings.HasPrefix(word, "/")) || command.Name == "get" && len(earlier) > 0; !local {
			return pathCandidates(c, "", word)
		}
	}
	return all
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
