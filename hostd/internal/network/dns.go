package network

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/rouse-proxy/rouse/hostd/internal/egress"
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
	guard   *egress.Guard
	udp     net.PacketConn
	tcp     net.Listener
	slots   chan struct{}
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

// listen opens the forwarder's sockets in the gateway, and starts it.
func (f *forwarder) listen(gateway *Namespace) error {
	err := gateway.inside(func() (err error) {
		if f.udp, err = net.ListenPacket("udp4", GatewayIP+":53"); err != nil {
			return err
		}
		if f.tcp, err = net.Listen("tcp4", GatewayIP+":53"); err != nil {
			return errors.Join(err, f.udp.Close())
		}
		return nil
	})
	if err == nil {
		f.start()
	}
	return err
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

// exchange sends a message to each server in turn, and returns the first answer, or nil.
func (f *forwarder) exchange(network string, query []byte) []byte {
	for _, server := range f.servers {
		if answer, err := f.try(network, server, query); err == nil {
			return answer
		}
	}
	return nil
}

func (f *forwarder) try(network string, server netip.AddrPort, query []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(f.life, lookupTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, server.String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	framed := &dns.Conn{Conn: conn, UDPSize: dns.DefaultMsgSize}
	if _, err := framed.Write(query); err != nil {
		return nil, err
	}
	return framed.ReadMsgHeader(nil)
}

// answer returns the answer to one of the guest's messages, or nil.
func (f *forwarder) answer(network string, packet []byte) []byte {
	query := new(dns.Msg)
	if query.Unpack(packet) != nil || query.Response || len(query.Question) != 1 {
		return nil
	}
	reply := f.answerForPeer(query)
	switch {
	case reply != nil:
	case len(f.servers) == 0:
		reply = new(dns.Msg).SetRcode(query, dns.RcodeNameError)
	case f.guard.Filters():
		reply = f.guard.Answer(query, func(own *dns.Msg) *dns.Msg {
			packed, _ := own.Pack() // Its name has just been unpacked.
			return unpack(f.exchange(network, packed))
		})
	default:
		answer := f.exchange(network, packet)
		f.guard.Observe(query.Question[0], unpack(answer))
		return answer
	}
	reply.RecursionAvailable = true
	reply.Truncate(sizeLimit(network, query))
	answer, _ := reply.Pack() // The guest asks again, or gives up.
	return answer
}

// unpack returns nil for a packet that is not a message.
func unpack(packet []byte) *dns.Msg {
	if message := new(dns.Msg); message.Unpack(packet) == nil {
		return message
	}
	return nil
}

// sizeLimit returns the size of the largest answer that the sender of a query takes.
func sizeLimit(network string, query *dns.Msg) int {
	if network == "tcp" {
		return dns.MaxMsgSize
	} else if options := query.IsEdns0(); options != nil {
		return min(int(options.UDPSize()), dns.DefaultMsgSize)
	}
	return dns.MinMsgSize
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
			if answer := f.answer("udp", query); answer != nil {
				_, _ = f.udp.WriteTo(answer, guest) // If the answer is lost, the guest asks again.
			}
		})
	}
}

func (f *forwarder) serveTCP() {
	for {
		guest, err := f.tcp.Accept()
		if err != nil {
			return
		}
		if !f.spawn(func() { f.serveStream(&dns.Conn{Conn: guest}) }) {
			_ = guest.Close()
		}
	}
}

// serveStream answers a connection's queries one at a time, so each of them meets the rules of its moment.
func (f *forwarder) serveStream(guest *dns.Conn) {
	defer guest.Close()
	defer context.AfterFunc(f.life, func() { _ = guest.Close() })()
	for {
		_ = guest.SetDeadline(time.Now().Add(lookupTimeout))
		query, err := guest.ReadMsgHeader(nil)
		if err != nil {
			return
		}
		answer := f.answer("tcp", query)
		if answer == nil {
			return
		}
		_ = guest.SetDeadline(time.Now().Add(lookupTimeout))
		if _, err := guest.Write(answer); err != nil {
			return
		}
	}
}
