package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"gridfield/fsnode/store"
	"gridfield/internal/daemonlog"
	"gridfield/internal/monitor"
	"gridfield/internal/session"
	"gridfield/internal/survey"
	"gridfield/internal/version"
	"gridfield/internal/wire"
)

// bindMonitor takes the port for metrics, unless they are off, and leaves its URL in the directory.
func (d *daemon) bindMonitor(ctx context.Context) (release func(), err error) {
	forget := func() { _ = os.Remove(d.dir.MetricsURL()) }
	address := d.settings.MetricsAddress()
	if forget(); address == "" {
		return func() {}, nil
	}
	if d.monitor, err = monitor.Listen(ctx, address); err != nil && d.settings.Metrics == "" {
		// Nobody asked for them, so a host without IPv4 loopback does without.
		slog.Warn("no metrics", "cause", err)
		return func() {}, nil
	} else if err != nil {
		return nil, fmt.Errorf("metrics: %w", err)
	}
	host := d.monitor.Addr().IP.String()
	if d.monitor.Addr().IP.IsUnspecified() {
		host, _ = os.Hostname()
	}
	d.metricsURL = (&url.URL{Scheme: "http", Host: net.JoinHostPort(host, strconv.Itoa(d.monitor.Addr().Port))}).String()
	// A full disk must not keep the daemon from starting.
	_ = os.WriteFile(d.dir.MetricsURL(), []byte(d.metricsURL+"\n"), 0o600)
	return func() {
		d.monitor.Close()
		forget()
	}, nil
}

func (d *daemon) serveMonitor(subject monitor.Subject) {
	if d.monitor != nil {
		go d.monitor.Serve(subject)
	}
}

// checkup returns the handler that answers "gf doctor". A role adds to the vitals in complete.
func (d *daemon) checkup(ctx context.Context, complete func(*wire.Vitals)) session.Handler {
	return session.OnCheckup(func(peers []*wire.Node) *wire.Vitals {
		vitals := &wire.Vitals{
			Version: version.String(), CertificateExpiresUnix: d.savedUntil.Load(), MetricsUrl: d.metricsURL,
			Blockages: survey.Prober{Credentials: d.creds, Gossip: d.gossip}.Try(ctx, peers),
		}
		complete(vitals)
		return vitals
	})
}

// spaceOf returns the filesystems under the directories. One that cannot be asked has no size, and counts as full.
func spaceOf(dirs ...string) (disks []*wire.DiskSpace) {
	for _, dir := range dirs {
		var disk unix.Statfs_t
		_ = unix.Statfs(dir, &disk)
		size, free := int64(disk.Blocks)*disk.Frsize, int64(disk.Bavail)*disk.Frsize
		disks = append(disks, &wire.DiskSpace{Path: []byte(dir), Size: size, Free: free, Full: free <= store.Reserve(size)})
	}
	return disks
}

// measure takes what both roles have.
func (d *daemon) measure(m monitor.Meter, disks []*wire.DiskSpace) {
	m.With("version", version.String()).Gauge("build_info", "Always 1.", 1)
	m.Gauge("certificate_expiry_timestamp_seconds", "The end of the daemon's saved certificate.", float64(d.savedUntil.Load()))
	m.Gauge("ca_expiry_timestamp_seconds", "The end of the cluster's CA.", float64(d.creds.AuthorityExpires().Unix()))
	m.Counter("handshakes_total", "TLS handshakes that other daemons have made with this one.", float64(d.server.Handshakes()))
	m.Counter("log_errors_total", "Errors logged.", float64(daemonlog.Errors.Load()))
	m.Counter("log_warnings_total", "Warnings logged.", float64(daemonlog.Warnings.Load()))
	for _, disk := range disks {
		if disk.Trouble != nil {
			continue
		}
		m := m.With("path", strings.ToValidUTF8(string(disk.Path), "\uFFFD"))
		m.Gauge("disk_size_bytes", "The size of the filesystem under a directory of the daemon's.", float64(disk.Size))
		m.Gauge("disk_free_bytes", "What is free of that.", float64(disk.Free))
	}
}
