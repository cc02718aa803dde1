package console

import (
	"bytes"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"gridfield/client"
)

const (
	// maxLogBurst is the most that goes to the browser each logPeriod. What is older than that is skipped.
	maxLogBurst = 128 << 10
	logPeriod   = 200 * time.Millisecond
)

type logPiece struct {
	Stderr bool   `json:"stderr"`
	Text   string `json:"text"`
}

// logEvent is one line of the answer to a follower.
type logEvent struct {
	// Skipped says that some output came before these pieces, and was not sent.
	Skipped bool       `json:"skipped,omitempty"`
	Pieces  []logPiece `json:"pieces,omitempty"`
	// Over is set in the last event, with Error if the logs could not all be read. That may pass if Retry is set.
	Over  bool   `json:"over,omitempty"`
	Error string `json:"error,omitempty"`
	Retry bool   `json:"retry,omitempty"`
}

// logTail keeps the newest output that has not been sent.
type logTail struct {
	mu      sync.Mutex
	chunks  []logChunk
	size    int
	skipped bool
}

type logChunk struct {
	stderr bool
	data   []byte
}

type tailWriter struct {
	*logTail
	stderr bool
}

func (w tailWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.chunks) == 0 || w.chunks[len(w.chunks)-1].stderr != w.stderr {
		w.chunks = append(w.chunks, logChunk{stderr: w.stderr})
	}
	last := &w.chunks[len(w.chunks)-1]
	last.data, w.size = append(last.data, p...), w.size+len(p)
	for w.size > maxLogBurst {
		first := &w.chunks[0]
		cut := min(len(first.data), w.size-maxLogBurst)
		if first.data, w.size, w.skipped = first.data[cut:], w.size-cut, true; len(first.data) == 0 {
			w.chunks = w.chunks[1:]
		}
	}
	return len(p), nil
}

func (t *logTail) noteSkip() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.skipped = true
}

// take empties the tail. Unless the log is over, it leaves what the next write may complete.
func (t *logTail) take(over bool) logEvent {
	t.mu.Lock()
	defer t.mu.Unlock()
	event, chunks := logEvent{Skipped: t.skipped, Over: over}, t.chunks
	t.chunks, t.size = nil, 0
	for i, chunk := range chunks {
		if _, rest, _ := bytes.Cut(chunk.data, []byte("\n")); i == 0 && event.Skipped && len(rest) > 0 {
			chunk.data = rest
		}
		if whole := settled(chunk.data); i == len(chunks)-1 && !over && whole < len(chunk.data) {
			t.chunks, t.size = []logChunk{{chunk.stderr, chunk.data[whole:]}}, len(chunk.data)-whole
			chunk.data = chunk.data[:whole]
		}
		if len(chunk.data) > 0 {
			event.Pieces = append(event.Pieces, logPiece{chunk.stderr, visible(string(chunk.data))})
		}
	}
	// An event with no pieces is not sent, so the next must tell of the skip.
	t.skipped = t.skipped && event.Pieces == nil
	return event
}

// followLogs is gf logs -f, as lines of JSON.
func (s *Server) followLogs(w http.ResponseWriter, r *http.Request) {
	tail, ended := &logTail{}, make(chan error, 1)
	go func() {
		id, err := jobID(r)
		if err == nil {
			_, err = s.cluster.Logs(r.Context(), id, client.LogOptions{
				Stdout: tailWriter{tail, false}, Stderr: tailWriter{tail, true}, Follow: true, Tail: maxLogBurst, Skipped: tail.noteSkip,
			})
		}
		ended <- err
	}()
	w.Header().Set("Content-Type", "application/x-ndjson")
	for event := (logEvent{}); !event.Over; {
		select {
		case <-time.After(logPeriod):
			event = tail.take(false)
		case err := <-ended:
			if event = tail.take(true); err != nil {
				t := troubleOf(err)
				event.Error, event.Retry = t.Message, t.Status == http.StatusServiceUnavailable
			}
		}
		if event.Pieces != nil || event.Over {
			_ = json.NewEncoder(w).Encode(event)
			_ = http.NewResponseController(w).Flush()
		}
	}
}
