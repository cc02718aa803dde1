package console

import (
	"html/template"
	"net/http"
	"strings"
	"time"

	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

// live is how often a view of something that changes is fetched again, if that is quick to do.
const live = time.Second

// view is a page, or a part of one, before it is rendered.
type view struct {
	template string
	data     any
	Title    string
	// Every is 0 for a view that is fetched once.
	Every time.Duration
}

type viewer func(*http.Request) (view, error)

// parts are the slow pieces of a page, by name. The browser fetches each by itself, from the page's URL with part=NAME.
type parts map[string]viewer

// frame is what surrounds a view.
type frame struct {
	view
	Base, User, Section, Here string
	Body                      template.HTML
}

func parseTemplates() (*template.Template, error) {
	return template.New("").Funcs(template.FuncMap{
		"quote": names.Quote[string], "name": show.Name, "size": cli.FormatSize, "mode": cli.FormatMode, "time": show.Time,
		"elapsed": show.Elapsed, "seconds": show.Seconds, "exit": show.Exit, "state": show.State, "nodeState": show.NodeState,
		"skew": show.Skew, "sites": show.Sites, "copies": names.Copies,
		"number": number, "count": count, "heading": heading, "fileLink": fileLink, "jobBar": jobBar,
	}).ParseFS(assets, "templates/*.html")
}

func (s *Server) pages(whole viewer, parts parts) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		look, surround := whole, "page"
		if part := parts[r.URL.Query().Get("part")]; part != nil {
			look, surround = part, "part"
		}
		v, err := look(r)
		s.render(w, r, surround, v, err)
	}
}

// render shows the view or, if there is an error, that.
func (s *Server) render(w http.ResponseWriter, r *http.Request, surround string, v view, err error) {
	status := http.StatusOK
	if err != nil {
		t := troubleOf(err)
		status, v = t.Status, view{template: "trouble", data: t, Title: t.Title, Every: t.retry()}
	}
	var body, whole strings.Builder
	if err = s.templates.ExecuteTemplate(&body, v.template, v.data); err == nil {
		section, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, s.base()), "/")
		err = s.templates.ExecuteTemplate(&whole, surround, frame{v, s.base(), s.cluster.User(), section, placeOf(r).With(), template.HTML(body.String())})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(whole.String()))
}

// outcome is what came of a form.
type outcome struct {
	message string
	// made is the page of something new.
	made string
}

// action changes something, and answers in plain text.
type action func(*http.Request) (outcome, error)

func (act action) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var done outcome
	err := readForm(r)
	if err == nil {
		done, err = act(r)
	}
	if err != nil {
		t := troubleOf(err)
		http.Error(w, t.Message, t.Status)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if done.made != "" {
		w.Header().Set("Location", done.made)
		w.WriteHeader(http.StatusCreated)
	}
	_, _ = w.Write([]byte(done.message + "\n"))
}

func readForm(r *http.Request) error {
	if r.ContentLength > maxRequest {
		return errTooLarge
	} else if err := r.ParseForm(); err != nil {
		return cli.Usagef("%w", err)
	}
	return nil
}

// field is one entry of a list of facts.
type field struct{ Name, Value string }

// fieldsOf takes names and values by turns, and leaves out those that are empty.
func fieldsOf(pairs ...string) (fields []field) {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fields = append(fields, field{pairs[i], pairs[i+1]})
		}
	}
	return fields
}

// table is one that a command would print.
type table struct {
	Header []string
	Rows   [][]string
}
