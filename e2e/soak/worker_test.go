package soak

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// worker is the one client of a sandbox.
type worker struct {
	*rig.Sandbox
	run    *run
	random *rand.Rand
	ledger rig.Ledger
	// mayHaveBooted is set from a stop or a fault until the next acknowledged write.
	mayHaveBooted, wasStopped bool

	mu    sync.Mutex // guards count
	count counts
}

func (w *worker) note(change func(*counts)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.count)
}

func (w *worker) counts() (now counts) {
	w.note(func(c *counts) { now = *c })
	return now
}

// round puts the sandbox to sleep, and wakes it with a write.
func (w *worker) round() {
	action, state := "pause", "paused"
	switch dice := w.random.Float64(); {
	case dice < *stopped:
		action, state, w.wasStopped = "stop", "stopped", true
	case dice < *stopped+*hibernated:
		action, state = "hibernate", "hibernated"
	}
	_, slept, _ := w.send(func() rig.Reply { return w.API("POST", "/"+action, "") })
	if action == "hibernate" && w.random.IntN(100) == 0 {
		time.Sleep(2 * compactAfter)
	}
	reply, written, inFault := w.send(func() rig.Reply { return w.Post(w.ledger.Next(), "") })
	if !written {
		return
	}
	_, from, _ := strings.Cut(reply.Header.Get("Server-Timing"), "desc=")
	keptMemory, err := w.ledger.Check(reply.Body)
	switch {
	case err != nil:
		w.run.t.Errorf("sandbox %s: %v", w.ID, err)
	case from != state && !inFault:
		w.run.t.Errorf("sandbox %s was %s, and woke from %q", w.ID, state, from)
	case !keptMemory && !w.wasStopped && !w.mayHaveBooted:
		w.run.t.Errorf("sandbox %s has lost its memory while %s", w.ID, state)
	}
	w.note(func(c *counts) {
		c.add(counts{Paused: one(from == "paused"), Hibernated: one(from == "hibernated"), Stopped: one(from == "stopped")})
		c.add(counts{Writes: 1, Rounds: one(slept), Boots: one(!keptMemory && !w.wasStopped)})
	})
	w.mayHaveBooted, w.wasStopped = false, false
}

// send makes a request, which may fail only if a fault overlaps it.
func (w *worker) send(request func() rig.Reply) (reply rig.Reply, ok, inFault bool) {
	before := w.run.faults.Load()
	reply = request()
	ok, inFault = reply.Err == nil && reply.Status == http.StatusOK, before%2 == 1 || w.run.faults.Load() != before
	w.mayHaveBooted = w.mayHaveBooted || inFault
	w.note(func(c *counts) { c.add(counts{Requests: 1, InFaults: one(inFault), Refused: one(!ok)}) })
	if !ok && (!inFault || reply.Err == nil && reply.Status < http.StatusBadGateway) {
		w.run.t.Errorf("sandbox %s, in a fault %t: %v", w.ID, inFault, reply)
	} else if !ok {
		time.Sleep(retryPause)
	}
	return reply, ok, inFault
}

// retryPause follows each refusal, and so decides how many requests an outage costs.
const retryPause = 100 * time.Millisecond
