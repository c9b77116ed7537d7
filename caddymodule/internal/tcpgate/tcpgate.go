// Package tcpgate is the way in for TCP: clients on the internet, by TLS server name or by edge port, and the guests of a
// private network. It only finds out which port a connection is for. The activator decides whether it may go there.
package tcpgate

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/activator"
	"github.com/rouse-proxy/rouse/internal/tunnel"
	"github.com/rouse-proxy/rouse/preview"
)

// Edge is what a Gate needs of its edge.
type Edge interface {
	// FindDomain returns the record of the sandbox that has an address, and Live that of one with a name.
	FindDomain(ctx context.Context, address string) (sandbox.Record, error)
	Live(ctx context.Context, workspace, ref string) (sandbox.Record, error)
	Connect(ctx context.Context, c activator.Connection) (net.Conn, error)
}

// Gate serves the TCP connections of one edge. Once a connection is made it needs nothing of the edge, and so outlasts a reload.
type Gate struct {
	Edge   Edge
	Domain preview.Domain
	// Refused is told of each connection that was not made.
	Refused func(error)
	Log     *slog.Logger

	// targets has where each address and each peer's name led last time, so that a warm connection needs no Redis.
	targets sync.Map
}

// connect connects to the target that find gives, which is remembered under key. The activator checks that it still holds.
func (g *Gate) connect(ctx context.Context, key any, c activator.Connection, find func() (preview.Target, error)) (net.Conn, error) {
	try := func(target preview.Target) (net.Conn, error) {
		to := c
		to.ID, to.Port = target.ID, max(c.Port, target.Port)
		return g.Edge.Connect(ctx, to)
	}
	if known, ok := g.targets.Load(key); ok {
		if conn, err := try(known.(preview.Target)); !sandbox.Is(err, sandbox.CodeNotFound) {
			return conn, err
		}
		g.targets.Delete(key)
	}
	target, err := find()
	if err != nil {
		return nil, err
	}
	g.targets.Store(key, target)
	return try(target)
}

func connectionFrom(client net.Conn) activator.Connection {
	address, _ := netip.ParseAddrPort(client.RemoteAddr().String()) // It is a TCP connection.
	from := address.Addr().Unmap()
	return activator.Connection{From: from.String(), Terms: sandbox.Terms{Client: from}}
}

// connectTo connects a client on the internet to the port that has an address.
func (g *Gate) connectTo(c activator.Connection, address string) (net.Conn, error) {
	ctx := context.Background()
	c.Terms.Address = address
	return g.connect(ctx, address, c, func() (preview.Target, error) {
		record, err := g.Edge.FindDomain(ctx, address)
		return preview.Target{ID: record.ID, Port: record.PortAt(address)}, err
	})
}

// ServeEdgePort serves one of the edge ports until its listener is closed. It reads nothing, so the server may speak first.
func (g *Gate) ServeEdgePort(listener net.Listener, port int) {
	accept(listener, func(client net.Conn) {
		c := connectionFrom(client)
		_, c.Terms.HandsOver = client.(*net.TCPConn)
		app, err := g.connectTo(c, sandbox.EdgePortAddress(port))
		if err != nil {
			g.refuse(client, err)
			return
		}
		defer app.Close()
		tunnel.HandOver(client, app)
	})
}

func (g *Gate) refuse(client net.Conn, err error) {
	g.Refused(err)
	g.Log.Debug("refused a TCP connection", "client", client.RemoteAddr(), "at", client.LocalAddr(), "error", err)
}

func accept(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // The edge has run out of descriptors.
			continue
		}
		go func() {
			defer conn.Close()
			serve(conn)
		}()
	}
}
