// Package console shows a cluster in a browser. Pages are rendered here, from what the client library returns, and the
// scripts in static only keep them fresh and send their forms.
package console

import (
	"context"
	"crypto/rand"
	"embed"
	"html/template"
	"net"
	"net/http"
	"strconv"
	"time"

	"gridfield/client"
)

//go:embed static templates
var assets embed.FS

// Server acts as its client's user, for whoever knows its URL.
type Server struct {
	cluster  *client.Client
	listener net.Listener
	// token starts every path. A cookie would also go to the servers that others run on this machine.
	token     string
	templates *template.Template
}

// Listen opens a port on loopback. Port 0 is any that is free.
func Listen(cluster *client.Client, port int) (*Server, error) {
	templates, err := parseTemplates()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp4", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	return &Server{cluster: cluster, listener: listener, token: rand.Text(), templates: templates}, err
}

// URL is that of the first page, with the token.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() + s.base() }

func (s *Server) base() string { return "/" + s.token + "/" }

// Serve answers until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{
		Handler: s.guard(s.routes()), BaseContext: func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: maxRequest, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, DisableGeneralOptionsHandler: true,
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(s.listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for path, handler := range map[string]http.HandlerFunc{
		"{$}":                s.pages(s.overview, parts{"short": s.shortFiles}),
		"nodes":              s.pages(s.nodes, nil),
		"files/{path...}":    s.pages(s.files, parts{"preview": s.preview, "fragments": s.fragments}),
		"jobs":               s.pages(s.jobs, nil),
		"jobs/{id}":          s.pages(s.job, parts{"why": s.why, "timeline": s.timeline, "graph": s.graph, "tasks": s.tasks}),
		"submit":             s.pages(s.submitForm, nil),
		"reports":            s.pages(s.reports, nil),
		"":                   s.pages(noSuchPage, nil),
		"download/{path...}": s.attachment(s.download),
		"jobs/{id}/stdout":   s.attachment(s.downloadLog(false)),
		"jobs/{id}/stderr":   s.attachment(s.downloadLog(true)),
		"acct.csv":           s.attachment(s.accountsCSV),
		"jobs/{id}/follow":   s.followLogs,
		"static/{name}":      serveStatic,
	} {
		mux.Handle("GET "+s.base()+path, handler)
	}
	for path, act := range map[string]action{"submit": s.submit, "jobs/{id}/{verb}": s.control, "copies/{path...}": s.setCopies} {
		mux.Handle("POST "+s.base()+path, act)
	}
	return mux
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	// Another build has another token, and so other URLs.
	w.Header().Set("Cache-Control", "private, max-age=86400, immutable")
	http.ServeFileFS(w, r, assets, "static/"+r.PathValue("name"))
}
