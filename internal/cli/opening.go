package cli

import (
	"cmp"

	"gridfield/client"
	"gridfield/internal/wire"
)

// Opener asks for a file to be opened, and passed to use with the error of opening it. That may happen later, but keeps its order.
type Opener func(name string, use func(*client.File, error) error) error

// opening is the files that have been asked for, and are not open yet.
type opening struct {
	names []string
	uses  []func(*client.File, error) error
}

// Files runs walk, and opens the files that it asks for many at a time.
func (e *Errands) Files(walk func(Opener) error) error {
	err := walk(func(name string, use func(*client.File, error) error) error {
		e.opening.names, e.opening.uses = append(e.opening.names, name), append(e.opening.uses, use)
		if len(e.opening.names) < wire.MaxBatch {
			return nil
		}
		return e.useFiles()
	})
	return cmp.Or(err, e.useFiles())
}

func (e *Errands) useFiles() error {
	due := e.opening
	e.opening = opening{}
	for file, err := range e.Cluster.OpenEach(e.Ctx, due.names) {
		if err := e.Tolerate(due.uses[0](file, err)); err != nil {
			return err
		}
		due.uses = due.uses[1:]
	}
	return nil
}
