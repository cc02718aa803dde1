package console

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"gridfield/client"
)

// download is a response that a browser saves, and never renders.
type download struct {
	http.ResponseWriter
	begun bool
}

func (d *download) Write(p []byte) (int, error) {
	d.begun = true
	return d.ResponseWriter.Write(p)
}

func (d *download) saveAs(name string) {
	name = strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, name)
	d.Header().Set("Content-Type", "application/octet-stream")
	d.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}

func (s *Server) attachment(send func(*download, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		d := &download{ResponseWriter: w}
		if err := send(d, r); err != nil && d.begun {
			// Only a broken connection tells the browser that what it has is not whole.
			panic(http.ErrAbortHandler)
		} else if err != nil {
			w.Header().Del("Content-Disposition")
			s.render(w, r, "page", view{}, err)
		}
	}
}

func (s *Server) download(d *download, r *http.Request) error {
	file, err := s.cluster.Open(r.Context(), pathOf(r))
	if err != nil {
		return err
	}
	defer file.Close()
	// ServeContent would not say why a file cannot be read.
	if _, err := file.ReadAt(make([]byte, 1), 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	d.saveAs(path.Base(file.Path))
	d.Header().Set("ETag", `"`+entryPage{Entry: file.Entry}.Version()+`"`)
	http.ServeContent(d, r, "", time.Time{}, file)
	return nil
}

func (s *Server) downloadLog(stderr bool) func(*download, *http.Request) error {
	return func(d *download, r *http.Request) error {
		id, err := jobID(r)
		if err != nil {
			return err
		}
		options, suffix := client.LogOptions{Stdout: d}, "out"
		if stderr {
			options, suffix = client.LogOptions{Stderr: d}, "err"
		}
		d.saveAs(fmt.Sprintf("job-%d.%s", id, suffix))
		_, err = s.cluster.Logs(r.Context(), id, options)
		return err
	}
}
