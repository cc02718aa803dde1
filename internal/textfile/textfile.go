// Package textfile reads small text files as editors save them.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read decodes a file by its byte order mark, if it has one. It stops one byte past the limit.
func Read(file io.Reader, limit int64) ([]byte, error) {
	return io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit+1))
}

// Lines returns all of a file's lines, however they end, without their comments from "#" on.
func Lines(file io.Reader, limit int64) ([]string, error) {
	text, err := Read(file, limit)
	switch {
	case err != nil:
		return nil, err
	case int64(len(text)) > limit:
		return nil, fmt.Errorf("the file is larger than %d MiB", limit>>20)
	case slices.Contains(text, 0):
		return nil, errors.New("the file has NUL bytes; save it as UTF-8")
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	for i, line := range lines {
		lines[i], _, _ = strings.Cut(line, "#")
	}
	return lines, nil
}
