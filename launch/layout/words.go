package layout

import (
	"bytes"
	"path"
	"slices"
	"strconv"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

var errTooManyWholes = wire.Faultf(wire.Fault_LIMIT, "the files that each task reads whole have over %d fragments", MaxWholeFragments)

// Whole is a file or directory that every task can read: fragments of one content, joined.
type Whole struct {
	Name  string
	Entry *wire.Entry
	First uint32
	Count uint32
	// Part is set for one fragment with its header.
	Part bool
}

// bind turns the arguments into words, and lists the files that those need on a node.
func (l *Layout) bind(inputs []string, sources map[string]source) error {
	type request struct {
		kind wire.Arg_Kind
		path string
	}
	staged := map[request][]string{}
	named := make([]bool, len(inputs))
	fragments := 0
	for i, arg := range l.Spec.Args {
		switch wanted := (request{arg.Kind, string(arg.Path)}); {
		case arg.Kind == wire.Arg_TEXT:
			l.Words = append(l.Words, &wire.Word{Text: arg.Text})
		case arg.Kind == wire.Arg_SCRIPT:
			l.Words = append(l.Words, &wire.Word{Text: arg.Text, Path: &wire.Word_Script{Script: true}})
		case arg.Kind == wire.Arg_OUT:
			l.Words = append(l.Words, &wire.Word{Text: arg.Text, Path: &wire.Word_Output{Output: uint32(outputIndex(l.Outputs, arg.Path))}})
		case arg.Kind == wire.Arg_FILE && slices.Contains(inputs, wanted.path) && i > 0:
			input := slices.Index(inputs, wanted.path)
			l.Words = append(l.Words, &wire.Word{Text: arg.Text, Path: &wire.Word_Input{Input: uint32(input)}})
			named[input] = true
		default:
			s, known := sources[wanted.path]
			if !known {
				return invalid("argument %d is of an unknown kind", i)
			}
			if _, done := staged[wanted]; !done {
				total, _ := s.fragments()
				if fragments += total; fragments > MaxWholeFragments {
					return errTooManyWholes
				}
				staged[wanted] = l.stage(strconv.Itoa(len(staged)), arg.Kind, s)
			}
			for _, name := range staged[wanted] {
				l.Words = append(l.Words, &wire.Word{Text: arg.Text, Path: &wire.Word_Staged{Staged: []byte(name)}})
			}
		}
		if len(l.Words) > wire.MaxFragments {
			return wire.Faultf(wire.Fault_LIMIT, "the command has over %d arguments", wire.MaxFragments)
		}
	}
	if len(l.Words) == 0 {
		return invalid("the job names no program")
	}
	return l.chooseStdin(inputs, named)
}

func (l *Layout) chooseStdin(inputs []string, named []bool) error {
	for i, input := range inputs {
		if !named[i] && l.InputOnStdin != nil {
			return invalid("only one input can be stdin; give the program gf:%s as an argument", names.Quote(input))
		} else if !named[i] {
			l.InputOnStdin = new(uint32(i))
		}
	}
	return nil
}

// stage lists a source's files under dir, and returns the arguments that stand for it.
func (l *Layout) stage(dir string, kind wire.Arg_Kind, s source) (arguments []string) {
	if kind == wire.Arg_PARTS {
		for _, entry := range s.entries {
			for i := range entry.Inode.Fragments {
				name := path.Join(dir, strconv.Itoa(len(arguments)), path.Base(string(entry.Path)))
				l.Wholes = append(l.Wholes, Whole{name, entry, i, 1, true})
				arguments = append(arguments, name)
			}
		}
		return arguments
	}
	// Matches of a glob keep their places relative to the last directory that they surely share.
	above := string(s.Path)
	if s.Shape == wire.Source_GLOB {
		above = above[:strings.IndexAny(above, `*?[\`)+1]
	}
	above = path.Dir(above)
	var top []byte
	for _, entry := range s.entries {
		name := path.Join(dir, strings.TrimPrefix(string(entry.Path), above))
		l.Wholes = append(l.Wholes, Whole{name, entry, 0, entry.Inode.Fragments, false})
		if top == nil || !bytes.HasPrefix(entry.Path, top) {
			top = []byte(strings.TrimSuffix(string(entry.Path), "/") + "/")
			arguments = append(arguments, name)
		}
	}
	if s.Shape == wire.Source_INDEX {
		return []string{path.Join(dir, path.Base(string(s.Path)))}
	}
	return arguments
}
