package transition

import (
	"reflect"

	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/peers"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/peerapi"
)

// openLink puts in a new gateway what the guest expects to find there: the host's ends of its connections, and its peers.
func openLink(i *instance.Instance, gateway machine.Gateway, edges *peerapi.Client, known peers.Known) {
	// The next daemon needs the peers too. The save cannot be waited for, because a hook that looks one up runs within a turn.
	save := func() {
		go func() {
			_, _ = i.InTurn(i.Registry.Life, func(t *instance.Turn) error {
				if link := t.Link.Load(); link != nil && !reflect.DeepEqual(link.Peers.Known(), peers.Known(t.Manifest().Peers)) {
					t.Set(t.Manifest(), instance.Save)
				}
				return nil
			})
		}()
	}
	book := peers.Open(peers.Guest{Edges: edges, Record: i.Record, Relays: &i.Relays, Learned: save, Log: i.Log}, gateway, known)
	i.Link.Store(&instance.Link{Gateway: gateway, Peers: book})
	i.Relays.Restore(gateway)
}

// resumeConnections joins the direct connections to a guest that has just started from the image of m, and ends the others in that image.
func resumeConnections(t *instance.Turn, m manifest.Manifest) {
	if link := t.Link.Load(); link != nil {
		t.Relays.Release()
		if err := t.Relays.ResetOthers(link, m.Connections); err != nil {
			t.Log.Warn("could not end the connections whose clients have left", "error", err)
		}
	}
}
