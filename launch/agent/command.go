package agent

import (
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/proc"
)

// command builds the task's command line, directory and environment.
func (r *run) command() (command proc.Command, err error) {
	if err := r.openOutputs(); err != nil {
		return command, err
	}
	if command.Dir, err = r.workingDir(); err != nil {
		return command, err
	}
	for _, word := range r.launch.Words {
		local := ""
		switch p := word.Path.(type) {
		case *wire.Word_Input:
			local = r.inputs[p.Input].path
		case *wire.Word_Staged:
			local = r.agent.View.seen(path.Join(r.staged.name, string(p.Staged)))
		case *wire.Word_Output:
			local = r.outputs[p.Output].local
		}
		command.Args = append(command.Args, string(word.Text)+local)
	}
	command.Program, command.Env = command.Args[0], r.environment(command.Dir)
	if r.staged.program != "" && !r.hasShipped(command) {
		command.Program, command.Args[0] = r.staged.program, r.staged.program
	}
	return command, nil
}

// hasShipped reports whether the program came along with the shipped files, and so can run beside them.
func (r *run) hasShipped(command proc.Command) bool {
	return r.launch.Shipped != nil && sameFile(filepath.Join(command.Dir, command.Program), r.staged.programDigest)
}

func (r *run) workingDir() (string, error) {
	if dir := string(r.launch.Spec.Dir); r.launch.Shipped == nil && filepath.IsAbs(dir) && unix.Access(dir+"/.", unix.X_OK) == nil {
		return dir, nil
	}
	dir, err := r.slot.mkdir("work")
	if err != nil || r.launch.Shipped == nil {
		return dir, err
	}
	archive, err := os.Open(r.staged.archive)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	return dir, unpack(archive, dir)
}

func (r *run) environment(dir string) []string {
	rank, size := strconv.Itoa(int(r.Rank)), strconv.Itoa(int(r.launch.Size))
	var input, source, firstRecord string
	if r.inputs != nil {
		input, source, firstRecord = r.inputs[0].path, string(r.Inputs[0].Source), strconv.FormatInt(r.FirstRecord, 10)
	}
	own := []struct{ name, value string }{
		{"PWD", dir}, {"TMPDIR", r.slot.tmp}, {session.ProfileVariable, r.slot.profile},
		{"GF_JOB", strconv.FormatUint(r.Id.Job, 10)}, {"GF_RANK", rank}, {"GF_SIZE", size},
		{"GF_NODE", r.agent.Name}, {"GF_SITE", r.agent.Site}, {"GF_ATTEMPT", strconv.Itoa(int(r.Id.Attempt))},
		{"GFARM_NODE_RANK", rank}, {"GFARM_NODE_SIZE", size},
		// Without an input these are unset, rather than left over from a task that called gfrun.
		{"GF_INPUT", input}, {"GF_SOURCE", source}, {"GF_FIRST_RECORD", firstRecord},
	}
	env := make([]string, 0, len(r.launch.Spec.Env)+len(own))
inherited:
	for _, variable := range r.launch.Spec.Env {
		text := string(variable)
		name, _, _ := strings.Cut(text, "=")
		for _, v := range own {
			if v.name == name {
				continue inherited
			}
		}
		env = append(env, text)
	}
	for _, v := range own {
		if v.value != "" {
			env = append(env, v.name+"="+v.value)
		}
	}
	return env
}
