package gf

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// selection is the part of each file that is wanted.
type selection struct {
	fragments      []client.Range
	offset, length int64
}

func sizeOrZero(text string) (int64, error) {
	if text == "0" {
		return 0, nil
	}
	return cli.ParseSize(text)
}

func (c *call) selection() (selection, error) {
	only, onlyErr := parsed(c.Context, "I", cli.ParseList)
	offset, offsetErr := parsed(c.Context, "offset", sizeOrZero)
	length, lengthErr := parsed(c.Context, "length", sizeOrZero)
	if only != nil && (c.IsSet("offset") || c.IsSet("length") || c.Bool("recursive")) {
		return selection{}, cli.Usagef("-I goes with neither a range of bytes nor -r")
	} else if !c.IsSet("length") {
		length = math.MaxInt64
	}
	return selection{only, offset, length}, cmp.Or(onlyErr, offsetErr, lengthErr)
}

func cat(c *call) error { return c.print(c.Args().Slice(), os.Stdout) }

func (c *call) print(patterns []string, out *os.File) error {
	wanted, err := c.selection()
	if err != nil {
		return err
	}
	cli.WidenPipe(out)
	return unlessInterrupted(c.Ctx, func() error {
		return c.Files(func(open cli.Opener) error {
			return c.eachMatch(patterns, func(entry client.Entry) error {
				return open(entry.Path, ifOpen(func(file *client.File) error { return c.copy(file, wanted, out) }))
			})
		})
	})
}

func (c *call) copy(file *client.File, wanted selection, w io.Writer) error {
	if wanted.fragments == nil {
		return file.CopyRange(c.Ctx, w, wanted.offset, wanted.length)
	}
	// Nothing is written if any is past the end.
	for _, r := range wanted.fragments {
		if int(r.Last) >= file.Fragments {
			return file.CopyFragment(c.Ctx, w, int(r.Last))
		}
	}
	for _, r := range wanted.fragments {
		for index := r.First; index <= r.Last; index++ {
			if err := file.CopyFragment(c.Ctx, w, int(index)); err != nil {
				return err
			}
		}
	}
	return nil
}

func get(c *call) error {
	sources, target := c.Args().Slice(), "."
	if len(sources) > 1 {
		sources, target = sources[:len(sources)-1], sources[len(sources)-1]
	}
	existing, _ := os.Stat(target)
	intoDir := existing != nil && existing.IsDir()
	if target == "-" || existing != nil && !intoDir && (!existing.Mode().IsRegular() || namesDescriptor(target)) {
		return c.getToStream(sources, target, existing)
	}
	wanted, err := c.selection()
	if err != nil {
		return err
	}
	matches, err := c.sources(sources)
	if err != nil || matches == nil {
		return err
	}
	if !intoDir && (len(matches) > 1 || len(sources) > 1 || strings.HasSuffix(target, "/") && !matches[0].IsDir()) {
		return fmt.Errorf("%s: no such local directory", names.Quote(target))
	}
	var transfers []client.Transfer
	for _, entry := range matches {
		to := target
		if intoDir && !entry.contents {
			to = strings.TrimSuffix(target, "/") + "/" + path.Base(entry.Path)
		}
		transfers = append(transfers, client.Transfer{From: entry.Path, To: to})
	}
	if wanted.fragments != nil {
		return c.getFragments(transfers, wanted)
	}
	return c.transfer(func(tree client.TreeOptions, _ *meter) (client.TreeResult, error) {
		return c.Cluster.GetFiles(c.Ctx, transfers, tree)
	})
}

func namesDescriptor(name string) bool {
	return slices.ContainsFunc([]string{"/dev/std", "/dev/fd/", "/proc/"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// getToStream writes to a device, a pipe or an open descriptor as it is.
func (c *call) getToStream(sources []string, target string, existing os.FileInfo) error {
	if stdout, err := os.Stdout.Stat(); target == "-" || err == nil && os.SameFile(existing, stdout) {
		return c.print(sources, os.Stdout)
	}
	return unlessInterrupted(c.Ctx, func() error {
		out, err := os.OpenFile(target, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		return errors.Join(c.print(sources, out), out.Close())
	})
}

func (c *call) getFragments(transfers []client.Transfer, wanted selection) error {
	taken := map[string]bool{}
	save := func(file *client.File, t client.Transfer) error {
		if taken[t.To] {
			return fmt.Errorf("%s: not copied, since another source has the same name", names.Quote(t.From))
		}
		taken[t.To] = true
		pending, err := renameio.NewPendingFile(t.To,
			renameio.WithTempDir(filepath.Dir(t.To)), renameio.WithPermissions(file.Mode.Perm()), renameio.WithExistingPermissions())
		if err != nil {
			return err
		}
		defer func() { _ = pending.Cleanup() }()
		if err := c.copy(file, wanted, pending); err != nil {
			return err
		}
		return pending.CloseAtomicallyReplace()
	}
	return c.Files(func(open cli.Opener) error {
		for _, t := range transfers {
			if err := open(t.From, ifOpen(func(file *client.File) error { return save(file, t) })); err != nil {
				return err
			}
		}
		return nil
	})
}
