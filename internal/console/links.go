package console

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// fileLink is the URL of a path under one of the console's verbs. It keeps every byte, whether or not they are UTF-8.
func fileLink(verb, path string) string { return verb + (&url.URL{Path: path}).EscapedPath() }

func pathOf(r *http.Request) string { return "/" + r.PathValue("path") }

// place is the URL of the page that is being shown, which holds all of its state.
type place struct {
	path  string
	query url.Values
}

func placeOf(r *http.Request) place {
	p := place{r.URL.EscapedPath(), r.URL.Query()}
	p.query.Del("part")
	p.query.Del("as")
	return p
}

// Get returns a parameter.
func (p place) Get(name string) string { return p.query.Get(name) }

// Bare is the URL with no parameters.
func (p place) Bare() string { return p.path }

// With returns the URL with some parameters, given as names and values by turns, changed. An empty value removes one.
func (p place) With(pairs ...string) string {
	query := maps.Clone(p.query)
	for i := 0; i < len(pairs); i += 2 {
		if query.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			query.Del(pairs[i])
		}
	}
	return strings.TrimSuffix(p.path+"?"+query.Encode(), "?")
}

// whole returns a parameter that is a whole number, or else 0.
func (p place) whole(name string) int {
	n, _ := strconv.ParseUint(p.Get(name), 10, 50)
	return int(n)
}

// pager leads through a long list. A link that is empty leads nowhere.
type pager struct{ Text, First, Previous, Next, Last string }

// paged returns the page of rows that a parameter picks, counting from 1.
func paged[Row any](p place, parameter string, size int, rows []Row) ([]Row, pager) {
	pages := (len(rows) + size - 1) / size
	if pages <= 1 {
		return rows, pager{}
	}
	page := min(max(1, p.whole(parameter)), pages)
	from, to := (page-1)*size, min(page*size, len(rows))
	links := pager{Text: fmt.Sprintf("%s–%s of %s", number(from+1), number(to), number(len(rows)))}
	link := func(page int) string { return p.With(parameter, strconv.Itoa(page)) }
	if page > 1 {
		links.First, links.Previous = link(1), link(page-1)
	}
	if page < pages {
		links.Next, links.Last = link(page+1), link(pages)
	}
	return rows[from:to], links
}

// matches reports whether any of the texts has what was searched for, in any letter case.
func matches(search string, texts ...string) bool {
	return search == "" || strings.Contains(strings.ToLower(strings.Join(texts, "\n")), strings.ToLower(strings.TrimSpace(search)))
}
