package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	eventStream = "text/event-stream"
	// keepAlive is below the idle timeouts of common proxies.
	keepAlive = 15 * time.Second
)

func accepts(r *http.Request, mediaType string) bool {
	return strings.Contains(strings.ToLower(r.Header.Get("Accept")), mediaType)
}

// events writes server-sent events. Until the first call, the request can still be refused with a status.
type events struct {
	w     http.ResponseWriter
	mu    sync.Mutex // guards w and quiet
	quiet *time.Timer
	ended bool
}

func (e *events) write(text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended {
		return
	}
	if e.quiet == nil {
		e.w.Header().Set("Content-Type", eventStream)
		e.w.Header().Set("X-Accel-Buffering", "no")
		e.quiet = time.AfterFunc(keepAlive, func() { e.write(":\n\n") })
	}
	e.quiet.Reset(keepAlive)
	fmt.Fprint(e.w, text)
	_ = http.NewResponseController(e.w).Flush() // A client that has gone also ends the request's context.
}

// begin sends the headers, unless they have been sent.
func (e *events) begin() { e.write("") }

func (e *events) send(name string, value any) { e.sendWithID("", name, value) }

func (e *events) sendWithID(id, name string, value any) {
	data, _ := json.Marshal(value) // All of them are plain structs.
	if id != "" {
		id = "id: " + id + "\n"
	}
	e.write(fmt.Sprintf("%sevent: %s\ndata: %s\n\n", id, name, data))
}

type errorEvent struct {
	Error string `json:"error"`
	sandbox.Problem
}

// sendEvents runs fn, and reports its error as an event if the stream has begun.
func sendEvents(ctx context.Context, w http.ResponseWriter, fn func(*events) error) error {
	e := &events{w: w}
	err := fn(e)
	if cause := context.Cause(ctx); session.Lapsed(cause) {
		err = cause
	}
	if err != nil && e.quiet != nil {
		problem := problemFor(ctx, err)
		e.send("error", errorEvent{problem.Detail, problem})
		err = nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended = true; e.quiet != nil {
		e.quiet.Stop()
	}
	return err
}
