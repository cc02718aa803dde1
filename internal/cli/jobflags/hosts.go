package jobflags

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"gridfield/internal/textfile"
)

const maxHostFile = 16 << 20

func readHosts(name string) ([]string, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return parseHosts(file)
}

// parseHosts reads one node's name per line. It skips empty lines, and comments from "#" on.
func parseHosts(file io.Reader) (hosts []string, err error) {
	lines, err := textfile.Lines(file, maxHostFile)
	if err != nil {
		return nil, err
	}
	for i, line := range lines {
		words := strings.Fields(strings.ToLower(line))
		if len(words) > 1 {
			return nil, fmt.Errorf("line %d has more than a node's name; for several ranks on a node, repeat its line", i+1)
		}
		hosts = append(hosts, words...)
	}
	if hosts == nil {
		return nil, errors.New("the file names no node")
	}
	return hosts, nil
}
