package record

import (
	"bytes"
	"fmt"
)

var errLongHeaderLines = fmt.Errorf("its header is longer than %d MiB; check --out-header", MaxHeader>>20)

// HeaderLines gathers the first lines of an output as it goes by.
type HeaderLines struct {
	// Lines is how many are still to come.
	Lines int
	Text  []byte
}

// Take returns what is left of p after the header. Once it has failed, it always does.
func (h *HeaderLines) Take(p []byte) ([]byte, error) {
	for h.Lines > 0 && len(p) > 0 && len(h.Text) <= MaxHeader {
		end := bytes.IndexByte(p, '\n') + 1
		if end == 0 {
			end = len(p)
		} else {
			h.Lines--
		}
		h.Text, p = append(h.Text, p[:end]...), p[end:]
	}
	if len(h.Text) > MaxHeader {
		return nil, errLongHeaderLines
	}
	return p, nil
}
