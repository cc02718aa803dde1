package limit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// write sets one of a cgroup's files.
func write(dir, name string, value any) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(file, value)
	return errors.Join(err, file.Close())
}

// unless returns err, if it is not the expected one.
func unless(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// readText, like the others here, takes a file that is gone for an empty one: processes and cgroups come and go.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func readNumber(path string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(readText(path)), 10, 64)
	return n
}

// readCounts reads a file in which each line has a name and a number.
func readCounts(path string) map[string]int64 {
	counts := map[string]int64{}
	for line := range strings.Lines(readText(path)) {
		if fields := strings.Fields(line); len(fields) > 1 {
			if n, err := strconv.ParseInt(fields[1], 10, 64); err == nil {
				counts[strings.TrimSuffix(fields[0], ":")] = n
			}
		}
	}
	return counts
}
