package caddymodule

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// clusterListener takes heartbeats over mutual TLS. Without an identity it does nothing.
type clusterListener struct {
	identity *hostapi.Identity
	address  caddy.NetworkAddress
	server   http.Server
}

func parseClusterAddress(text string) (caddy.NetworkAddress, error) {
	address, err := caddy.ParseNetworkAddress(text)
	if err != nil || address.Network != "tcp" || address.StartPort == 0 || address.PortRangeSize() != 1 {
		return address, fmt.Errorf("must be an address with a port, such as :7070, not %q", text)
	}
	return address, nil
}

func newClusterListener(s settings, log *slog.Logger) (_ *clusterListener, err error) {
	c := new(clusterListener)
	if s.clusterTLS == "" {
		return c, nil
	}
	c.server.ReadHeaderTimeout, c.server.IdleTimeout, c.server.ErrorLog = 10*time.Second, time.Minute, slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	if c.address, err = parseClusterAddress(s.clusterListen); err != nil {
		return nil, fmt.Errorf("cluster_listen %w", err)
	}
	c.identity, err = hostapi.LoadIdentity(s.clusterTLS, hostapi.EdgeRole)
	return c, err
}

// serve listens through Caddy, which lets the edge of the next config share the port.
func (c *clusterListener) serve(handler http.Handler) error {
	if c.identity == nil {
		return nil
	}
	listener, err := c.address.Listen(context.Background(), 0, net.ListenConfig{})
	if err != nil {
		return fmt.Errorf("cluster_listen: %w", err)
	}
	c.server.Handler = handler
	go func() { _ = c.server.Serve(tls.NewListener(listener.(net.Listener), c.identity.Server())) }() // Ends with close.
	return nil
}

// close cuts heartbeats short, which hosts then send again.
func (c *clusterListener) close() { _ = c.server.Close() }
