package agent

import (
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"gridfield/launch/proc"
)

// tailSize is how much of a stored stderr is shown when its task fails, since it is then never published.
const tailSize = 4 << 10

// streams is a process's three standard files.
type streams struct {
	run     *run
	pipes   []*proc.Pipe
	copies  [2]func() error
	copying errgroup.Group
}

// connect gives a command its stdin, stdout and stderr.
func (r *run) connect(command *proc.Command) (*streams, error) {
	s := &streams{run: r}
	for fd := 1; fd <= 2; fd++ {
		pipe, err := s.open(true)
		if err != nil {
			return nil, err
		}
		command.Files[fd] = pipe.Theirs
		s.copies[fd-1] = func() error { return r.spools[fd-1].Fill(pipe) }
		i := slices.IndexFunc(r.outputs, func(o *output) bool { return int(o.Fd) == fd })
		if i < 0 {
			continue
		}
		var source io.Reader = pipe
		if fd == 2 {
			r.errorTail = &tail{}
			source = io.TeeReader(pipe, r.errorTail)
		}
		s.copies[fd-1] = func() error { return r.outputs[i].fill(source) }
	}
	switch {
	case r.launch.InputOnStdin != nil:
		command.Files[0] = int(r.inputs[*r.launch.InputOnStdin].file.Fd())
	case r.Stdin:
		pipe, err := s.open(false)
		if err != nil {
			return nil, err
		}
		command.Files[0] = pipe.Theirs
		r.stdin <- pipe
	default:
		command.Files[0] = int(r.agent.null.Fd())
	}
	return s, nil
}

func (s *streams) open(output bool) (*proc.Pipe, error) {
	pipe, err := proc.NewPipe(output)
	if pipe != nil {
		s.pipes = append(s.pipes, pipe)
		s.run.later(func() {
			pipe.Started()
			pipe.Close()
		})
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
	for i, spool := range s.run.spools {
		spool.Exited()
		s.pipes[i].Cut()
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
