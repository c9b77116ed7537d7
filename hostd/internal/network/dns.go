package network

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
)

const (
	// maxLookups bounds what one guest can have the daemon do at once.
	maxLookups    = 64
	lookupTimeout = 2 * time.Second
)

// SystemResolvers returns the host's own name servers.
func SystemResolvers() []netip.AddrPort {
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil {
		return nil // A host may have no such file.
	}
	var servers []netip.AddrPort
	for _, server := range config.Servers {
		if ip, err := netip.ParseAddr(server); err == nil {
			servers = append(servers, netip.AddrPortFrom(ip, 53))
		}
	}
	return servers
}

// forwarder passes a guest's DNS messages to the host's resolvers, which are
// often on loopback or a private range that the guest cannot reach itself.
//
// It does not use dns.Server, which starts a goroutine for every packet and
// parses the packet before a handler can apply maxLookups.
type forwarder struct {
	servers []netip.AddrPort
	peers   PeerResolver
	udp     net.PacketConn
	tcp     net.Listener
	slots   chan struct{}
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

func forwardDNS(gateway *Namespace, servers []netip.AddrPort, peers PeerResolver) (*forwarder, error) {
	f := &forwarder{servers: servers, peers: peers}
	err := gateway.inside(func() (err error) {
		if f.udp, err = net.ListenPacket("udp4", GatewayIP+":53"); err != nil {
			return err
		}
		if f.tcp, err = net.Listen("tcp4", GatewayIP+":53"); err != nil {
			return errors.Join(err, f.udp.Close())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	f.start()
	return f, nil
}

// start serves the forwarder's two sockets until close is called.
func (f *forwarder) start() {
	f.slots = make(chan struct{}, maxLookups)
	f.life, f.end = context.WithCancel(context.Background())
	f.running.Go(f.serveUDP)
	f.running.Go(f.serveTCP)
}

func (f *forwarder) close() {
	f.end()
	_, _ = f.udp.Close(), f.tcp.Close()
	f.running.Wait()
}

// spawn runs lookup in a goroutine. It returns false, and runs nothing, if maxLookups lookups are already in progress.
func (f *forwarder) spawn(lookup func()) bool {
	select {
	case f.slots <- struct{}{}:
	default:
		return false
	}
	f.running.Go(func() {
		defer func() { <-f.slots }()
		lookup()
	})
	return true
}

// forward runs ask against each server in turn until it succeeds.
func (f *forwarder) forward(network string, ask func(server net.Conn) error) {
	for _, server := range f.servers {
		if f.try(network, server, ask) == nil {
			return
		}
	}
}

func (f *forwarder) try(network string, server netip.AddrPort, ask func(net.Conn) error) error {
	ctx, cancel := context.WithTimeout(f.life, lookupTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, server.String())
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return ask(conn)
}

func (f *forwarder) serveUDP() {
	buf := make([]byte, dns.DefaultMsgSize)
	for {
		n, guest, err := f.udp.ReadFrom(buf)
		if err != nil {
			return
		}
		query := bytes.Clone(buf[:n])
		f.spawn(func() {
			answer := f.answerItself(query)
			if answer == nil {
				f.forward("udp", func(server net.Conn) (err error) {
					if _, err = server.Write(query); err == nil {
						answer, err = (&dns.Conn{Conn: server, UDPSize: dns.DefaultMsgSize}).ReadMsgHeader(nil)
					}
					return err
				})
			}
			if answer != nil {
				_, _ = f.udp.WriteTo(answer, guest) // If the answer is lost, the guest asks again.
			}
		})
	}
}

// serveTCP relays whole streams, because a connection may carry several queries at once, or an answer of several messages.
func (f *forwarder) serveTCP() {
	for {
		guest, err := f.tcp.Accept()
		if err != nil {
			return
		}
		relay := func(server net.Conn) error { //nolint:unparam // The query has been read, so no other server can be asked.
			_ = guest.SetDeadline(time.Now().Add(lookupTimeout))
			f.running.Go(func() { _, _ = io.Copy(server, guest); _ = server.Close() })
			_, _ = io.Copy(guest, server)
			return nil
		}
		if !f.spawn(func() { f.forward("tcp", relay); _ = guest.Close() }) {
			_ = guest.Close()
		}
	}
}
