package network

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// maxLookups bounds what one guest can have the daemon do at once.
	maxLookups    = 64
	lookupTimeout = 2 * time.Second
	// maxDNSMessage is the largest UDP message that resolvers offer to take.
	maxDNSMessage = 4096
)

// SystemResolvers returns the host's own name servers.
func SystemResolvers() []netip.AddrPort {
	text, _ := os.ReadFile("/etc/resolv.conf") // A host may have none.
	var servers []netip.AddrPort
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			if ip, err := netip.ParseAddr(fields[1]); err == nil {
				servers = append(servers, netip.AddrPortFrom(ip, 53))
			}
		}
	}
	return servers
}

// forwarder passes a guest's DNS messages to the host's resolvers, which are
// often on loopback or a private range that the guest cannot reach itself.
type forwarder struct {
	servers []netip.AddrPort
	udp     net.PacketConn
	tcp     net.Listener
	slots   chan struct{}
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

func forwardDNS(gateway *Namespace, servers []netip.AddrPort) (*forwarder, error) {
	f := &forwarder{servers: servers, slots: make(chan struct{}, maxLookups)}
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
	f.life, f.end = context.WithCancel(context.Background())
	f.running.Go(f.serveUDP)
	f.running.Go(f.serveTCP)
	return f, nil
}

func (f *forwarder) close() {
	f.end()
	_, _ = f.udp.Close(), f.tcp.Close()
	f.running.Wait()
}

// lookup runs ask against each server in turn until it succeeds, and then done. Over the limit it runs only done.
func (f *forwarder) lookup(network string, ask func(server net.Conn) error, done func()) {
	select {
	case f.slots <- struct{}{}:
	default:
		done()
		return
	}
	f.running.Go(func() {
		defer func() { done(); <-f.slots }()
		for _, server := range f.servers {
			if f.try(network, server, ask) == nil {
				return
			}
		}
	})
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
	buf := make([]byte, maxDNSMessage)
	for {
		n, guest, err := f.udp.ReadFrom(buf)
		if err != nil {
			return
		}
		query := bytes.Clone(buf[:n])
		f.lookup("udp", func(server net.Conn) error {
			if _, err := server.Write(query); err != nil {
				return err
			}
			answer := make([]byte, maxDNSMessage)
			n, err := server.Read(answer)
			if err == nil {
				_, _ = f.udp.WriteTo(answer[:n], guest) // The guest asks again.
			}
			return err
		}, func() {})
	}
}

func (f *forwarder) serveTCP() {
	for {
		guest, err := f.tcp.Accept()
		if err != nil {
			return
		}
		f.lookup("tcp", func(server net.Conn) error {
			_ = guest.SetDeadline(time.Now().Add(lookupTimeout))
			f.running.Go(func() { _, _ = io.Copy(server, guest); _ = server.Close() })
			_, _ = io.Copy(guest, server)
			return nil
		}, func() { _ = guest.Close() })
	}
}
