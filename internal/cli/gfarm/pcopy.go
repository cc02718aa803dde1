package gfarm

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func pcopy(c *call) error {
	from, to := c.operands[0], c.operands[1]
	if names.HasScheme(from) == names.HasScheme(to) {
		return cli.Usagef("exactly one side must be a gfarm: URL (within the cluster, use gf cp -r)")
	}
	tree, err := c.treeOptions()
	if err != nil {
		return err
	}
	began := time.Now()
	var result client.TreeResult
	var isTree bool
	if names.HasScheme(to) {
		result, isTree, err = c.copyIn(strings.TrimPrefix(from, "file://"), remote(to), tree)
	} else {
		result, isTree, err = c.copyOut(remote(from), strings.TrimPrefix(to, "file://"), tree)
	}
	// The entries that failed have been reported.
	if err != nil && !errors.Is(err, client.ErrIncomplete) {
		return err
	}
	if isTree {
		// Gfarm does not count the top directory.
		result.Entries = max(0, result.Entries-1)
	}
	if c.has("p") {
		c.printTotals(result, time.Since(began).Seconds())
	}
	return nil
}

func (c *call) treeOptions() (client.TreeOptions, error) {
	tree := client.TreeOptions{Recursive: true, Update: !c.has("f"), KeepTimes: true, Failed: c.report}
	var excluded []*regexp.Regexp
	for _, f := range c.given {
		if f.letter == 'X' {
			pattern, err := regexp.CompilePOSIX(f.value)
			if err != nil {
				return tree, f.refuse(err)
			}
			excluded = append(excluded, pattern)
		}
	}
	tree.Skip = func(from string) bool {
		for _, pattern := range excluded {
			if pattern.MatchString(from) {
				return true
			}
		}
		return false
	}
	// The library chooses how many files move at once.
	_, err := c.count("j", 1, 0)
	return tree, err
}

func (c *call) copyIn(from, to string, tree client.TreeOptions) (result client.TreeResult, isTree bool, err error) {
	source, err := os.Stat(from)
	if err != nil {
		return result, false, err
	}
	whole, err := filepath.Abs(from)
	if err != nil {
		return result, false, err
	}
	if into, err := c.isDir(to); err != nil {
		return result, false, err
	} else if into {
		to = join(to, filepath.Base(whole))
	}
	result, err = c.Cluster.PutFiles(c.Ctx, []client.Transfer{{From: from, To: to}}, tree, client.PutOptions{Split: unsplit})
	return result, source.IsDir(), err
}

func (c *call) copyOut(from, to string, tree client.TreeOptions) (result client.TreeResult, isTree bool, err error) {
	source, err := c.Cluster.Stat(c.Ctx, from)
	if err != nil {
		return result, false, err
	}
	if target, err := os.Stat(to); err == nil && target.IsDir() {
		to = filepath.Join(to, path.Base(source.Path))
	}
	result, err = c.Cluster.GetFiles(c.Ctx, []client.Transfer{{From: from, To: to}}, tree)
	return result, source.IsDir(), err
}

func (c *call) printTotals(r client.TreeResult, seconds float64) {
	c.printf("all_entries_num: %d\nall_files_num: %d\n", r.Entries, r.Copied+r.Skipped+r.Failed)
	c.printf("copied_file_num: %d\ncopied_file_size: %d\n", r.Copied, r.CopiedBytes)
	if r.Skipped > 0 {
		c.printf("skipped_file_num: %d\nskipped_file_size: %d\n", r.Skipped, r.SkippedBytes)
	}
	if r.Failed > 0 {
		c.printf("failed_file_num: %d\n", r.Failed)
	}
	c.printf("total_throughput: %.6f MB/s\ntotal_time: %.6f sec.\n", float64(r.CopiedBytes)/1e6/seconds, seconds)
}
