package hostd

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// controlURLs returns the edges. Heartbeats that leave the machine go only over mutual TLS.
func (c *Config) controlURLs() (urls []string, _ error) {
	for text := range strings.SplitSeq(c.ControlURL, ",") {
		text = strings.TrimRight(strings.TrimSpace(text), "/")
		control, err := url.Parse(text)
		if err != nil || control.Host == "" || control.Scheme != "http" && control.Scheme != "https" {
			return nil, fmt.Errorf("the control URL must be like http://127.0.0.1:8080, not %q", text)
		}
		switch {
		case c.TLS != "" && control.Scheme != "https":
			return nil, fmt.Errorf("with --tls, the control URL must be https:// and an edge's cluster_listen, not %q", text)
		case c.TLS == "" && !isLocal(control.Hostname()):
			return nil, fmt.Errorf("%s is another machine, which needs --tls; `rouse certs` makes the certificates", text)
		}
		urls = append(urls, text)
	}
	return urls, nil
}

func isLocal(name string) bool {
	ip, err := netip.ParseAddr(name)
	if name = strings.TrimSuffix(strings.ToLower(name), "."); err != nil {
		return name == "localhost" || strings.HasSuffix(name, ".localhost")
	}
	own, _ := net.InterfaceAddrs() // Without the addresses, only loopback counts as local.
	for _, address := range own {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr() == ip {
			return true
		}
	}
	return ip.IsLoopback()
}

// listenTLS also returns the address that edges should dial.
func listenTLS(config Config, identity *hostapi.Identity) (net.Listener, string, error) {
	advertised := cmp.Or(config.Advertise, config.Listen)
	name, port, err := net.SplitHostPort(advertised)
	if ip, _ := netip.ParseAddr(name); err != nil || config.Listen == "" || name == "" || ip.IsUnspecified() || port == "0" {
		return nil, "", fmt.Errorf("with --tls, give --listen an IP and port that edges can reach, or name them with --advertise; %q is not one", advertised)
	}
	listener, err := tls.Listen("tcp", config.Listen, identity.Server())
	if err != nil {
		return nil, "", fmt.Errorf("cannot listen for edges; choose another address with --listen: %w", err)
	}
	return listener, "tls:" + advertised, nil
}

// listen also returns the address that edges should dial.
func listen(address string) (net.Listener, string, error) {
	network, target, err := hostapi.ParseAddress(address)
	if err != nil {
		return nil, "", err
	}
	if info, err := os.Lstat(target); network == "unix" && err == nil && info.Mode()&os.ModeSocket != 0 {
		if conn, err := net.Dial(network, target); err == nil {
			_ = conn.Close()
		} else {
			_ = os.Remove(target) // Left by a daemon that was killed.
		}
	}
	listener, err := net.Listen(network, target)
	if err != nil {
		return nil, "", fmt.Errorf("cannot listen for edges; choose another address with --listen: %w", err)
	}
	if network == "tcp" {
		return listener, listener.Addr().String(), nil
	}
	// The edge need not be root. It authenticates with its token, as it is over TCP.
	if err := os.Chmod(target, 0o666); err != nil {
		return nil, "", errors.Join(err, listener.Close())
	}
	return listener, address, nil
}
