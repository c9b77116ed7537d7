package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	eventStream = "text/event-stream"
	// keepAlive is below the idle timeouts of common proxies.
	keepAlive = 15 * time.Second
	// overWebSocket describes the routes that use followEvents.
	overWebSocket = "A stream can also be opened as a WebSocket, whose messages are its server-sent events."
)

func accepts(r *http.Request, mediaType string) bool {
	return strings.Contains(strings.ToLower(r.Header.Get("Accept")), mediaType)
}

// events writes server-sent events. Until the first call, the request can still be refused with a status.
type events struct {
	// open answers the request, and returns the function that sends text.
	open func() func(string)

	mu    sync.Mutex // guards all below
	put   func(string)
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
		e.put, e.quiet = e.open(), time.AfterFunc(keepAlive, func() { e.write(":\n\n") })
	}
	e.quiet.Reset(keepAlive)
	e.put(text)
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

// run runs fn, and reports its error as an event if the stream has begun.
func (e *events) run(ctx context.Context, fn func(*events) error) error {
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

// sendEvents answers with the events that fn sends.
func sendEvents(ctx context.Context, w http.ResponseWriter, fn func(*events) error) error {
	return (&events{open: func() func(string) {
		w.Header().Set("Content-Type", eventStream)
		w.Header().Set("X-Accel-Buffering", "no")
		return func(text string) {
			fmt.Fprint(w, text)
			_ = http.NewResponseController(w).Flush() // A client that has gone also ends the request's context.
		}
	}}).run(ctx, fn)
}

// followEvents is sendEvents for a stream that lasts while the caller's key does, and that may be a WebSocket. A
// browser opens only six HTTP/1.1 connections to a server for all its tabs, and WebSockets do not count among them.
func followEvents(w http.ResponseWriter, r *http.Request, fn func(context.Context, *events) error) error {
	ctx, cancel := whileAuthorized(r)
	defer cancel()
	follow := func(e *events) error { return fn(ctx, e) }
	if !isHandshake(r) {
		return sendEvents(ctx, w, follow)
	}
	var client *websocket.Conn
	defer func() {
		if client != nil {
			_ = client.Close(websocket.StatusNormalClosure, "") // Fails only if the client has gone.
		}
	}()
	return (&events{open: func() func(string) {
		var err error
		if client, err = acceptWebSocket(w, r); err != nil {
			cancel() // Accept has answered.
			return func(string) {}
		}
		open := client.CloseRead(context.WithoutCancel(ctx))
		context.AfterFunc(open, cancel)
		return func(text string) {
			writing, done := context.WithTimeout(open, time.Minute)
			defer done()
			if text != "" {
				_ = client.Write(writing, websocket.MessageText, []byte(text)) // A failure closes the socket, which ends ctx.
			}
		}
	}}).run(ctx, follow)
}

// isHandshake reports whether a request opens a WebSocket. An Upgrade header alone does not, and gets the plain answer.
func isHandshake(r *http.Request) bool {
	return wantsWebSocket(r) && r.Header.Get("Sec-WebSocket-Key") != ""
}
