package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// simulation is a real edge and Redis, with hosts that speak the protocol and run nothing.
type simulation struct {
	*rig.Up
	b       *bench
	asHost  *rig.Client
	hosts   map[string]hostapi.HostInfo
	ids     []uuid.UUID
	expired atomic.Int64

	mu      sync.Mutex // guards records
	records map[uuid.UUID]sandbox.Record
}

// simulate reports count sleepers. A hundred, spread evenly, are of the team "rare", and are stopped.
func simulate(b *bench, count int) *simulation {
	s := &simulation{Up: rig.StartUp(b), b: b, hosts: map[string]hostapi.HostInfo{}, records: map[uuid.UUID]sandbox.Record{}}
	secret, err := os.ReadFile(filepath.Join(s.Dir, "host-secret"))
	rig.Must(b, err)
	tokens, err := hostapi.NewTokens(strings.TrimSpace(string(secret)))
	rig.Must(b, err)
	s.asHost = s.As(tokens.Host)
	for i := range *hostCount {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Must(b, err)
		server := &http.Server{Handler: s.routes(), ReadHeaderTimeout: patience}
		go func() { _ = server.Serve(listener) }()
		b.Cleanup(func() { _ = server.Close() })
		id := fmt.Sprint("simulated-", i)
		s.hosts[id] = hostapi.HostInfo{ID: id, Address: listener.Addr().String()}
	}
	s.keepBeating()
	for i := range count {
		record := sandbox.Record{ID: uuid.New(), Workspace: "default", Host: fmt.Sprint("simulated-", i%len(s.hosts)), CreatedAt: time.Now()}
		record.Template, record.MemoryMB, record.Persistent, record.Generation = "base", 512, true, 1
		record.State, record.Metadata = sandbox.Hibernated, map[string]string{"team": "common", "kind": "app"}
		if i%(count/100) == 0 {
			record.State, record.Metadata["team"] = sandbox.Stopped, "rare"
		}
		s.ids, s.records[record.ID] = append(s.ids, record.ID), record
	}
	s.report(s.ids, 0)
	return s
}

// routes answer a pause, a resume and a due sandbox with the next version of its record.
func (s *simulation) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/ready", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	mux.HandleFunc("POST /v1/sandboxes/{id}/{call}", func(w http.ResponseWriter, r *http.Request) {
		if r.PathValue("call") == "expire" {
			defer s.expired.Add(1)
		}
		_ = json.NewEncoder(w).Encode(sandbox.Report{Record: s.next(uuid.MustParse(r.PathValue("id")), true)})
	})
	return mux
}

func (s *simulation) next(id uuid.UUID, changeState bool) sandbox.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	record := s.records[id]
	if record.Version++; changeState {
		record.State = map[bool]sandbox.State{true: sandbox.Hibernated, false: sandbox.Paused}[record.State == sandbox.Paused]
	}
	s.records[id] = record
	return record
}

// report has the hosts tell the edge of sandboxes that are due after alarm, unless that is 0.
func (s *simulation) report(ids []uuid.UUID, alarm time.Duration) {
	reports := map[string][]sandbox.Report{}
	for _, id := range ids {
		record := s.next(id, false)
		reports[record.Host] = append(reports[record.Host], sandbox.Report{Record: record, Alarm: alarm})
	}
	var beats errgroup.Group
	beats.SetLimit(4)
	for host, batch := range reports {
		beats.Go(func() error { return failure(s.beat(host, batch)) })
	}
	rig.Must(s.b, beats.Wait())
}

func (s *simulation) beat(host string, reports []sandbox.Report) rig.Reply {
	body, _ := json.Marshal(hostapi.Heartbeat{Host: s.hosts[host], Beat: uuid.NewString(), Reports: reports}) // It is a plain struct.
	return s.asHost.API("POST", hostapi.HeartbeatPath, string(body))
}

// keepBeating renews each lease every 10 seconds, spread evenly.
func (s *simulation) keepBeating() {
	hosts, stop := slices.Collect(maps.Keys(s.hosts)), make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-time.After(10 * time.Second / time.Duration(len(hosts))):
				s.beat(hosts[i%len(hosts)], nil) // A lease that lapses fails the next call to its host.
			case <-stop:
				return
			}
		}
	})
	s.b.Cleanup(func() { close(stop); beating.Wait() })
}
