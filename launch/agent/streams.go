package agent

import (
	"cmp"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"gridfield/launch/proc"
	"gridfield/launch/spool"
)

// tailSize is how much of a stored stderr is shown when its task fails, since it is then never published.
const tailSize = 4 << 10

// streams is a process's three standard files.
type streams struct {
	run *run
	// pipes has those of stdout and stderr first, each with its function in copies.
	pipes   []*proc.Pipe
	copies  []func() error
	copying errgroup.Group
}

// connect gives a command its stdin, stdout and stderr, and a rank its line to PMI.
func (r *run) connect(command *proc.Command) (*streams, error) {
	s := &streams{run: r}
	if err := s.connectOutput(command, 1); err != nil {
		return nil, err
	}
	if r.launch.Spec.JoinStreams {
		command.Files[2] = command.Files[1]
	} else if err := s.connectOutput(command, 2); err != nil {
		return nil, err
	}
	if err := r.connectPMI(command); err != nil {
		return nil, err
	}
	return s, s.connectInput(command)
}

func (s *streams) connectOutput(command *proc.Command, fd int) error {
	r := s.run
	stored := slices.IndexFunc(r.outputs, func(o *output) bool { return int(o.Fd) == fd })
	if stored < 0 && len(redirections(r.launch.Spec)[fd]) > 0 {
		return r.redirect(command, fd)
	}
	pipe, err := s.open(true)
	if err != nil {
		return err
	}
	command.Files[fd] = pipe.Theirs
	if stored < 0 {
		s.copies = append(s.copies, func() error { return spool.Copy(r.sink(fd), pipe) })
		return nil
	}
	var source io.Reader = pipe
	if fd == 2 || r.launch.Spec.JoinStreams {
		r.errorTail = &tail{}
		source = io.TeeReader(pipe, r.errorTail)
	}
	s.copies = append(s.copies, func() error { return r.outputs[stored].fill(source) })
	return nil
}

func (s *streams) connectInput(command *proc.Command) error {
	switch r := s.run; {
	case len(r.launch.Spec.StdinFile) > 0:
		return r.redirect(command, 0)
	case r.launch.InputOnStdin != nil:
		command.Files[0] = int(r.inputs[*r.launch.InputOnStdin].file.Fd())
	case r.Stdin:
		pipe, err := s.open(false)
		if err != nil {
			return err
		}
		command.Files[0] = pipe.Theirs
		r.stdin <- pipe
	default:
		command.Files[0] = int(r.agent.null.Fd())
	}
	return nil
}

func (s *streams) open(output bool) (*proc.Pipe, error) {
	pipe, err := proc.NewPipe(output)
	if pipe != nil {
		s.pipes = append(s.pipes, pipe)
		s.run.later(func() {
			pipe.Started()
			pipe.Close()
		})
		err = cmp.Or(err, s.run.account.Own(pipe.Theirs))
	}
	return pipe, err
}

func (s *streams) started() {
	for _, pipe := range s.pipes {
		pipe.Started()
	}
	for _, copyAll := range s.copies {
		s.copying.Go(func() error {
			err := copyAll()
			if err != nil {
				s.run.cancel(err)
			}
			return err
		})
	}
}

// drain takes what is left in the pipes of a process that is done.
func (s *streams) drain() error {
	for _, held := range s.run.spools {
		held.Exited()
	}
	for _, pipe := range s.pipes[:len(s.copies)] {
		pipe.Cut()
	}
	return s.copying.Wait()
}

// tail keeps the end of what is written to it.
type tail struct {
	bytes []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.bytes = append(t.bytes, p[max(0, len(p)-tailSize):]...)
	t.bytes = t.bytes[max(0, len(t.bytes)-tailSize):]
	return len(p), nil
}
