package client

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// magicSize is how much of a file shows whether it is compressed.
const magicSize = 4

// maxZstdWindow bounds the memory that a zstd file can ask for. It is what zstd --long gives.
const maxZstdWindow = 128 << 20

type compression string

func compressionOf(start []byte) compression {
	skippableFrame := len(start) >= magicSize && start[0]&0xf0 == 0x50 && string(start[1:magicSize]) == "\x2a\x4d\x18"
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b\x08")):
		return "gzip"
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")) || skippableFrame:
		return "zstd"
	default:
		return ""
	}
}

// innerName returns a name without the suffix of its compression.
func innerName(name string) string {
	stem := strings.TrimSuffix(name, path.Ext(name))
	switch suffix := strings.ToLower(path.Ext(name)); {
	case stem == "" || strings.HasSuffix(stem, "/"):
		return name
	case suffix == ".tgz":
		return stem + ".tar"
	case slices.Contains([]string{".gz", ".bgz", ".zst", ".zstd"}, suffix):
		return stem
	default:
		return name
	}
}

// unpacking returns the compression to undo in a source that starts so, if any.
func (o PutOptions) unpacking(start []byte) (compression, error) {
	kind := compressionOf(start)
	// These formats are gzip inside, and their tools need them so.
	container := slices.Contains([]string{".bam", ".bcf", ".tbi", ".csi", ".rds", ".rda", ".rdata"}, strings.ToLower(path.Ext(o.SourceName)))
	foreign := slices.Contains([]string{".xz", ".bz2", ".lz4", ".zip", ".7z"}, strings.ToLower(path.Ext(o.SourceName)))
	switch {
	case foreign && kind == "" && o.asksForCuts():
		return "", fmt.Errorf("a %s file cannot be cut, and --decompress reads only gzip and zstd; pipe its content into: gf put - PATH", path.Ext(o.SourceName))
	case o.Decompress && len(start) < magicSize && innerName(o.SourceName) != o.SourceName:
		return "", errors.New("the compressed source is cut off")
	case o.Decompress && !container:
		return kind, nil
	case !o.asksForCuts() || strings.HasPrefix(o.Split, "fixed"):
		return "", nil
	case kind != "":
		return "", fmt.Errorf("the source is %s data, which cannot be cut; store its content with --decompress", kind)
	default:
		return "", nil
	}
}

func (kind compression) open(source io.Reader) (io.ReadCloser, error) {
	if kind == "gzip" {
		r, err := gzip.NewReader(source)
		return unpacked{r, kind}, kind.explain(err)
	}
	r, err := zstd.NewReader(source, zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderConcurrency(2))
	if err != nil {
		return nil, err
	}
	return unpacked{r.IOReadCloser(), kind}, nil
}

func (kind compression) explain(err error) error {
	switch {
	case err == nil || err == io.EOF: //nolint:errorlint // Only the bare value means the end.
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the %s source is cut off", kind)
	default:
		return fmt.Errorf("cannot decompress the %s source: %w", kind, err)
	}
}

type unpacked struct {
	io.ReadCloser
	kind compression
}

func (u unpacked) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	return n, u.kind.explain(err)
}
