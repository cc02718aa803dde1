package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"gridfield/client"
)

// door is one way to the cluster's files.
type door interface {
	write(ctx context.Context, path, text string) error
	read(ctx context.Context, path string) (string, error)
	remove(ctx context.Context, path string) error
}

// shelf is a directory with a bounded number of files, and what each should hold. A name is never used again once
// its file is removed, so whatever remembers names or inodes grows.
type shelf struct {
	dir   string
	doors []door
	files [32]struct{ path, text string }
	made  int
}

func (m *mixedLoad) newShelf(name string) *shelf {
	library, mount := libraryDoor{m.library}, mountDoor(filepath.Join(m.dir, "mixed"))
	// A command costs the most, so it has the fewest turns.
	return &shelf{dir: "/" + name, doors: []door{library, library, mount, mount, commandDoor{m.bench}}}
}

// churn makes, reads, replaces or removes one file, through any door.
func (s *shelf) churn(ctx context.Context, random *rand.Rand) error {
	file, way := &s.files[random.IntN(len(s.files))], oneOf(random, s.doors...)
	switch choice := random.IntN(4); {
	case file.path == "":
		s.made++
		file.path = fmt.Sprintf("%s/%d.log", s.dir, s.made)
	case choice < 2:
		text, err := way.read(ctx, file.path)
		return errors.Join(err, expect(fmt.Sprintf("%s, through a %T,", file.path, way), text, file.text))
	case choice == 2:
		gone := file.path
		file.path = ""
		if err := way.remove(ctx, gone); err != nil {
			return err
		} else if _, err := s.doors[0].read(ctx, gone); !errors.Is(err, fs.ErrNotExist) {
			return errors.Join(fmt.Errorf("%s is not gone", gone), err)
		}
		return nil
	}
	// Most are small, and a few are too large to travel in a batch.
	size := random.IntN(16 << 10)
	if random.IntN(64) == 0 {
		size = 1200 << 10
	}
	file.text = randomLines(random, size)
	return way.write(ctx, file.path, file.text)
}

type libraryDoor struct{ *client.Client }

func (d libraryDoor) write(ctx context.Context, path, text string) error {
	_, err := d.Put(ctx, path, strings.NewReader(text), client.PutOptions{FragmentSize: 512 << 10})
	return err
}

func (d libraryDoor) read(ctx context.Context, path string) (string, error) {
	file, err := d.Open(ctx, path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	return string(text), err
}

func (d libraryDoor) remove(ctx context.Context, path string) error { return d.Remove(ctx, path) }

type mountDoor string

// write ends with an append, which the mount publishes in another way.
func (d mountDoor) write(_ context.Context, path, text string) error {
	half := len(text) / 2
	if err := os.WriteFile(string(d)+path, []byte(text[:half]), 0o644); err != nil {
		return err
	}
	file, err := os.OpenFile(string(d)+path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text[half:])
	return errors.Join(err, file.Close())
}

func (d mountDoor) read(_ context.Context, path string) (string, error) {
	text, err := os.ReadFile(string(d) + path)
	return string(text), err
}

func (d mountDoor) remove(_ context.Context, path string) error {
	_, err := os.ReadDir(filepath.Dir(string(d) + path))
	return errors.Join(err, os.Remove(string(d)+path))
}

type commandDoor struct{ *bench }

func (d commandDoor) write(_ context.Context, path, text string) error {
	put := d.command("gf", "put", "-", path)
	put.Stdin = strings.NewReader(text)
	if said, err := put.CombinedOutput(); err != nil {
		return fmt.Errorf("gf put: %w: %s", err, said)
	}
	return nil
}

func (d commandDoor) read(_ context.Context, path string) (string, error) {
	return d.output("gf", "cat", path)
}

func (d commandDoor) remove(_ context.Context, path string) error {
	_, err := d.output("gf", "rm", path)
	return err
}
