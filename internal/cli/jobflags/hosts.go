package jobflags

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// readText decodes a file by its byte order mark, if it has one. It stops one byte past the limit.
func readText(file io.Reader, limit int64) ([]byte, error) {
	return io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit+1))
}

// parseHosts reads one node's name per line. It skips empty lines, and comments from "#" on.
func parseHosts(file io.Reader) (hosts []string, err error) {
	text, err := readText(file, maxHostFile)
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxHostFile:
		return nil, fmt.Errorf("the file is larger than %d MiB", maxHostFile>>20)
	case slices.Contains(text, 0):
		return nil, errors.New("the file has NUL bytes; save it as UTF-8")
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		line, _, _ = strings.Cut(line, "#")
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
