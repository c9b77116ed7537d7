package transition

import (
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

// ApplyEgress gives a sandbox that has a machine the egress rules of its record.
func ApplyEgress(t *instance.Turn) error {
	if link := t.Link.Load(); link != nil {
		return link.SetEgress(t.Record().Egress)
	}
	return nil
}

// noteRefusal records what the egress rules have refused. It cannot wait for the turn, because a hook that
// looks a name up runs within one. The gateway bounds the rate of its calls, and so these goroutines.
func noteRefusal(i *instance.Instance, detail string) {
	go func() {
		_, _ = i.InTurn(i.Registry.Life, func(t *instance.Turn) error { // A sandbox that is gone needs no event.
			t.Because(sandbox.ByTraffic, "")
			t.Note(sandbox.EventEgressRefused, detail)
			return nil
		})
	}()
}
