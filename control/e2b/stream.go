package e2b

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/internal/retry"
)

// stream is an answer that is sent a message at a time.
type stream struct {
	w         http.ResponseWriter
	mediaType string
	// frame returns a message's JSON as it is sent.
	frame func([]byte) []byte

	mu    sync.Mutex // guards w and begun while keepAlive runs
	begun bool
}

func (s *stream) send(message any) {
	data, _ := json.Marshal(message) // It has only plain values, and JSON that has been parsed.
	s.write(s.frame(data))
}

func (s *stream) write(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", s.mediaType)
	}
	_, _ = s.w.Write(data) // A client that has gone also ends the request's context.
	_ = http.NewResponseController(s.w).Flush()
}

// keepAlive sends a message at intervals, so that no proxy takes the stream for dead. Nothing is sent after stop has returned.
func (s *stream) keepAlive(ctx context.Context, interval time.Duration, message any) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() {
		for retry.Pause(ctx, interval) {
			s.send(message)
		}
	})
	return func() { cancel(); sender.Wait() }
}
