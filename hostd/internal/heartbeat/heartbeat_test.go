package heartbeat

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

// fakeHost has two sandboxes, of which one is in object storage. Its audit, its pruning and its overruling end when the test says.
type fakeHost struct {
	Host
	changes        *instance.Changes
	local, stored  uuid.UUID
	audited, stuck chan struct{}
}

func (h *fakeHost) Info() hostapi.HostInfo                { return hostapi.HostInfo{} }
func (h *fakeHost) Changes() *instance.Changes            { return h.changes }
func (h *fakeHost) ReportAll()                            { h.changes.Add(h.local); h.changes.Add(h.stored) }
func (h *fakeHost) HeldTemplates() []hostapi.HeldTemplate { return nil }
func (h *fakeHost) Reported(sandbox.Report)               {}
func (h *fakeHost) Audit() <-chan struct{}                { return h.audited }
func (h *fakeHost) MayHaveMoved(id uuid.UUID) bool        { return id == h.stored }
func (h *fakeHost) Prune()                                { <-h.stuck }
func (h *fakeHost) Overrule(sandbox.Record)               { <-h.stuck }
func (h *fakeHost) AddReport(beat *hostapi.Heartbeat, id uuid.UUID) {
	beat.Reports = append(beat.Reports, sandbox.Report{Record: sandbox.Record{ID: id}})
}

// edge overrules every report, and notes the longest silence.
type edge struct {
	mu       sync.Mutex
	beat     string
	last     time.Time
	silence  time.Duration
	reported map[uuid.UUID]bool
	awaits   bool
}

const lease = 30 * time.Second

func (e *edge) RoundTrip(r *http.Request) (*http.Response, error) {
	var beat hostapi.Heartbeat
	err := json.NewDecoder(r.Body).Decode(&beat)
	e.mu.Lock()
	defer e.mu.Unlock()
	reply := hostapi.HeartbeatReply{Previous: e.beat, Lease: lease, Features: sandbox.EdgeFeatures}
	e.beat, e.last, e.silence = beat.Beat, time.Now(), max(e.silence, time.Since(e.last))
	e.awaits = beat.Host.AwaitsStorage
	for _, report := range beat.Reports {
		e.reported[report.Record.ID], reply.Overruled = true, append(reply.Overruled, report.Record)
	}
	body, _ := json.Marshal(reply)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, err
}

func TestLeaseIsKeptAndStoredSandboxesWaitWhileTheHostIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &fakeHost{changes: instance.NewChanges(), local: uuid.New(), stored: uuid.New(), audited: make(chan struct{}), stuck: make(chan struct{})}
		e := &edge{last: time.Now(), reported: map[uuid.UUID]bool{}}
		s := &Sender{Host: h, Log: slog.New(slog.DiscardHandler), ControlURLs: []string{"test://edge"}, Transport: new(http.Transport)}
		s.Transport.RegisterProtocol("test", e)
		go s.Run(t.Context())
		defer close(h.stuck)
		after := func(what string, wantStored bool) {
			time.Sleep(time.Hour + time.Second)
			e.mu.Lock()
			defer e.mu.Unlock()
			if silence := max(e.silence, time.Since(e.last)); silence >= lease {
				t.Fatalf("%s: the host was silent for %v", what, silence)
			}
			if ready := s.synced.Load(); !e.reported[h.local] || e.reported[h.stored] != wantStored || ready != wantStored || e.awaits == ready {
				t.Fatalf("%s: ready is %t, and of %s and the stored %s it has reported %v", what, ready, h.local, h.stored, e.reported)
			}
		}
		after("while storage does not answer", false)
		close(h.audited)
		after("while a clean-up does not end", true)
	})
}

func TestNewDaemonWithholdsOnlyFromARedisThatLacksItsRecords(t *testing.T) {
	for previous, want := range map[string]bool{"the last daemon's": true, unaudited + "the last daemon's": false, "": false} {
		synctest.Test(t, func(t *testing.T) {
			h := &fakeHost{changes: instance.NewChanges(), local: uuid.New(), stored: uuid.New(), stuck: make(chan struct{})}
			e := &edge{beat: previous, reported: map[uuid.UUID]bool{}}
			s := &Sender{Host: h, Log: slog.New(slog.DiscardHandler), ControlURLs: []string{"test://edge"}, Transport: new(http.Transport)}
			s.Transport.RegisterProtocol("test", e)
			close(h.stuck)
			if err := s.Sync(t.Context()); e.reported[h.stored] != want || (err == nil) != want {
				t.Errorf("after the heartbeat %q: %v, and it has reported %v", previous, err, e.reported)
			}
		})
	}
}

func (*fakeHost) UseChunks(bool) {}
