package gf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func putOptions(c *call) (client.PutOptions, error) {
	count, countErr := parsed(c.Context, "n", positive)
	size, sizeErr := parsed(c.Context, "fragment-size", cli.ParseSize)
	copies, copiesErr := parsed(c.Context, "copies", positive)
	header, headerErr := parsed(c.Context, "header", func(text string) (*int, error) {
		records, err := cli.ParseCount(text, 0)
		return &records, err
	})
	options := client.PutOptions{
		Split: c.String("split"), Header: header, Fragments: count, FragmentSize: size, Like: c.String("like"),
		Decompress: c.Bool("decompress"), Copies: copies, Mode: 0o644 &^ cli.Umask(),
	}
	if c.IsSet("on") {
		options.On = strings.Split(c.String("on"), ",")
	}
	if err := options.Check(); err != nil {
		return options, cli.Usagef("%w", err)
	}
	return options, cmp.Or(countErr, sizeErr, copiesErr, headerErr)
}

func put(c *call) error {
	options, err := putOptions(c)
	if err != nil {
		return err
	}
	operands := c.Args().Slice()
	sources, given := operands[:len(operands)-1], operands[len(operands)-1]
	if _, err := os.Lstat(sources[0]); err != nil && names.HasScheme(sources[0]) {
		return fmt.Errorf("%s: put takes local files; for one in the cluster, use gf get or gf cp", names.Quote(sources[0]))
	}
	existing, err := c.stat(given)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	target, err := c.Cluster.Abs(given)
	intoDir := existing.IsDir() || client.NamesDir(given)
	switch {
	case err != nil:
		return err
	case len(sources) > 1 && !intoDir:
		return fmt.Errorf("%s: several files need a directory; end its name with a slash", names.Quote(target))
	case intoDir && slices.Contains(sources, "-"):
		return fmt.Errorf("%s: stdin needs a file's name, not a directory's", names.Quote(target))
	}
	return c.transfer(func(tree client.TreeOptions, m *meter) (client.TreeResult, error) {
		tree.Stored = func(to string, result client.PutResult) { m.Above(func() { c.explain(to, result) }) }
		if sources[0] == "-" {
			return c.putStdin(target, tree, options, m)
		}
		var transfers []client.Transfer
		for _, source := range sources {
			to := target
			if name := filepath.Base(source); intoDir && name != ".." {
				to = path.Join(target, name)
			}
			transfers = append(transfers, client.Transfer{From: source, To: to, Derived: intoDir})
		}
		return c.Cluster.PutFiles(c.Ctx, transfers, tree, options)
	})
}

// explain says what put decided that the user did not.
func (c *call) explain(to string, result client.PutResult) {
	if result.Uncut != nil {
		cli.Complain(name, fmt.Errorf("%s is stored whole: %w", names.Quote(to), result.Uncut))
	} else if result.Fragments > 1 && result.Header > 0 && !c.IsSet("header") {
		fmt.Fprintf(os.Stderr, "%s: %s: its first record is taken for a header, and starts all %d fragments; --header 0 turns that off\n",
			name, names.Quote(to), result.Fragments)
	}
}

func (c *call) putStdin(target string, tree client.TreeOptions, options client.PutOptions, m *meter) (client.TreeResult, error) {
	if options.Progress = func(bytes int64) { m.done.Add(bytes) }; cli.IsTerminal(os.Stdin) {
		m.Close()
	}
	result, err := c.Cluster.Put(c.Ctx, target, os.Stdin, options)
	if err == nil {
		tree.Stored(target, result)
	}
	return client.TreeResult{Entries: 1, Copied: 1, CopiedBytes: result.Size}, err
}
