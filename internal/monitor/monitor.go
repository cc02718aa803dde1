// Package monitor serves a daemon's Prometheus metrics and its health check over HTTP.
package monitor

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	patience   = 10 * time.Second
	maxScrapes = 4
)

// Subject is a daemon in one of its roles.
type Subject interface {
	// Health returns why it cannot do its work, or nil.
	Health() error
	// Measure is called for each scrape, so metrics cost nothing between them.
	Measure(Meter)
}

// Server is a bound port.
type Server struct {
	listener net.Listener
	http     http.Server
}

// Listen binds address. Requests wait until Serve.
func Listen(ctx context.Context, address string) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &Server{listener: listener, http: http.Server{
		ReadTimeout: patience, WriteTimeout: patience, IdleTimeout: 12 * patience, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}}, nil
}

// Addr returns the bound address.
func (s *Server) Addr() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

// Serve answers until Close.
func (s *Server) Serve(subject Subject) {
	metrics := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{subject})
		// A compressor would be a large part of an idle node's memory.
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: maxScrapes})
	})
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) { metrics().ServeHTTP(w, r) })
	routes.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		if err := subject.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	s.http.Handler = routes
	_ = s.http.Serve(s.listener)
}

// Close frees the port.
func (s *Server) Close() {
	_ = s.http.Close()
	_ = s.listener.Close()
}

type collector struct{ Subject }

// Describe says nothing, since a server has more metrics while it leads.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	meter := Meter{out: out}
	meter.Flag("healthy", "Whether the health check passes.", c.Health() == nil)
	c.Measure(meter)
}

// Meter takes the values of one scrape. It puts gridfield_ before each name.
type Meter struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// With returns a meter whose values have one label.
func (m Meter) With(label, value string) Meter { return Meter{m.out, prometheus.Labels{label: value}} }

// Gauge takes a value that goes up and down.
func (m Meter) Gauge(name, help string, value float64) {
	m.put(prometheus.GaugeValue, name, help, value)
}

// Counter takes a value that only grows while the daemon runs.
func (m Meter) Counter(name, help string, value float64) {
	m.put(prometheus.CounterValue, name, help, value)
}

// Flag takes a gauge that is 1 or 0.
func (m Meter) Flag(name, help string, set bool) { m.Gauge(name, help, map[bool]float64{true: 1}[set]) }

func (m Meter) put(kind prometheus.ValueType, name, help string, value float64) {
	desc := prometheus.NewDesc("gridfield_"+name, help, nil, m.labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	m.out <- metric
}
