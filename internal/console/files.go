package console

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

const entriesPerPage = 200

// entryPage is what the pages of a file and of a directory have in common.
type entryPage struct {
	client.Entry
	Place place
	// Above has the directories from the root down.
	Above []entryRow
	Home  string
}

type entryRow struct{ client.Entry }

func (e entryRow) Name() string { return names.Quote(path.Base(e.Path)) }

func (p entryPage) Name() string { return entryRow{p.Entry}.Name() }

func (s *Server) files(r *http.Request) (view, error) {
	entry, err := s.cluster.Stat(r.Context(), pathOf(r))
	if err == nil && entry.Rule.Copies == 0 {
		entry.Rule.Copies, err = s.cluster.DefaultCopies(r.Context())
	}
	if err != nil {
		return view{}, err
	}
	page := entryPage{Entry: entry, Place: placeOf(r)}
	page.Home, _ = s.cluster.Abs(".")
	for dir := entry.Path; dir != "/"; {
		dir = path.Dir(dir)
		page.Above = append([]entryRow{{client.Entry{Path: dir}}}, page.Above...)
	}
	if entry.IsDir() {
		return s.directory(r, page)
	}
	return view{"file", page, names.Quote(entry.Path), 2 * live}, nil
}

// Facts are those of gf stat.
func (p entryPage) Facts() []field {
	return fieldsOf(append([]string{
		"size", fmt.Sprintf("%s (%s)", cli.FormatSize(p.Size), count(int(p.Size), "byte")), "fragments", number(p.Fragments),
		"split", names.Quote(p.Format.String()), "mode", cli.FormatMode(p.Mode), "owner", p.Owner, "group", p.Group, "modified", show.Time(p.Modified),
	}, show.OriginFields(p.Origin)...)...)
}

// Version changes when the file's bytes do.
func (p entryPage) Version() string { return fmt.Sprint(p.Inode, "-", p.Changed.UnixNano()) }

type directory struct {
	entryPage
	Rows  []entryRow
	Total int
	Pager pager
}

func (s *Server) directory(r *http.Request, page entryPage) (view, error) {
	at := page.Place
	listed, err := s.cluster.ListPage(r.Context(), page.Path, client.DirQuery{Prefix: at.Get("q"), After: at.Get("after"), Count: entriesPerPage})
	dir := directory{entryPage: page, Total: listed.Total}
	for _, entry := range listed.Entries {
		dir.Rows = append(dir.Rows, entryRow{entry})
	}
	if at.Get("after") != "" {
		dir.Pager.First = at.With("after", "")
	}
	if listed.More {
		dir.Pager.Next = at.With("after", path.Base(dir.Rows[len(dir.Rows)-1].Path))
	}
	if dir.Pager != (pager{}) {
		dir.Pager.Text = number(len(dir.Rows)) + " of " + number(dir.Total)
	}
	return view{"directory", dir, names.Quote(page.Path), 2 * live}, err
}

// setCopies is gf rep.
func (s *Server) setCopies(r *http.Request) (outcome, error) {
	ctx, sites := r.Context(), strings.Fields(strings.ReplaceAll(r.PostFormValue("sites"), ",", " "))
	set, message := func(e client.Editor, path string) error { return e.ClearRule(ctx, path) }, "The rule is cleared."
	if !r.PostForm.Has("clear") {
		copies, err := cli.ParseCount(r.PostFormValue("copies"), 1-min(1, len(sites)))
		if err != nil {
			return outcome{}, cli.Usagef("copies: %w", err)
		}
		set = func(e client.Editor, path string) error { return e.SetRule(ctx, path, copies, sites...) }
		message = "The rule is set. Copies are made, or trimmed, in the background."
	}
	top, err := s.cluster.Stat(ctx, pathOf(r))
	if err != nil {
		return outcome{}, err
	}
	var first error
	refused := 0
	errands := cli.Errands{Ctx: ctx, Cluster: s.cluster, Report: func(err error) { first, refused = cmp.Or(first, err), refused+1 }}
	if err = errands.SetRules(top, set); err == nil && first != nil {
		err = fmt.Errorf("the rule is set but for %s; the first: %w", count(refused, "path"), first)
	}
	return outcome{message: message}, err
}
