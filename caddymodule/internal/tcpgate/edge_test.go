package tcpgate

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/activator"
	"github.com/rouse-proxy/rouse/preview"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func dial(t *testing.T, listener net.Listener) net.Conn {
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

// fakeEdge checks a connection as the activator does, and passes each that it lets in to the listener apps.
type fakeEdge struct {
	apps net.Listener

	mu      sync.Mutex // guards all below
	records []sandbox.Record
	lookups int
	last    activator.Connection
}

func newGate(t *testing.T, records ...sandbox.Record) (*Gate, *fakeEdge) {
	domain, err := preview.ParseDomain("preview.test")
	must(t, err)
	edge := &fakeEdge{apps: listen(t), records: records}
	return &Gate{Edge: edge, Domain: domain.WithSubdomains([]string{"pr-*"}), Refused: func(error) {}, Log: slog.New(slog.DiscardHandler)}, edge
}

// database returns a sandbox with the public tcp port 5432, and an address of each kind for it.
func database(name, network string) sandbox.Record {
	record := sandbox.Record{ID: uuid.New(), Workspace: "w"}
	record.Name, record.Network, record.Domains = name, network, map[string]int{"db.example.test": 5432}
	record.Ports = []sandbox.Port{{Port: 5432, PortSettings: sandbox.PortSettings{Protocol: sandbox.TCP, Visibility: sandbox.Public, Subdomain: "pr-1", EdgePort: 20000}}}
	return record
}

func (e *fakeEdge) find(lookups int, matches func(sandbox.Record) bool) (sandbox.Record, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lookups += lookups
	if at := slices.IndexFunc(e.records, matches); at >= 0 {
		return e.records[at], nil
	}
	return sandbox.Record{}, sandbox.NotFound()
}

func (e *fakeEdge) FindDomain(_ context.Context, address string) (sandbox.Record, error) {
	return e.find(1, func(r sandbox.Record) bool { return r.PortAt(address) != 0 })
}

func (e *fakeEdge) Live(_ context.Context, workspace, name string) (sandbox.Record, error) {
	return e.find(1, func(r sandbox.Record) bool { return r.Workspace == workspace && r.Name == name })
}

func (e *fakeEdge) Connect(_ context.Context, c activator.Connection) (net.Conn, error) {
	if _, err := e.find(0, func(r sandbox.Record) bool { e.last = c; return r.ID == c.ID && c.Terms.Allow(&r, c.Port) }); err != nil {
		return nil, err
	}
	return net.Dial("tcp", e.apps.Addr().String())
}

// accept returns the app's end of the next connection, which must be for the database's port.
func (e *fakeEdge) accept(t *testing.T, database sandbox.Record) *net.TCPConn {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	must(t, e.apps.(*net.TCPListener).SetDeadline(deadline))
	app, err := e.apps.Accept()
	must(t, err)
	t.Cleanup(func() { _ = app.Close() })
	must(t, app.SetDeadline(deadline))
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.last.ID != database.ID || e.last.Port != 5432 {
		t.Errorf("connected to %+v, not to %s", e.last, database.Name)
	}
	return app.(*net.TCPConn)
}
