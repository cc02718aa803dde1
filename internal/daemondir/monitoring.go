package daemondir

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"strings"
)

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "": slog.LevelInfo, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

// Level returns the least level that is logged.
func (s Settings) Level() slog.Level { return logLevels[strings.ToLower(s.LogLevel)] }

// LogsJSON reports whether the log is JSON, and not text.
func (s Settings) LogsJSON() bool { return strings.EqualFold(s.LogFormat, "json") }

// MetricsAddress returns where metrics are served, or "" if they are not. The default lets many daemons share a machine.
func (s Settings) MetricsAddress() string {
	if strings.EqualFold(s.Metrics, "off") {
		return ""
	}
	return cmp.Or(s.Metrics, "127.0.0.1:0")
}

func (s Settings) checkMonitoring() error {
	if _, known := logLevels[strings.ToLower(s.LogLevel)]; !known {
		return &BadSetting{"log_level", errors.New("want debug, info, warn or error")}
	} else if !s.LogsJSON() && !strings.EqualFold(cmp.Or(s.LogFormat, "text"), "text") {
		return &BadSetting{"log_format", errors.New("want text or json")}
	} else if s.MetricsAddress() == "" {
		return nil
	}
	_, port, _ := net.SplitHostPort(s.MetricsAddress())
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return &BadSetting{"metrics", errors.New("want HOST:PORT, :PORT or off")}
	}
	return nil
}
