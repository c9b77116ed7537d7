package host

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (w *world) crash(t *testing.T) {
	w.endMachine()
	eventually(t, "the crash is noticed", func() bool { return w.record().State == sandbox.Failed })
}

func TestRestartThatStopsAndDoesNotStartIsNotRetryable(t *testing.T) {
	w := newWorld(t)
	w.runtime.FailNext("start")
	if problem := sandbox.ProblemFor(w.act(sandbox.Restart), ""); problem.Retryable || !strings.Contains(problem.Detail, "resume it") {
		t.Fatalf("got %+v", problem)
	}
}

func TestRunThatEndsInASleepClearsTheCrashes(t *testing.T) {
	w := newWorld(t)
	for range 4 {
		w.crash(t)
		must(t, errors.Join(w.act(sandbox.Resume), w.act(sandbox.Hibernate), w.act(sandbox.Resume)))
	}
	w.crash(t)
	must(t, w.act(sandbox.Resume))
	if w.crash(t); w.act(sandbox.Resume) == nil {
		t.Fatal("two crashes in a row have no back-off")
	}
}

func TestCrashDuringASnapshotKeepsItsCause(t *testing.T) {
	for name, call := range map[string]func(*world) error{
		"hibernate": func(w *world) error { return w.act(sandbox.Hibernate) },
		"fork": func(w *world) error {
			_, err := w.host.Lifecycle.Fork(t.Context(), w.id, hostapi.Fork{Children: []sandbox.Record{{ID: uuid.New(), Workspace: "w"}}})
			return err
		},
	} {
		w := newWorld(t)
		unblock, ended := w.runtime.Block("snapshot"), make(chan error)
		go func() { ended <- call(w) }()
		eventually(t, "the guest is frozen", func() bool { _, paused := w.runtime.State(w.id); return paused })
		w.endMachine()
		unblock()
		if err, got := <-ended, w.record(); err == nil || got.State != sandbox.Failed || !strings.HasSuffix(got.LastError, "it crashed: ended") {
			t.Errorf("%s returned %v, and left the sandbox %s: %s", name, err, got.State, got.LastError)
		}
	}
}

func TestSlowChecksumIsNoDamage(t *testing.T) {
	const limit = 300 * time.Millisecond
	w := newWorld(t)
	must(t, w.act(sandbox.Hibernate))
	w.host.Close(false)
	w.config.CallTimeout = limit
	w.open(t)
	// The image comes through a pipe, later than the limit allows. The runtime's own read then finds a file.
	pages := filepath.Join(manifest.ImageDir(w.host.Registry.Folder(w.id.String())), "pages")
	aside := filepath.Join(w.config.Dir, "pages")
	content, err := os.ReadFile(pages)
	must(t, errors.Join(err, os.Rename(pages, aside), syscall.Mkfifo(pages, 0o600)))
	go func() {
		pipe, _ := os.OpenFile(pages, os.O_WRONLY, 0)
		time.Sleep(2 * limit)
		_ = os.Rename(aside, pages)
		_, _ = pipe.Write(content)
		_ = pipe.Close()
	}()
	must(t, w.act(sandbox.Resume))
	if record := w.record(); record.BootMode != sandbox.BootSnapshot || record.LastError != "" {
		t.Fatalf("got %+v", record.Status)
	}
}

func TestImageRestoresOnlyOnACPUWithAllItsFeatures(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.CPUFeatures = "AVX AVX2" })
	for _, step := range []struct {
		cpu   sandbox.Features
		fault string
	}{{"AVX AVX2 AMX", ""}, {"AVX2 AVX", ""}, {"AVX", "lacks: AVX2"}} {
		must(t, w.act(sandbox.Hibernate))
		w.host.Close(false)
		w.config.CPUFeatures = step.cpu
		w.open(t)
		must(t, w.act(sandbox.Resume))
		if got := w.record(); !strings.Contains(got.LastError, step.fault) || (got.BootMode == sandbox.BootSnapshot) != (step.fault == "") {
			t.Fatalf("on %s: %+v", step.cpu, got.Status)
		}
	}
}

func TestPromotionThatWaitsForStorageStallsNoOtherDeletion(t *testing.T) {
	w := newWorld(t, func(c *Config) { c.MemoryMB = 4096 })
	fork := func(parent uuid.UUID) uuid.UUID {
		child := sandbox.Record{ID: uuid.New(), Workspace: "w", Lineage: sandbox.Lineage{ParentID: parent, TreeID: uuid.NewString()}}
		_, err := w.host.Lifecycle.Fork(t.Context(), parent, hostapi.Fork{Children: []sandbox.Record{child}})
		must(t, err)
		return child.ID
	}
	promoted, other := fork(w.id), fork(w.id)
	fork(other)

	// Storage takes the promotion's first call, and does not answer it.
	asked, answer := make(chan struct{}), make(chan struct{})
	notice := sync.OnceFunc(func() { close(asked) })
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.String(), promoted.String()) {
			notice()
			<-answer
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	defer storage.Close()
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	bucket, err := blob.OpenBucket(t.Context(), "s3://b?region=test&anonymous=true&use_path_style=true&endpoint="+storage.URL)
	must(t, err)
	w.host.Close(false)
	dir := w.host.Registry.Folder(promoted.String())
	m, err := manifest.Load(dir)
	m.Published, w.config.Bucket = true, bucket
	must(t, errors.Join(err, m.Save(dir)))
	w.open(t)
	promotion := make(chan error, 1)
	go func() {
		_, err := w.host.Lifecycle.Promote(context.Background(), promoted, hostapi.Promote{})
		promotion <- err
	}()
	<-asked
	_, err = w.host.Lifecycle.Act(t.Context(), other, hostapi.Act{Action: sandbox.Delete})
	if len(promotion) > 0 || err != nil {
		t.Errorf("the deletion outwaited the promotion: %v", err)
	}
	close(answer)
	if <-promotion == nil {
		t.Error("the promotion succeeded, though storage refused it")
	}
}

func TestFullHostStillStopsAHibernatedSandbox(t *testing.T) {
	w := newWorld(t)
	must(t, w.act(sandbox.Hibernate))
	w.host.Close(false)
	w.config.MemoryMB = 1
	w.open(t)
	must(t, w.act(sandbox.Stop))
	if record := w.record(); record.State != sandbox.Stopped || record.LastError != "" || w.host.Info().FreeMemoryMB != 1 {
		t.Fatalf("got %+v", record.Status)
	}
}

func TestSandboxThatAShutdownHadToStopIsStartedAgain(t *testing.T) {
	w := newWorld(t)
	_, err := w.host.Lifecycle.Change(t.Context(), w.id, sandbox.Change{Clocks: sandbox.ClockChange{Persistent: new(false)}})
	must(t, err)
	w.runtime.FailNext("snapshot")
	w.host.Close(true)
	w.open(t)
	eventually(t, "it runs", func() bool { return w.record().State == sandbox.Running })
}
