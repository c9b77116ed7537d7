package tcpgate

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/activator"
	"github.com/rouse-proxy/rouse/internal/peerapi"
	"github.com/rouse-proxy/rouse/internal/tunnel"
	"github.com/rouse-proxy/rouse/preview"
)

// ServePeers answers a host's call for a guest's peer. The caller has checked that it is from a host.
// ServePeers returns an error only if it has written nothing.
func (g *Gate) ServePeers(w http.ResponseWriter, r *http.Request) error {
	ctx, query := r.Context(), peerapi.ParseQuery(r)
	if query.Port == 0 {
		peer, err := g.findPeer(ctx, query)
		if err != nil {
			return err
		}
		ports := []int{}
		for _, port := range peer.Ports {
			ports = append(ports, port.Port)
		}
		_ = json.NewEncoder(w).Encode(ports) // Fails only if the host has gone.
		return nil
	} else if query.Network == "" {
		return sandbox.NotFound()
	}
	c := activator.Connection{Port: query.Port, From: "the peer " + query.Caller, Workspace: query.Workspace, Terms: sandbox.Terms{Network: query.Network}}
	if _, isID := sandbox.ParseID(query.Name); !isID {
		c.Names = namesOf(query)
	}
	app, err := g.connect(ctx, [3]string{query.Workspace, query.Network, query.Name}, c, func() (preview.Target, error) {
		peer, err := g.findPeer(ctx, query)
		return preview.Target{ID: peer.ID}, err
	})
	if err != nil {
		g.Refused(err)
		return err
	}
	defer app.Close()
	host, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer host.Close()
	// The host sends nothing before this answer, so the server's buffer holds none of the connection's bytes.
	if _, err := io.WriteString(host, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+peerapi.Protocol+"\r\n\r\n"); err == nil {
		tunnel.Join(host, app)
	}
	return nil
}

// findPeer returns the sandbox that a name means in a network: the one called NETWORK-NAME, as Compose's services are, or else NAME.
func (g *Gate) findPeer(ctx context.Context, query peerapi.Query) (sandbox.Record, error) {
	for _, name := range namesOf(query) {
		record, err := g.Edge.Live(ctx, query.Workspace, name)
		if err == nil && query.Network != "" && record.Network == query.Network {
			return record, nil
		} else if err != nil && !sandbox.Is(err, sandbox.CodeNotFound) {
			return sandbox.Record{}, err
		}
	}
	return sandbox.Record{}, sandbox.NotFound()
}

func namesOf(query peerapi.Query) []string {
	return []string{query.Network + "-" + query.Name, query.Name}
}
