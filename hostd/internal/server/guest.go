package server

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/connections"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

const maxPortWait = time.Minute

func accepter(w http.ResponseWriter) func() (net.Conn, error) {
	return func() (net.Conn, error) { return tunnel.Accept(w) }
}

type guestHandler func(http.ResponseWriter, *http.Request, connections.Guest) error

func onGuest(h *connections.Server, serve guestHandler) handler {
	return func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error {
		epoch, _ := strconv.ParseInt(r.PathValue("epoch"), 10, 64)
		guest, err := h.Guest(id, epoch)
		if err != nil {
			return err
		}
		return serve(w, r, guest)
	}
}

func connect(w http.ResponseWriter, r *http.Request, guest connections.Guest) error {
	query := r.URL.Query()
	port, _ := strconv.Atoi(r.PathValue("port"))
	milliseconds, _ := strconv.Atoi(query.Get("wait"))
	wait := min(time.Duration(milliseconds)*time.Millisecond, maxPortWait)
	if query.Has("relay") {
		var terms sandbox.Terms
		if err := json.Unmarshal([]byte(query.Get("relay")), &terms); err != nil {
			return err
		}
		accept := accepter(w)
		if terms.TCP {
			accept = func() (net.Conn, error) { return tunnel.AcceptStream(w, terms.HandsOver) }
		}
		return guest.Relay(r.Context(), port, wait, terms, accept)
	}
	conn, err := guest.Dial(r.Context(), port, wait)
	if err == nil {
		_ = tunnel.Forward(w, conn) // The connection is hijacked, so there is nobody to tell.
	}
	return err
}

func connectEarly(h *connections.Server) handler {
	return func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error {
		epoch, _ := strconv.ParseInt(r.PathValue("epoch"), 10, 64)
		port, _ := strconv.Atoi(r.PathValue("port"))
		conn, err := h.DialEarly(r.Context(), id, epoch, port)
		if err == nil {
			_ = tunnel.Forward(w, conn) // The connection is hijacked, so there is nobody to tell.
		}
		return err
	}
}

func claim(h *connections.Server) handler {
	return func(w http.ResponseWriter, r *http.Request, id uuid.UUID) error {
		query := r.URL.Query()
		epoch, _ := strconv.ParseInt(query.Get("epoch"), 10, 64)
		demand := sandbox.Demand{Request: query.Get("request"), Epoch: epoch, Passive: query.Get("passive") == "true"}
		_ = json.Unmarshal([]byte(query.Get("cause")), &demand.Cause) // An edge of the first release sends only the description.
		return h.Claim(r.Context(), id, demand, accepter(w))
	}
}

func stream(w http.ResponseWriter, r *http.Request, guest connections.Guest) error {
	query := r.URL.Query()
	target, err := url.Parse(query.Get("target"))
	if err != nil {
		return err
	}
	return guest.Stream(r.Context(), target.Path, target.Query(), query.Get("until_sleep") == "true", accepter(w))
}

// pass gives a user's call to the agent. Only exec, file and process calls pass; the agent's other routes are for the host itself.
func pass(w http.ResponseWriter, r *http.Request, guest connections.Guest) error {
	group, rest := r.PathValue("group"), r.PathValue("rest")
	if group != "exec" && group != "fs" && group != "processes" {
		return sandbox.Errorf(sandbox.CodeNoRoute, "the agent takes no such call")
	}
	var body io.Reader
	if r.ContentLength != 0 {
		body = r.Body
	}
	target := url.URL{Path: "/" + group, RawQuery: r.URL.RawQuery}
	out := &answerWriter{w: w, streams: group == "exec" && rest == "stream"}
	err := guest.Call(r.Context(), r.Method, target.JoinPath(rest).String(), body, out.streams, out)
	switch {
	case err == nil || !out.begun:
		return err
	case !out.streams:
		panic(http.ErrAbortHandler) // A cut answer must not look whole.
	}
	fmt.Fprintln(w) // Ends a line that the guest left unfinished.
	_ = json.NewEncoder(w).Encode(sandbox.Output{Problem: new(sandbox.ProblemFor(err, ""))})
	return nil
}

type answerWriter struct {
	w              http.ResponseWriter
	streams, begun bool
}

func (a *answerWriter) Write(data []byte) (int, error) {
	a.begun = true
	n, err := a.w.Write(data)
	if err == nil && a.streams {
		err = http.NewResponseController(a.w).Flush()
	}
	return n, err
}
