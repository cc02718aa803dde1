package gfarm

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"gridfield/client"
	"gridfield/internal/ahead"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func stat(c *call) error {
	describe, gap := c.Cluster.Stat, ""
	if c.has("l") {
		describe = c.Cluster.Lstat
	}
	type status struct {
		match
		copies int
		err    error
	}
	lookUp := func(operand string) status {
		e, err := describe(c.Ctx, remote(operand))
		if err != nil {
			return status{err: asTyped(operand, err)}
		}
		copies, err := c.copies(e)
		// Only who may read a file may know where it is, but the rest is anyone's to see.
		if !c.has("c") && errors.Is(err, fs.ErrPermission) {
			err = nil
		}
		return status{match{e, operand}, copies, err}
	}
	for s := range ahead.Map(slices.Values(c.operands), lookUp) {
		switch {
		case s.err != nil:
		case !c.has("c"):
			c.printf("%s", gap)
			c.printStat(s.shown, s.Entry, s.copies)
			gap = "\n"
		case len(c.operands) > 1:
			c.printf("%s: %d\n", s.shown, s.copies)
		default:
			c.printf("%d\n", s.copies)
		}
		if err := c.Tolerate(s.err); err != nil {
			return err
		}
	}
	return nil
}

// copies counts the replicas of the fragment that has fewest. What has no bytes is whole in the metadata, and counts as one.
func (c *call) copies(e client.Entry) (fewest int, err error) {
	if sizeOf(e) == 0 {
		return 1, nil
	}
	err = c.withFile(e.Path, func(file *client.File) error {
		all, err := c.fragments(file)
		if all = slices.DeleteFunc(all, isEmpty); len(all) > 0 {
			fewest = slices.MinFunc(all, func(a, b client.Fragment) int { return cmp.Compare(a.Copies, b.Copies) }).Copies
		}
		return err
	})
	return fewest, err
}

func isEmpty(f client.Fragment) bool { return f.Header+f.Size == 0 }

func isLost(f client.Fragment) bool { return len(f.Nodes) == 0 && !isEmpty(f) }

func (c *call) printStat(shown string, e client.Entry, copies int) {
	const generation, stamp = 1, "2006-01-02 15:04:05.000000000 -0700"
	c.printf("  File: \"%s\"\n  Size: %-12d Filetype: %s\n", shown, sizeOf(e), cli.TypeOf(e.Mode).Name)
	c.printf("  Mode: (%04o) Uid: (%8s) Gid: (%8s)\n", client.UnixMode(e.Mode), e.Owner, e.Group)
	c.printf(" Inode: %-12d Gen: %-12d\n       (%016X%016X)\n", e.Inode, generation, e.Inode, generation)
	c.printf(" Links: %-12d Ncopy: %-12d\n", e.Links, copies)
	c.printf("Access: %s\nModify: %[1]s\nChange: %s\n", e.Modified.Format(stamp), e.Changed.Format(stamp))
}

func where(c *call) error {
	index, err := c.count("I", 0, -1)
	if err != nil {
		return err
	}
	matches, err := c.expand(c.operands)
	if err != nil {
		return err
	}
	headings, gap := len(matches) > 1 || c.has("rR") && len(matches) == 1 && matches[0].IsDir(), ""
	return c.eachFile(matches, c.has("rR"), func(shown string, file *client.File) error {
		all, err := c.fragments(file)
		if err = cmp.Or(err, checkIndex(file, index)); err != nil {
			return err
		}
		if index >= 0 {
			all = all[index : index+1]
		}
		if headings {
			c.printf("%s%s:\n", gap, shown)
		}
		if !c.has("l") {
			gap = "\n"
		}
		for _, fragment := range all {
			if err := c.Tolerate(c.printHolders(file, fragment)); err != nil {
				return err
			}
		}
		return nil
	})
}

func checkIndex(file *client.File, index int) error {
	if index >= file.Fragments {
		return fmt.Errorf("%s has no fragment %d; its last is %d", names.Quote(file.Path), index, file.Fragments-1)
	}
	return nil
}

// printHolders prints as version 2 does for a file of one fragment, and else as version 1 does.
func (c *call) printHolders(file *client.File, f client.Fragment) error {
	if isLost(f) && file.Fragments == 1 {
		return about(file.Path, errNoObject)
	} else if isLost(f) {
		return fmt.Errorf("%s: %w", names.Fragment(file.Path, f.Index), errNoObject)
	}
	var label []string
	if c.has("s") {
		label = []string{fmt.Sprintf("%d [%d bytes]:", f.Index, f.Size)}
	} else if c.has("I") || file.Fragments > 1 {
		label = []string{fmt.Sprintf("%d:", f.Index)}
	}
	if !c.has("l") {
		c.printf("%s\n", strings.Join(append(label, f.Nodes...), " "))
		return nil
	}
	for _, node := range f.Nodes {
		label = append(label, "\t"+node)
	}
	c.printf("%s\n", strings.Join(append(label, ""), "\n"))
	return nil
}

func cksum(c *call) error {
	matches, err := c.expand(c.operands)
	if err != nil {
		return err
	}
	return c.eachFile(matches, c.has("r"), func(_ string, file *client.File) error {
		if c.has("t") {
			c.printf("sha256\n")
			return nil
		}
		sum, err := c.checksum(file)
		if err == nil {
			c.printf("%s (sha256) 0 %s\n", sum, path.Base(file.Path))
		}
		return err
	})
}

var errMismatch = errors.New("checksum mismatch")

// checksum has to read a file of several fragments, since their sums do not add up to the whole's.
func (c *call) checksum(file *client.File) (string, error) {
	var stored string
	if file.Fragments == 1 && file.Size > 0 {
		all, err := c.fragments(file)
		if err != nil {
			return "", err
		}
		if stored = all[0].SHA256; !c.has("ch") {
			return stored, nil
		}
	}
	file.From = c.last("h").value
	digest := sha256.New()
	if err := file.Copy(c.Ctx, digest); err != nil {
		return "", err
	}
	sum := hex.EncodeToString(digest.Sum(nil))
	if stored != "" && sum != stored {
		return "", about(file.Path, errMismatch)
	}
	return sum, nil
}
