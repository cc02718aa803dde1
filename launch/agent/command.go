package agent

import (
	"os"
	"path"
	"path/filepath"

	"gridfield/internal/wire"
	"gridfield/launch/proc"
)

// command builds the task's command line, directory and environment.
func (r *run) command() (command proc.Command, err error) {
	command.Account = r.account
	if err := r.openOutputs(); err != nil {
		return command, err
	}
	if command.Dir, err = r.workingDir(); err != nil {
		return command, err
	}
	if r.Step != nil {
		if command.Args, err = r.prepareStep(command.Dir); err != nil {
			return command, err
		}
	}
	for _, word := range r.launch.Words {
		local := ""
		switch p := word.Path.(type) {
		case *wire.Word_Input:
			local = r.inputs[p.Input].path
		case *wire.Word_Staged:
			local = r.view.seen(path.Join(r.staged.name, string(p.Staged)))
		case *wire.Word_Output:
			local = r.outputs[p.Output].local
		case *wire.Word_Script:
			local = r.staged.script
		}
		command.Args = append(command.Args, string(word.Text)+local)
	}
	if command.Env, err = r.environment(command.Dir); err != nil {
		return command, err
	}
	command.Program = command.Args[0]
	if r.staged.program != "" && !r.hasShipped(command) {
		command.Program, command.Args[0] = r.staged.program, r.staged.program
	}
	return command, nil
}

// hasShipped reports whether the program came along with the shipped files, and so can run beside them.
func (r *run) hasShipped(command proc.Command) bool {
	return r.launch.Shipped != nil && sameFile(r.account, filepath.Join(command.Dir, command.Program), r.staged.programDigest)
}

func (r *run) workingDir() (string, error) {
	if dir := string(r.launch.Spec.Dir); filepath.IsAbs(dir) {
		switch err := r.account.Do(func() error { return proc.MayExecute(dir + "/.") }); {
		case err == nil && r.launch.Shipped == nil:
			return dir, nil
		case err != nil && (r.launch.Spec.NeedsDir || isRedirected(r.launch.Spec)):
			return "", &proc.StartError{ExitCode: 1, Program: dir, Cause: "the job's directory cannot be entered on this node: " + err.Error()}
		}
	}
	r.privateDir = true
	dir, err := r.slot.workDir()
	if err != nil || r.launch.Shipped == nil {
		return dir, err
	}
	archive, err := os.Open(r.staged.archive)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	return dir, r.account.Do(func() error { return unpack(archive, dir) })
}
