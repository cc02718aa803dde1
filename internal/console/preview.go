package console

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A preview shows this many bytes of a text, or of anything else.
const (
	textPreview   = 16 << 10
	binaryPreview = 1 << 10
)

type preview struct {
	Text   string
	Binary bool
	Pager  pager
}

func (s *Server) preview(r *http.Request) (view, error) {
	file, err := s.cluster.Open(r.Context(), pathOf(r))
	if err != nil {
		return view{}, err
	}
	defer file.Close()
	at := placeOf(r)
	from := min(int64(at.whole("at")), max(0, file.Size-1))
	var read bytes.Buffer
	// What comes before a fragment that is away is still worth showing.
	if err := file.CopyRange(r.Context(), &read, from, textPreview); err != nil && read.Len() == 0 {
		return view{}, err
	}
	data, step := read.Bytes(), int64(textPreview)
	if whole := settled(data); from+int64(len(data)) < file.Size && whole > 0 {
		data = data[:whole]
	}
	p := preview{Binary: isBinary(data)}
	if p.Binary {
		data, step = data[:min(len(data), binaryPreview)], binaryPreview
		p.Text = hexDump(data, from)
	} else {
		p.Text = visible(strings.TrimPrefix(string(data), "\ufeff"))
	}
	to := from + int64(len(data))
	link := func(offset int64) string { return at.With("at", strconv.FormatInt(max(0, offset), 10)) }
	if from > 0 {
		p.Pager.First, p.Pager.Previous = link(0), link(from-step)
	}
	if to < file.Size {
		p.Pager.Next, p.Pager.Last = link(to), link(file.Size-step)
	}
	if p.Pager != (pager{}) {
		p.Pager.Text = fmt.Sprintf("Bytes %s–%s of %s", number(int(from)), number(int(to-1)), number(int(file.Size)))
	}
	return view{template: "preview", data: p}, nil
}

// isBinary lets by a text in Latin-1, which has few bytes that are not UTF-8.
func isBinary(data []byte) bool {
	invalid := len(data) - len(bytes.ToValidUTF8(data, nil))
	return bytes.IndexByte(data, 0) >= 0 || invalid > utf8.UTFMax+len(data)/4
}

// hexDump is hex.Dump for bytes from the middle of a file.
func hexDump(data []byte, offset int64) string {
	var out strings.Builder
	for line := range strings.Lines(hex.Dump(data)) {
		_, rest, _ := strings.Cut(line, " ")
		fmt.Fprintf(&out, "%08x %s", offset, rest)
		offset += 16
	}
	return out.String()
}
