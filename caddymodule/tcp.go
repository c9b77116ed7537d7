package caddymodule

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddytls"
	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/caddymodule/internal/tcpgate"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/activator"
)

// maxEdgePorts bounds the range of edge ports, each of which has a listener.
const maxEdgePorts = 4096

// tcpListeners are an edge's ports for TCP clients.
type tcpListeners struct {
	gate      *tcpgate.Gate
	shared    []caddy.NetworkAddress
	edgePorts caddy.NetworkAddress // its ports are 0 if there are none
	// certificates is that of the latest config.
	certificates atomic.Pointer[tls.Config]
	open         []net.Listener
}

// parseTCPAddress reads an address with a port, or with a range of up to most ports. A host may be left out, with its colon.
func parseTCPAddress(text string, most uint) (caddy.NetworkAddress, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	address, err := caddy.ParseNetworkAddress(text)
	switch {
	case err == nil && address.Network == "tcp" && address.StartPort != 0 && address.PortRangeSize() <= most:
		return address, nil
	case most == 1:
		return address, fmt.Errorf("must be an address with a port, such as :5432, not %q", text)
	}
	return address, fmt.Errorf("must be a range of up to %d ports, such as :20000-20099, not %q", most, text)
}

func newTCPListeners(s settings) (_ *tcpListeners, err error) {
	t := new(tcpListeners)
	for text := range strings.FieldsSeq(s.tcpListen) {
		address, err := parseTCPAddress(text, 1)
		if t.shared = append(t.shared, address); err != nil {
			return nil, fmt.Errorf("tcp_listen %w", err)
		}
	}
	if s.edgePorts != "" {
		if t.edgePorts, err = parseTCPAddress(s.edgePorts, maxEdgePorts); err != nil {
			return nil, fmt.Errorf("edge_ports %w", err)
		}
	}
	// Caddy lets listeners share a port, and each would then get some of its clients.
	for _, address := range t.shared {
		if t.edgePorts.StartPort <= address.StartPort && address.StartPort <= t.edgePorts.EndPort {
			return nil, fmt.Errorf("tcp_listen has the port %d, which is one of the edge_ports", address.StartPort)
		}
	}
	return t, nil
}

// sharedCertificates returns the configuration with which a config's shared ports get the certificates of its sites.
func sharedCertificates(ctx caddy.Context) (*tls.Config, error) {
	policies := caddytls.ConnectionPolicies{new(caddytls.ConnectionPolicy)}
	if err := policies.Provision(ctx); err != nil {
		return nil, fmt.Errorf("tcp_listen: %w", err)
	}
	return policies.TLSConfig(ctx), nil
}

// serve listens through Caddy, which lets the edge of the next config share the ports.
func (t *tcpListeners) serve() error {
	listen := func(address caddy.NetworkAddress, offset uint, serve func(net.Listener)) error {
		listener, err := address.Listen(context.Background(), offset, net.ListenConfig{})
		if err == nil {
			t.open = append(t.open, listener.(net.Listener))
			go serve(listener.(net.Listener)) // Ends with close.
		}
		return err
	}
	certificates := func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return t.certificates.Load().GetConfigForClient(hello)
	}
	for _, address := range t.shared {
		if err := listen(address, 0, func(l net.Listener) { t.gate.ServeShared(l, certificates) }); err != nil {
			return fmt.Errorf("tcp_listen: %w", err)
		}
	}
	for port := t.edgePorts.StartPort; port != 0 && port <= t.edgePorts.EndPort; port++ {
		if err := listen(t.edgePorts, port-t.edgePorts.StartPort, func(l net.Listener) { t.gate.ServeEdgePort(l, int(port)) }); err != nil {
			return fmt.Errorf("edge_ports: %w", err)
		}
	}
	return nil
}

// close stops listening. The connections that are open go on.
func (t *tcpListeners) close() {
	for _, listener := range t.open {
		_ = listener.Close()
	}
}

// tcpEdge is an edge as package tcpgate sees it. Each call keeps the edge open.
type tcpEdge struct{ edge *edge }

func joined[T any](e *edge, call func() (T, error)) (none T, _ error) {
	if !e.join() {
		return none, shuttingDown()
	}
	defer e.leave()
	return call()
}

func (t tcpEdge) FindDomain(ctx context.Context, address string) (sandbox.Record, error) {
	return joined(t.edge, func() (sandbox.Record, error) { return t.edge.service.FindDomain(ctx, address) })
}

func (t tcpEdge) Live(ctx context.Context, workspace, ref string) (sandbox.Record, error) {
	return joined(t.edge, func() (sandbox.Record, error) { return t.edge.service.Live(ctx, workspace, ref) })
}

func (t tcpEdge) Connect(ctx context.Context, c activator.Connection) (net.Conn, error) {
	return joined(t.edge, func() (net.Conn, error) { return t.edge.gate.Connect(ctx, c) })
}

// peers returns the handler for the calls that hosts make for their guests' peers.
func (t *tcpListeners) peers(tokens hostapi.Tokens) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := hostapi.Authenticate(r, tokens.Host)
		if err == nil {
			err = t.gate.ServePeers(w, r)
		}
		if err != nil {
			sandbox.ProblemFor(err, "").Write(w)
		}
	})
}

// PortURL tells the API where a port is reached.
func (e *edge) PortURL(r *http.Request, id uuid.UUID, port sandbox.Port) string {
	switch name := e.domain.HostName(id, port); {
	case port.Protocol != sandbox.TCP:
		return e.domain.URLOf(r, id, port)
	case port.EdgePort > 0:
		return fmt.Sprintf("tcp://%s:%d", name, port.EdgePort)
	case port.Visibility == sandbox.Public && len(e.tcp.shared) > 0:
		return fmt.Sprintf("tls://%s:%d", name, e.tcp.shared[0].StartPort)
	}
	return ""
}
