package cluster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// checker judges every answer that the writers get. A sandbox's journal starts with its ID, each write
// adds a new number, and the answer is the whole journal. So on one disk each answer extends the last.
type checker struct {
	c            *cluster
	acknowledged atomic.Int64
	// unknown is set while Redis is empty and a host is lost, when that host's sandboxes may be not found.
	unknown atomic.Bool

	mu         sync.Mutex // guards all below
	writers    []*writer
	violations []string
}

func (k *checker) violate(w *writer, kind, format string, args ...any) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.violations = append(k.violations, fmt.Sprintf("%s: sandbox %s: %s", kind, w.ID, fmt.Sprintf(format, args...)))
}

func (k *checker) found() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return strings.Join(k.violations[:min(len(k.violations), 10)], "\n")
}

// writer is the one client of a sandbox, through both edges in turn.
type writer struct {
	*rig.Sandbox
	k *checker

	mu      sync.Mutex // guards all below, and is held for the whole of a write
	last    int
	journal []string // as last acknowledged
	// replicated is how much of the journal is known to be in a replica.
	replicated  int
	mayRollBack bool
	givenUp     []string
	deleted     bool
	availability
	// refusedSince is when the first of the latest refusals in a row was sent.
	refusedSince time.Time
}

// availability counts a writer's writes. An outage lasts from the sending of a write that is refused to the answer of the next that is not.
type availability struct {
	sent, refused int
	longest       time.Duration
}

func (w *writer) count(sent time.Time, reply rig.Reply) {
	w.sent++
	refused := reply.Err != nil || reply.Status != http.StatusOK
	if refused {
		w.refused, w.refusedSince = w.refused+1, cmp.Or(w.refusedSince, sent)
	}
	if !w.refusedSince.IsZero() {
		w.longest = max(w.longest, time.Since(w.refusedSince))
	}
	if !refused {
		w.refusedSince = time.Time{}
	}
}

// takeAvailability returns the counts since it was last called.
func (w *writer) takeAvailability() (taken availability) {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken, w.availability = w.availability, availability{}
	return taken
}

// watch gives a running sandbox a journal.
func (k *checker) watch(s *rig.Sandbox) *writer {
	patiently(k.c.t, func() rig.Reply { return s.API("PUT", "/fs?path=/journal", s.ID) }).Want(200)
	w := &writer{Sandbox: s, k: k, journal: []string{s.ID}}
	k.mu.Lock()
	k.writers = append(k.writers, w)
	k.mu.Unlock()
	w.mustWrite()
	return w
}

// write never fails the test, so any goroutine may call it.
func (w *writer) write() rig.Reply {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last++
	unknown, sent := w.k.unknown.Load(), time.Now()
	reply := w.Via(w.k.c.edges[w.last%2].Client).Post(fmt.Sprint("/journal?n=", w.last), "x")
	w.count(sent, reply)
	switch whole := reply.Err == nil; {
	case whole && reply.Status == http.StatusOK && w.deleted:
		w.k.violate(w, "a deleted sandbox is back", "%v", reply)
	case whole && reply.Status == http.StatusOK:
		w.k.acknowledged.Add(1)
		w.judge(strings.Fields(reply.Body))
	case whole && reply.Status == http.StatusNotFound && !w.deleted && !unknown && !w.k.unknown.Load():
		w.k.violate(w, "a sandbox has vanished", "%v", reply)
	case whole && !slices.Contains([]int{http.StatusNotFound, http.StatusBadGateway, http.StatusServiceUnavailable}, reply.Status):
		w.k.violate(w, "an unexpected answer", "%v", reply)
	}
	return reply
}

func (w *writer) judge(journal []string) {
	shared := 0
	for shared < min(len(journal), len(w.journal)) && journal[shared] == w.journal[shared] {
		shared++
	}
	switch {
	case shared == 0:
		w.k.violate(w, "the wrong tenant answered", "%.40q", journal)
		return
	case slices.ContainsFunc(journal, func(n string) bool { return slices.Contains(w.givenUp, n) }):
		w.k.violate(w, "two routable copies", "%v has writes of the copy that was given up", journal)
		return
	case len(slices.Compact(slices.Sorted(slices.Values(journal)))) != len(journal):
		w.k.violate(w, "a write was repeated", "%v", journal)
	case journal[len(journal)-1] != fmt.Sprint(w.last):
		w.k.violate(w, "an acknowledged write is lost", "%d is not in %v", w.last, journal)
	case shared < w.replicated:
		w.k.violate(w, "a replicated write is lost", "%v", w.journal[shared:w.replicated])
	case shared < len(w.journal) && !w.mayRollBack:
		w.k.violate(w, "a silent rollback", "the acknowledged writes %v are lost", w.journal[shared:])
	}
	w.givenUp = append(w.givenUp, w.journal[shared:]...)
	w.journal, w.mayRollBack = journal, false
}

// mustWrite is for a sandbox that has nothing left in its way.
func (w *writer) mustWrite() {
	var reply rig.Reply
	t := w.k.c.t
	t.Helper()
	for deadline := time.Now().Add(isolated.Stretch(2 * time.Minute)); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if reply = w.write(); reply.Err == nil && reply.Status == http.StatusOK {
			return
		}
	}
	t.Fatalf("a sandbox is stuck: %v; its record is %+v\n%s", reply, w.k.c.record(w.Sandbox), w.k.found())
}

// replicate also notes that no rollback may go back further.
func (w *writer) replicate(action string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.k.c.replicate(w.Sandbox, action)
	w.replicated = len(w.journal)
}

// rollBack gives consent, and holds back other writes until it has had its effect.
func (w *writer) rollBack() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.mayRollBack = true
	w.k.c.act(w.Sandbox, "resume", `{"accept_rollback": true}`).Want(200)
}

func (w *writer) delete() {
	w.mu.Lock()
	defer w.mu.Unlock()
	patiently(w.k.c.t, func() rig.Reply { return w.API("DELETE", "", "") }).Want(204)
	w.deleted = true
}

// keepWriting sends bursts with pauses of up to the given length, until the function that it returns is called. That returns the refusals.
func (w *writer) keepWriting(seed uint64, longest time.Duration) (stop func() []rig.Reply) {
	random, stopped := rand.New(rand.NewPCG(seed, 0)), make(chan struct{})
	var refusals []rig.Reply
	var loop sync.WaitGroup
	loop.Go(func() {
		for {
			for range 1 + random.IntN(4) {
				if reply := w.write(); reply.Err != nil || reply.Status != http.StatusOK {
					refusals = append(refusals, reply)
					break
				}
			}
			select {
			case <-time.After(time.Duration(random.Int64N(int64(longest)))):
			case <-stopped:
				return
			}
		}
	})
	stop = sync.OnceValue(func() []rig.Reply { close(stopped); loop.Wait(); return refusals })
	w.k.c.t.Cleanup(func() { stop() })
	return stop
}

// checkAll is for a cluster that is whole again: every sandbox answers through both edges from its one disk, or is gone for good.
func (k *checker) checkAll() {
	t := k.c.t
	t.Helper()
	k.c.settle()
	for _, w := range k.writers {
		want := 1
		for range k.c.edges {
			if w.deleted {
				want = 0
				patiently(t, w.write).Want(http.StatusNotFound)
			} else {
				w.mustWrite()
			}
		}
		rig.Eventually(t, fmt.Sprintf("%s has %d disks", w.ID, want), func() bool { return len(k.c.copies(w.Sandbox)) == want })
		if w.deleted {
			rig.Eventually(t, "nothing is left of the deleted "+w.ID, func() bool { return len(rig.Traces(w.ID))+len(k.c.storage.keys("sandboxes/"+w.ID)) == 0 })
		}
	}
	if found := k.found(); found != "" {
		t.Fatalf("the checker found:\n%s", found)
	}
}

func TestCheckerNamesEachKindOfViolation(t *testing.T) {
	for journal, want := range map[string]string{
		"a 1 3 4 5": "", "b 5": "wrong tenant", "a 1 2 5": "two routable copies", "a 1 3 4 4 5": "repeated",
		"a 1 3 4": "acknowledged write is lost", "a 5": "replicated write is lost", "a 1 5": "silent rollback",
	} {
		w := &writer{Sandbox: &rig.Sandbox{ID: "a"}, k: new(checker), last: 5, journal: []string{"a", "1", "3"}, replicated: 2, givenUp: []string{"2"}}
		if w.judge(strings.Fields(journal)); !strings.Contains(w.k.found(), want) || (w.k.found() == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", journal, w.k.found(), want)
		}
	}
}
