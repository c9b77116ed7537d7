package host

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/library"
	"github.com/rouse-proxy/rouse/hostd/internal/layers"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/machine/machinetest"
)

// The seed is fixed, and -rapid.seed overrides it.
func init() { _ = flag.Set("rapid.seed", "1") }

// world is a host with one sandbox, on a fake runtime.
type world struct {
	runtime *machinetest.Fake
	config  Config
	host    *Host
	id      uuid.UUID
	last    sandbox.Record
}

type fakeTemplates struct{ library.TemplateStore }

func (fakeTemplates) List() []sandbox.Template {
	return []sandbox.Template{{Name: sandbox.DefaultTemplate}}
}
func (fakeTemplates) Collect(map[string]bool) error { return nil }
func (fakeTemplates) Layers(string) layers.Stack    { return nil }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tester is a *testing.T or a *rapid.T.
type tester interface {
	rapid.TB
	Context() context.Context
	Cleanup(func())
}

func newWorld(t tester, configure ...func(*Config)) *world {
	dir, err := os.MkdirTemp("", "host")
	must(t, err)
	w := &world{id: uuid.New(), runtime: machinetest.NewFake()}
	w.config = Config{
		Dir: dir, Runtime: w.runtime, Templates: fakeTemplates{}, Agent: filepath.Join(dir, "agent"), MemoryMB: 1024,
		PauseLimit: time.Hour, CallTimeout: time.Minute, Log: slog.New(slog.DiscardHandler),
	}
	for _, change := range configure {
		change(&w.config)
	}
	must(t, os.WriteFile(w.config.Agent, nil, 0o600))
	w.open(t)
	t.Cleanup(func() {
		w.host.Close(false)
		w.runtime.PowerOff()
		_ = os.RemoveAll(dir)
	})
	spec, err := sandbox.Request{}.Spec(time.Now())
	must(t, err)
	_, err = w.host.Lifecycle.Create(t.Context(), hostapi.Create{Record: sandbox.Record{ID: w.id, Workspace: "w", Spec: spec}})
	must(t, err)
	return w
}

func (w *world) open(t tester) {
	var err error
	w.host, err = Open(t.Context(), w.config)
	must(t, err)
	_, _ = w.host.Registry.InTurn(t.Context(), w.id, func(*instance.Turn) error { return nil }) // Its recovery has the turn first.
}

func (w *world) record() sandbox.Record {
	report, _ := w.host.Registry.Report(w.id)
	return report.Record
}

func (w *world) act(action sandbox.Action) error {
	_, err := w.host.Lifecycle.Act(context.Background(), w.id, hostapi.Act{Action: action})
	return err
}

func (w *world) endMachine() { _ = w.runtime.Release(context.Background(), machine.Guest{ID: w.id}) }

func (w *world) check(t *rapid.T) {
	record := w.record()
	exists, paused := w.runtime.State(w.id)
	if misuses := w.runtime.Misuses(); len(misuses) > 0 || exists != record.State.HasMachine() || paused != (record.State == sandbox.Paused) {
		t.Fatalf("the record says %s, a machine exists: %v, it is paused: %v, and the runtime saw %v", record.State, exists, paused, misuses)
	}
	if reserved := w.host.Info().FreeMemoryMB < 1024; reserved != record.State.HasMachine() {
		t.Fatalf("%s with memory reserved: %v", record.State, reserved)
	}
	if record.Version < w.last.Version || record.Version == w.last.Version && record.State != w.last.State ||
		record.Epoch < w.last.Epoch || w.last.State == sandbox.Deleted && record.State != sandbox.Deleted {
		t.Fatalf("went from %+v to %+v", w.last.Status, record.Status)
	}
	w.last = record
}

var actions = rapid.SampledFrom([]sandbox.Action{sandbox.Resume, sandbox.Resume, sandbox.Pause, sandbox.Hibernate, sandbox.Hibernate, sandbox.Stop, sandbox.Restart})

func TestRecordAlwaysAgreesWithTheRuntime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		t.Repeat(map[string]func(*rapid.T){
			"": w.check,
			"act": func(t *rapid.T) {
				action, from := actions.Draw(t, "action"), w.record().State
				want, refusal := from.After(action)
				err := w.act(action)
				backingOff := from == sandbox.Failed && sandbox.Is(err, sandbox.CodeFailed)
				if got := w.record().State; !backingOff && (got != want || (err == nil) != (refusal == nil)) {
					t.Fatalf("%s from %s gave %s, %v", action, from, got, err)
				}
			},
			"act with a fault": func(t *rapid.T) {
				call := rapid.SampledFrom([]string{"prepare", "start", "pause", "resume", "snapshot", "sync"}).Draw(t, "call")
				w.runtime.FailNext(call)
				from := w.record().State
				err := w.act(actions.Draw(t, "action"))
				if record := w.record(); sandbox.Is(err, sandbox.CodeSleepFailed) && (record.State != from || record.LastError == "") {
					t.Fatalf("a failed sleep from %s left %+v", from, record.Status)
				}
				w.runtime.FailNext("")
			},
			"act at once": func(t *rapid.T) {
				all := rapid.SliceOfN(actions, 2, 5).Draw(t, "actions")
				if rapid.IntRange(0, 15).Draw(t, "delete") == 15 {
					all = append(all, sandbox.Delete)
				}
				var callers sync.WaitGroup
				for _, action := range all {
					callers.Go(func() { _ = w.act(action) })
				}
				callers.Wait()
			},
			"crash": func(*rapid.T) {
				for w.endMachine(); w.record().State.HasMachine(); {
					time.Sleep(time.Millisecond)
				}
			},
			"restart the daemon": func(t *rapid.T) {
				want := w.record().State
				w.host.Close(false)
				if rapid.Bool().Draw(t, "power cut") && want.HasMachine() {
					w.endMachine()
					want = sandbox.Stopped
				}
				if w.open(t); w.record().State != want {
					t.Fatalf("came back %s; want %s", w.record().State, want)
				}
			},
		})
	})
}
