package console

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// maxRequest bounds a request's body, and its headers.
const maxRequest = 64 << 10

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"

// guard lets through only the requests of the console's own pages, and of programs that were given the URL.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY",
			"Referrer-Policy": "no-referrer", "Cache-Control": "no-store",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		token, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case !namesLoopback(r.Host):
			http.Error(w, "The console answers only to 127.0.0.1, [::1] and localhost.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1:
			http.Error(w, "Open the whole URL that gf console printed. It has a new token each time it starts.", http.StatusForbidden)
		case s.fromAnotherSite(r):
			http.Error(w, "Another site's page may not use the console. Paste the URL into the address bar.", http.StatusForbidden)
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
			next.ServeHTTP(w, r)
		}
	})
}

// namesLoopback stops a site whose name has been pointed at this machine. Any port will do, since a tunnel has its own.
func namesLoopback(host string) bool {
	return slices.Contains([]string{"127.0.0.1", "::1", "localhost"}, strings.ToLower((&url.URL{Host: host}).Hostname()))
}

func (s *Server) fromAnotherSite(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		return true
	}
	// In a terminal that is itself a web page, a click on the printed URL comes from that site.
	clicked := r.Method == http.MethodGet && r.URL.Path == s.base() && r.Header.Get("Sec-Fetch-Dest") == "document"
	return !clicked && !slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site"))
}
