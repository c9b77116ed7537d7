// Package peers lets a guest reach the other sandboxes of its private network. When the guest looks up a peer's name, the host listens
// in the guest's gateway on an address for that name, at each port that the peer declares. It passes each connection to an edge,
// which checks it and wakes the peer as for any other client.
package peers

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/relays"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
	"github.com/rouse-proxy/rouse/internal/peerapi"
)

const (
	// maxListeners and maxNames bound what one guest's lookups cost the daemon.
	maxListeners, maxNames = 1024, 256
	// dialTimeout is above any hold that an edge is likely to have.
	dialTimeout = time.Minute
)

// Known maps each name that a guest has looked up to the ports that were opened for it. A guest remembers
// addresses across a sleep, so this is stored in its manifest.
type Known map[string][]int

// Guest is the sandbox that a Book serves.
type Guest struct {
	Edges  *peerapi.Client
	Record func() sandbox.Record
	Relays *relays.Set
	// Learned is called when Known has changed. It must not block.
	Learned func()
	Log     *slog.Logger
}

// Book is the peers of one machine.
type Book struct {
	guest   Guest
	gateway machine.Gateway
	life    context.Context
	end     context.CancelFunc

	mu        sync.Mutex // guards all below
	known     Known
	listeners map[netip.AddrPort]*net.TCPListener
}

// Open listens for the peers that the guest already knows. The caller must call Close.
func Open(guest Guest, gateway machine.Gateway, known Known) *Book {
	b := &Book{guest: guest, gateway: gateway, listeners: map[netip.AddrPort]*net.TCPListener{}}
	b.life, b.end = context.WithCancel(context.Background())
	for name, ports := range known {
		if _, err := b.learn(name, ports); err != nil {
			guest.Log.Warn("could not listen for a peer", "peer", name, "error", err)
		}
	}
	return b
}

// Close stops listening. The connections that are open belong to the sandbox's relays, and stay.
func (b *Book) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end()
	for _, listener := range b.listeners {
		_ = listener.Close()
	}
}

// Known returns the names that the guest has looked up. The caller must not change the result.
func (b *Book) Known() Known {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.known
}

func (b *Book) query(name string, port int) peerapi.Query {
	record := b.guest.Record()
	return peerapi.Query{Workspace: record.Workspace, Network: record.Network, Caller: cmp.Or(record.Name, record.ID.String()), Name: name, Port: port}
}

// Resolve is a network.PeerResolver. It wakes nothing.
func (b *Book) Resolve(ctx context.Context, name string) (netip.Addr, error) {
	query := b.query(name, 0)
	if query.Network == "" || b.guest.Edges == nil || sandbox.CheckName("name", name) != nil {
		return netip.Addr{}, sandbox.NotFound()
	}
	ports, err := b.guest.Edges.Ports(ctx, query)
	if _, known := b.Known()[name]; err != nil && (!known || sandbox.Is(err, sandbox.CodeNotFound)) {
		return netip.Addr{}, err
	}
	changed, err := b.learn(name, ports)
	if changed {
		b.guest.Learned()
	}
	return network.PeerAddress(name), err
}

// learn listens on the ports of a name that it does not listen on yet.
func (b *Book) learn(name string, ports []int) (changed bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	address := network.PeerAddress(name)
	open, known := b.known[name]
	for other := range b.known {
		if !known && network.PeerAddress(other) == address {
			return false, errors.New("another name has the same address")
		}
	}
	for _, port := range ports {
		at := netip.AddrPortFrom(address, uint16(port))
		if b.listeners[at] != nil {
			continue
		} else if len(b.listeners) == maxListeners || !known && len(b.known) == maxNames || b.life.Err() != nil {
			err = errors.New("the guest has looked up too many peers")
			break
		}
		var listener *net.TCPListener
		if listener, err = b.gateway.ListenAsPeer(at); err != nil {
			break
		}
		b.listeners[at], open, changed = listener, append(slices.Clip(open), port), true
		go b.accept(listener, name, port)
	}
	if changed {
		b.known = maps.Collect(maps.All(b.known))
		b.known[name] = open
	}
	return changed, err
}

func (b *Book) accept(listener *net.TCPListener, name string, port int) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // The daemon has run out of descriptors.
			continue
		}
		query := b.query(name, port)
		// A guest's own connections are not activity, so what a peer sends waits until the guest next wakes.
		r := &relays.Relay{Outbound: true, Port: port, Terms: sandbox.Terms{Passive: true, Network: query.Network}}
		r.Keep(conn, b.guest.Relays.Len())
		if b.guest.Relays.Len() < relays.MaxOpen && b.guest.Relays.AddIf(r, func() bool { return b.life.Err() == nil }) {
			go b.guest.serve(r, query)
		} else {
			r.Close()
		}
	}
}

// serve connects a relay to its peer, and returns when the relay ends. That may be long after the machine has.
func (g Guest) serve(r *relays.Relay, query peerapi.Query) {
	defer g.Relays.Remove(r)
	defer r.Close()
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	peer, err := g.Edges.Dial(ctx, query)
	if cancel(); err != nil {
		g.Log.Debug("could not connect to a peer", "peer", query.Name, "port", query.Port, "error", err)
		return
	}
	for r.Join(peer); ; {
		select {
		case <-r.End.Done():
			return
		case <-r.Changed:
		}
		if linked, pending, ended := r.End.State(); ended && !linked && !pending {
			return // The guest is told at its next wake.
		}
	}
}
