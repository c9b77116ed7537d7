package agent

import (
	"net"
	"net/http"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// relay answers a CONNECT request with the first link of a relay for local, and returns when the relay ends.
func (a *agent) relay(w http.ResponseWriter, r *http.Request, local net.Conn) {
	id, end := r.URL.Query().Get("relay"), relay.New(local, func() {})
	a.mu.Lock()
	a.relays[id] = end
	a.mu.Unlock()
	if link, err := tunnel.Accept(w); err == nil {
		end.Attach(link)
	} else {
		end.Close()
	}
	<-end.Done()
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.relays, id)
}

// stream is like relay, but the other end of the connection is the agent's own function serve and not an app.
func (a *agent) stream(w http.ResponseWriter, r *http.Request, serve func(net.Conn)) {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		serve(far)
	}()
	a.relay(w, r, near)
}

func (a *agent) joinRelay(w http.ResponseWriter, r *http.Request) error {
	a.mu.Lock()
	end := a.relays[r.PathValue("id")]
	a.mu.Unlock()
	if end == nil {
		return sandbox.Errorf(sandbox.CodeNoRoute, "the relay has ended")
	}
	if link, err := tunnel.Accept(w); err == nil {
		end.Attach(link)
	}
	return nil
}
