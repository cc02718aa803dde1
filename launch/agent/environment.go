package agent

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gridfield/internal/session"
	"gridfield/launch/proc"
)

// environment is a list of NAME=value, with each name once.
type environment []string

func (e environment) index(name string) int {
	return slices.IndexFunc(e, func(v string) bool { return len(v) > len(name) && v[len(name)] == '=' && v[:len(name)] == name })
}

func (e *environment) unset(name string) {
	if i := e.index(name); i >= 0 {
		*e = slices.Delete(*e, i, i+1)
	}
}

func (e *environment) set(name, value string) {
	e.unset(name)
	*e = append(*e, name+"="+value)
}

// maxExpanded is Linux's limit on a variable. Without it, each could be many times as long as the one before.
const maxExpanded = 128 << 10

// expand fills in a template's ${NAME} and $$. Any other $ is text, and so is whatever a value holds.
func (e environment) expand(template []byte) (string, error) {
	var text strings.Builder
	for rest := string(template); ; {
		before, after, found := strings.Cut(rest, "$")
		if text.WriteString(before); text.Len() > maxExpanded {
			return "", &proc.StartError{ExitCode: 1, Program: string(template[:min(len(template), 40)]), Cause: fmt.Sprintf("expands to more than %d KiB", maxExpanded>>10)}
		} else if !found {
			return text.String(), nil
		}
		name, beyond, closed := strings.Cut(after, "}")
		if name, opened := strings.CutPrefix(name, "{"); opened && closed {
			if i := e.index(name); i >= 0 {
				text.WriteString(e[i][len(name)+1:])
			}
			rest = beyond
		} else {
			text.WriteByte('$')
			rest = strings.TrimPrefix(after, "$")
		}
	}
}

// variable is one that the node sets or, if it has no value, unsets.
type variable struct{ name, value string }

func (r *run) seatVariables() []variable {
	number := func(n uint32, known bool) string {
		if !known {
			return ""
		}
		return strconv.Itoa(int(n))
	}
	site, node, seated := r.InSite, r.OnNode, r.InSite != nil
	return []variable{
		{"GF_SUBJOB", number(uint32(r.subjob), r.Gated)},
		{"GF_SITE_INDEX", number(site.GetGroup(), seated)}, {"GF_SITE_RANK", number(site.GetRank(), seated)}, {"GF_SITE_SIZE", number(site.GetSize(), seated)},
		{"GF_NODE_INDEX", number(node.GetGroup(), seated)}, {"GF_LOCAL_RANK", number(node.GetRank(), seated)}, {"GF_LOCAL_SIZE", number(node.GetSize(), seated)},
	}
}

func (r *run) environment(dir string) (environment, error) {
	rank, size := strconv.Itoa(int(r.Rank)), strconv.Itoa(int(r.launch.Size))
	var input, source, firstRecord, fragment string
	switch {
	case r.Step != nil && r.Step.Fragment != nil:
		fragment = strconv.Itoa(int(*r.Step.Fragment))
	case r.Inputs != nil:
		input, source, firstRecord = r.inputs[0].path, string(r.Inputs[0].Source), strconv.FormatInt(r.FirstRecord, 10)
	case r.launch.Beside != nil:
		input, source = r.view.seen(r.staged.name+"/"+string(r.launch.Beside)), string(r.launch.Spec.Beside)
	}
	own := []variable{
		{"PWD", dir}, {"TMPDIR", r.slot.tmp}, {session.ProfileVariable, r.slot.profile},
		{"GF_JOB", strconv.FormatUint(r.Id.Job, 10)}, {"GF_RANK", rank}, {"GF_SIZE", size},
		{"GF_NODE", r.agent.Name}, {"GF_SITE", r.agent.Site}, {"GF_ATTEMPT", strconv.Itoa(int(r.Id.Attempt))},
		{"GFARM_NODE_RANK", rank}, {"GFARM_NODE_SIZE", size},
		// Without an input these are unset, rather than left over from a task that called gfrun.
		{"GF_INPUT", input}, {"GF_SOURCE", source}, {"GF_FIRST_RECORD", firstRecord}, {"GF_FRAGMENT", fragment},
	}
	own = append(own, r.seatVariables()...)
	spec := r.launch.Spec
	env := make(environment, 0, len(spec.Env)+len(own)+worldVariables+len(spec.Derived))
	for _, given := range spec.Env {
		env = append(env, string(given))
	}
	for _, v := range own {
		if v.value == "" {
			env.unset(v.name)
		} else {
			env.set(v.name, v.value)
		}
	}
	r.describeWorld(&env)
	for i, derived := range spec.Derived {
		value, err := env.expand(derived.Template)
		if err == nil && derived.File {
			value, err = r.slot.addFile("variable"+strconv.Itoa(i), []byte(value))
		}
		if err != nil {
			return nil, err
		}
		env.set(derived.Name, value)
	}
	return env, nil
}
