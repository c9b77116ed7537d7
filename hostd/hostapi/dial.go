package hostapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// ParseAddress splits a host's address, which is unix:PATH, a loopback IP and port, or tls:HOST:PORT.
func ParseAddress(address string) (network, target string, err error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok && filepath.IsAbs(path) {
		return "unix", path, nil
	}
	if target, ok := strings.CutPrefix(address, "tls:"); ok {
		_, _, err := net.SplitHostPort(target)
		return "tls", target, err
	}
	host, _, _ := net.SplitHostPort(address)
	if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() {
		return "", "", fmt.Errorf("address %q must be unix:/PATH or a loopback IP and port; any other needs --tls, with certificates from `rouse certs`", address)
	}
	return "tcp", address, nil
}

// dialer opens the connections to one host, and remembers those that leave this machine.
type dialer struct {
	address  string
	identity *Identity
	remote   sync.Map // *remoteConn to nothing
}

func (d *dialer) dial(ctx context.Context) (net.Conn, error) {
	network, target, err := ParseAddress(d.address)
	if err != nil {
		return nil, unavailable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if network != "tls" {
		conn, err := new(net.Dialer).DialContext(ctx, network, target)
		return conn, unavailable(err)
	}
	if d.identity == nil {
		return nil, unavailable(errors.New("it uses mutual TLS, and this edge has no cluster_tls"))
	}
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return nil, unavailable(err)
	}
	tracked := &remoteConn{raw.(*net.TCPConn), d}
	d.remote.Store(tracked, nil)
	conn := tls.Client(tracked, d.identity.Client())
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = tracked.Close()
		return nil, unavailable(err)
	}
	return conn, nil
}

// Sever closes every connection to a host on another machine. Behind a network partition the
// connections would hang for many minutes.
func (d *dialer) Sever() {
	for conn := range d.remote.Range {
		_ = conn.(*remoteConn).Close()
	}
}

type remoteConn struct {
	*net.TCPConn
	dialer *dialer
}

func (c *remoteConn) Close() error {
	c.dialer.remote.Delete(c)
	return c.TCPConn.Close()
}
