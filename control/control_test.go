package control

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bench is a Service on a real Redis, with hosts whose answers a test gives.
type bench struct {
	*Service
	t      *testing.T
	socket string
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t, socket: filepath.Join(t.TempDir(), "s")}
	server := exec.CommandContext(t.Context(), "redis-server", "--port", "0", "--unixsocket", b.socket, "--save", "")
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	var err error
	b.Service, err = New(Config{RedisURL: "unix://" + b.socket, HostSecret: "a secret of the tests", OperatorKey: "key", Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { _ = b.Close() })
	b.eventually("Redis answers", func() bool { return b.store.Ping(t.Context()) == nil })
	return b
}

func (b *bench) eventually(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (b *bench) redis(command ...string) string {
	out, err := exec.Command("redis-cli", append([]string{"-s", b.socket}, command...)...).Output()
	must(b.t, err)
	return string(out)
}

// answers has a host's handlers by the last part of their paths. Without one, a create succeeds and any other call finds no sandbox.
type answers map[string]func(w http.ResponseWriter, r *http.Request) error

func created(w http.ResponseWriter, r *http.Request) error {
	var create hostapi.Create
	err := json.NewDecoder(r.Body).Decode(&create)
	create.Record.State, create.Record.Generation, create.Record.BootMS = sandbox.Running, 1, 1
	return errors.Join(err, json.NewEncoder(w).Encode(sandbox.Report{Record: create.Record}))
}

func (b *bench) addHost(id string, features sandbox.Features, own answers) {
	all := answers{"create": created, "ready": func(w http.ResponseWriter, _ *http.Request) error { return json.NewEncoder(w).Encode(nil) }}
	maps.Copy(all, own)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := sandbox.NotFound()
		if serve := all[path.Base(r.URL.Path)]; serve != nil {
			err = serve(w, r)
		}
		if err != nil {
			sandbox.ProblemFor(err, "").Write(w)
		}
	}))
	b.t.Cleanup(server.Close)
	_, err := b.store.Register(b.t.Context(), hostapi.HostInfo{ID: id, Address: server.Listener.Addr().String(), Features: features, HasStorage: true}, "beat")
	must(b.t, errors.Join(err, b.store.PutTemplates(b.t.Context(), id, []hostapi.HeldTemplate{{Template: sandbox.Template{Name: sandbox.DefaultTemplate}}})))
}

func (b *bench) create() sandbox.Record {
	record, err := b.Create(b.t.Context(), "w", sandbox.Request{})
	must(b.t, err)
	return record
}

func TestSlowCreateIsNotTakenForAnAbandonedOne(t *testing.T) {
	b := newBench(t)
	b.store.CreateLease = time.Second
	b.addHost("a", "", answers{"create": func(w http.ResponseWriter, r *http.Request) error {
		time.Sleep(5 * b.store.CreateLease / 2) // It is downloading, and knows of no such sandbox yet.
		return created(w, r)
	}})
	sweeping, stop := context.WithCancel(t.Context())
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	defer stop()
	sweeper.Go(func() { b.Sweep(sweeping) })
	abandoned := sandbox.Record{ID: uuid.New(), Workspace: "w", Host: "a", Status: sandbox.Status{State: sandbox.Creating}}
	must(t, b.store.Reserve(t.Context(), abandoned, 1, hostapi.Capacity{}))
	_, err := b.Locate(t.Context(), b.create().ID)
	must(t, err)
	b.eventually("the abandoned one is deleted", func() bool {
		_, err := b.Locate(t.Context(), abandoned.ID)
		return sandbox.Is(err, sandbox.CodeNotFound)
	})
}

func TestLookUpOfAnUnknownSandboxDoesNotReadTheFleet(t *testing.T) {
	b := newBench(t)
	_, err := b.fleet.List(t.Context())
	must(t, err)
	b.redis("config", "resetstat")
	if _, err := b.Locate(t.Context(), uuid.New()); !sandbox.Is(err, sandbox.CodeNotFound) || strings.Contains(b.redis("info", "commandstats"), "eval") {
		t.Fatalf("got %v after:\n%s", err, b.redis("info", "commandstats"))
	}
}

func TestRefusedDomainIsFree(t *testing.T) {
	b := newBench(t)
	b.addHost("a", "", answers{"change": func(http.ResponseWriter, *http.Request) error { return sandbox.Errorf(sandbox.CodeQuota, "too many") }})
	for range 2 {
		if _, err := b.SetDomain(t.Context(), "w", b.create().ID.String(), "a.example.com", 80); !sandbox.Is(err, sandbox.CodeQuota) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestEveryTryWithOneKeyFindsTheSameSandbox(t *testing.T) {
	b := newBench(t)
	var calls atomic.Int64
	b.addHost("a", "", answers{"create": func(w http.ResponseWriter, r *http.Request) error {
		if calls.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		return created(w, r)
	}})
	// The first try fails, and the edge dies in each later one, after the create and before it has kept the answer.
	for range 3 {
		_, err := b.Once(t.Context(), Repeatable{Workspace: "w", Key: "key", Resumable: true}, func(ctx context.Context) Outcome {
			_, _ = b.Create(ctx, "w", sandbox.Request{})
			return Outcome{Status: http.StatusServiceUnavailable}
		})
		must(t, err)
	}
	if records, _, err := b.List(t.Context(), "w", Query{Limit: 9}); len(records) != 1 {
		t.Fatalf("%d sandboxes: %v", len(records), err)
	}
}

func TestRefusedForksLeaveRedisAsItWas(t *testing.T) {
	b := newBench(t)
	b.addHost("a", "", answers{"fork": func(http.ResponseWriter, *http.Request) error { return sandbox.Errorf(sandbox.CodeHostFull, "full") }})
	parent := b.create()
	const dump = `local all = {}
		for _, key in ipairs(redis.call('KEYS', '*')) do
			local read = ({hash = {'HGETALL', key}, zset = {'ZRANGE', key, 0, -1}, string = {'MGET', key}})[redis.call('TYPE', key).ok]
			for _, value in ipairs(redis.call(unpack(read))) do all[#all + 1] = key .. ' ' .. value end
		end
		table.sort(all)
		return all`
	before := b.redis("eval", dump, "0")
	_, err := b.Fork(t.Context(), "w", parent.ID.String(), 64, sandbox.ForkRequest{Metadata: map[string]string{"a": "b"}})
	if after := b.redis("eval", dump, "0"); !sandbox.Is(err, sandbox.CodeHostFull) || after != before || !strings.Contains(before, parent.ID.String()) {
		t.Fatalf("got %v, and Redis went from:\n%s\nto:\n%.3000s", err, before, after)
	}
}

func TestRestartThatGetsNoAnswerIsNotRetryable(t *testing.T) {
	b := newBench(t)
	b.addHost("a", "", answers{"act": func(http.ResponseWriter, *http.Request) error { panic(http.ErrAbortHandler) }})
	id := b.create().ID.String()
	for action, retryable := range map[sandbox.Action]bool{sandbox.Restart: false, sandbox.Pause: true} {
		if _, err := b.Act(t.Context(), "w", id, action); sandbox.ProblemFor(err, "").Retryable != retryable {
			t.Errorf("%s: %+v", action, sandbox.ProblemFor(err, ""))
		}
	}
}

func TestFeatureThatAHostLacksIsRefusedByNameOrPlacedElsewhere(t *testing.T) {
	b := newBench(t)
	b.addHost("a", "", nil)
	old, port := b.create().ID.String(), sandbox.Port{Port: 80, PortSettings: sandbox.PortSettings{RefuseLoopback: true}}
	_, createErr := b.Create(t.Context(), "w", sandbox.Request{Ports: []sandbox.Port{port}})
	_, changeErr := b.Change(t.Context(), "w", old, sandbox.Change{PutPort: &port})
	_, stopErr := b.StopAndDiscard(t.Context(), "w", old)
	for err, feature := range map[error]string{createErr: "refuse_loopback", changeErr: "refuse_loopback", stopErr: "clean_stop"} {
		if !sandbox.Is(err, sandbox.CodeUnsupported) || !strings.Contains(err.Error(), feature) {
			t.Errorf("want a refusal that names %s; got %v", feature, err)
		}
	}
	b.addHost("b", sandbox.HostFeatures, nil)
	for range 3 {
		if record, err := b.Create(t.Context(), "w", sandbox.Request{Ports: []sandbox.Port{port}}); record.Host != "b" {
			t.Fatalf("placed on %q: %v", record.Host, err)
		}
	}
}

func TestClaimOnAnOverruledCopyIsClosedWhateverTheOutcome(t *testing.T) {
	b := newBench(t)
	stale := sandbox.Record{ID: uuid.New(), Workspace: "w", Host: "a", Status: sandbox.Status{State: sandbox.Running, Generation: 1, ReplicatedAt: time.Now()}}
	stale.Persistent = true
	closed := make(chan struct{})
	b.addHost("a", "", answers{"claim": func(w http.ResponseWriter, _ *http.Request) error {
		conn, err := tunnel.Accept(w)
		if err == nil {
			_ = json.NewEncoder(conn).Encode(hostapi.Grant{Report: sandbox.Report{Record: stale}})
			_, _ = io.Copy(io.Discard, conn)
			close(closed)
		}
		return err
	}, "adopt": func(http.ResponseWriter, *http.Request) error {
		return sandbox.Errorf(sandbox.CodeNeedsRollback, "it has run since")
	}})
	// Its new host no longer has it, and its replica is out of date.
	b.addHost("b", "", answers{
		"claim": func(http.ResponseWriter, *http.Request) error { return sandbox.Errorf(sandbox.CodeMoving, "moving") },
		"adopt": func(http.ResponseWriter, *http.Request) error {
			return sandbox.Errorf(sandbox.CodeNeedsRollback, "it has run since")
		},
	})
	moved := stale
	moved.Host, moved.Generation = "b", 2
	_, err := b.store.Put(t.Context(), sandbox.Report{Record: moved})
	must(t, err)
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // A finalizer would close it too.
	if _, err := b.Claim(t.Context(), stale, sandbox.Demand{}); !sandbox.Is(err, sandbox.CodeHostLost) {
		t.Fatalf("got %v", err)
	}
	select {
	case <-closed:
	case <-time.After(30 * time.Second):
		t.Fatal("the claim on the first host is still open")
	}
}

func TestNameIsNotFreeWhileAHostWithholdsRecords(t *testing.T) {
	b := newBench(t)
	b.addHost("a", "", nil)
	_, err := b.store.Register(t.Context(), hostapi.HostInfo{ID: "b", AwaitsStorage: true}, "beat")
	must(t, err)
	_, createErr := b.Create(t.Context(), "w", sandbox.Request{Name: "app"})
	if _, err := b.Get(t.Context(), "w", "app"); !sandbox.Is(err, sandbox.CodeStoreUnavailable) || !sandbox.Is(createErr, sandbox.CodeStoreUnavailable) {
		t.Fatalf("a read gets %v, and a create %v", err, createErr)
	}
}
