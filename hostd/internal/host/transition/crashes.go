package transition

import (
	"context"
	"fmt"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

// crashLoop is how many crashes in a row are trouble.
const crashLoop = 3

// noteCrashes keeps the record's account of crashing services up to date. It asks the agent only if that may have changed.
func noteCrashes(ctx context.Context, i *instance.Instance, r *instance.Run) {
	if !r.ServiceEnded.Swap(false) && i.Record().Crashing == "" {
		return
	}
	inside, err := r.Agent.Inspect(ctx)
	if err != nil {
		r.ServiceEnded.Store(true) // The next probe asks again.
		return
	}
	m := i.Manifest()
	crashing := i.Registry.Redactor(&m)(describeCrashes(m.Record.Services, inside))
	if crashing == m.Record.Crashing {
		return
	}
	// A probe must not wait for a transition, which may be waiting for the probe to give up on the guest.
	t := i.TryTurn()
	if t == nil {
		r.ServiceEnded.Store(true)
		return
	}
	defer t.End()
	if m := t.Manifest(); t.Run() == r {
		m.Record.Crashing = crashing
		t.Set(m, instance.NoSave)
	}
}

// describeCrashes names the first service that keeps crashing, and counts the others.
func describeCrashes(services []sandbox.Service, inside sandbox.Inside) (text string) {
	others := -1
	for _, service := range services {
		if status := inside.Services[service.Name]; status.Crashes >= crashLoop {
			if others++; others == 0 {
				outcome, _, _ := strings.Cut(status.LastExit, "\n")
				text = fmt.Sprintf("the service %s keeps crashing: %.200s", service.Name, outcome)
			}
		}
	}
	if others > 0 {
		text += fmt.Sprintf(" (and %d more)", others)
	}
	return text
}
