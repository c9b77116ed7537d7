// Package machinetest is the contract suite that every runtime passes, with
// the real agent and the base template. It also has Fake, a runtime for the
// tests of the code above one.
package machinetest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/cell"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/network"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rundir"
)

// Open returns a runtime in block. A second call stands for a restart of the daemon.
type Open func(t *testing.T, block *cell.Block) (machine.Runtime, error)

// Run checks a runtime. agent is the path of the built agent.
func Run(t *testing.T, agent string, open Open) {
	for _, c := range []struct {
		name string
		test func(*subject)
	}{
		{"a stop keeps the disk and not the memory", testStop},
		{"a pause freezes and is not counted", testPause},
		{"a snapshot restores memory", testSnapshot},
		{"a failed snapshot leaves the machine alive", testFailedSnapshot},
		{"no guest code runs unless cleared", testCleared},
		{"a new daemon attaches", testAttach},
		{"a dial reaches only its own guest", testDial},
		{"the disk is a quota, and grows", testQuota},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(newSubject(t, agent, open)) })
	}
}

type subject struct {
	*testing.T
	open    func() machine.Runtime
	runtime machine.Runtime
	guest   machine.Guest
	machine machine.Machine
}

func newSubject(t *testing.T, agent string, open Open) *subject {
	s := &subject{T: t}
	dir, err := rundir.Open(t.TempDir())
	s.must(err)
	templates, err := template.Open(filepath.Join(dir.Data, "templates"), "busybox")
	s.must(err)
	s.open = func() machine.Runtime {
		block, err := cell.Open(t.Context(), dir.Run, network.Config{Egress: sandbox.Egress{Deny: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}}})
		s.must(err)
		runtime, err := open(t, block)
		s.must(err)
		return runtime
	}
	s.runtime = s.open()
	t.Cleanup(func() {
		s.must(errors.Join(s.runtime.Close(), dir.Close()))
		if left, err := os.ReadDir(dir.Run); err == nil {
			t.Errorf("left in the run folder: %v", left)
		}
	})
	s.guest = machine.Guest{CPU: 1, MemoryMB: 128, DiskGB: 1, Rootfs: templates.Layers(templates.List()[0].ID), Agent: agent, Secret: "secret"}
	s.create()
	return s
}

func (s *subject) create() {
	s.guest.ID, s.guest.Dir, s.machine = uuid.New(), s.TempDir(), nil
	s.Cleanup(s.release)
	s.must(s.runtime.Create(s.limit(), s.guest))
	s.start("")
}

func (s *subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *subject) limit() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), isolated.Stretch(time.Minute))
	s.Cleanup(cancel)
	return ctx
}

func (s *subject) agent() *agentapi.Client { return agentapi.NewClient(s.machine.Dial, s.guest.Secret) }

func (s *subject) start(image string) {
	s.Helper()
	var err error
	s.machine, err = s.runtime.Start(s.limit(), s.guest, machine.Image{Dir: image}, func() error { return nil })
	s.must(err)
	s.must(s.agent().Await(s.limit()))
}

func (s *subject) release() {
	if s.machine != nil {
		s.machine.Detach()
	}
	s.must(s.runtime.Release(s.limit(), s.guest))
}

func (s *subject) exec(ctx context.Context, line string) (string, error) {
	agent := s.agent()
	defer agent.CloseIdle()
	body, _ := json.Marshal(sandbox.Exec{Cmd: line})
	resp, err := agent.Do(ctx, "POST", "/exec", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var result sandbox.ExecResult
	err = json.NewDecoder(resp.Body).Decode(&result)
	return strings.TrimSpace(string(result.Stdout)), err
}

func (s *subject) want(line, want string) {
	s.Helper()
	if got, err := s.exec(s.limit(), line); err != nil || got != want {
		s.Fatalf("%s: got %q, %v; want %q", line, got, err, want)
	}
}

const (
	remember = "echo disk > /file; echo tmp > /tmp/file; echo memory > /dev/shm/file; sleep 9999 & sync"
	recall   = "cat /file /tmp/file /dev/shm/file | xargs; pidof sleep > /dev/null && echo process"
	whole    = "disk tmp memory\nprocess"
)

func testStop(s *subject) {
	s.want(remember+"; rm /bin/vi; mv /usr/local /usr/moved; sync", "")
	s.release()
	s.release()
	if found, err := s.runtime.Attach(s.limit(), s.guest); found != nil || err != nil {
		s.Fatalf("attached to a released machine: %v", err)
	}
	s.start("")
	s.want(recall, "disk tmp")
	s.want("ls /bin/vi /usr/moved", "/usr/moved:\nbin")
	if _, err := os.Lstat(filepath.Join(s.guest.Rootfs[0], "bin/vi")); err != nil {
		s.Fatalf("the guest changed its template: %v", err)
	}
}

func testPause(s *subject) {
	s.want(remember, "")
	s.must(errors.Join(s.machine.Resume(s.limit()), s.machine.Pause(s.limit()), s.machine.Pause(s.limit())))
	brief, cancel := context.WithTimeout(s.limit(), isolated.Stretch(300*time.Millisecond))
	defer cancel()
	if _, err := s.exec(brief, "true"); err == nil || !s.machine.Paused() {
		s.Fatal("the machine is not paused")
	}
	s.must(s.machine.Resume(s.limit()))
	s.want(recall, whole)
}

func testSnapshot(s *subject) {
	s.want(remember, "")
	for range 2 {
		image := s.TempDir()
		s.must(errors.Join(s.machine.Pause(s.limit()), s.machine.Snapshot(s.limit(), image), s.machine.Sync()))
		if !s.machine.Paused() || s.machine.ImageSize() <= 0 {
			s.Fatalf("paused %v, image size %d", s.machine.Paused(), s.machine.ImageSize())
		}
		s.release()
		s.start(image)
		s.must(os.RemoveAll(image))
		s.want(recall, whole)
	}
}

func testFailedSnapshot(s *subject) {
	s.want(remember, "")
	full := s.TempDir()
	s.must(syscall.Mount("full", full, "tmpfs", 0, "size=64k"))
	defer func() { _ = syscall.Unmount(full, syscall.MNT_DETACH) }()
	s.must(s.machine.Pause(s.limit()))
	if s.machine.Snapshot(s.limit(), full) == nil {
		s.Fatal("a snapshot fitted in 64 KB")
	}
	s.must(s.machine.Resume(s.limit()))
	s.want(recall, whole)
}

func testCleared(s *subject) {
	s.release()
	refusal := errors.New("not cleared")
	_, err := s.runtime.Start(s.limit(), s.guest, machine.Image{}, func() error { return refusal })
	if !errors.Is(err, refusal) || !errors.Is(err, machine.ErrNeverRan) {
		s.Fatalf("got %v", err)
	}
	s.release()
	if held, err := s.runtime.Holding(); len(held) > 0 || err != nil {
		s.Fatalf("still holding %v, %v", held, err)
	}
}

func testAttach(s *subject) {
	s.want(remember, "")
	for _, paused := range []bool{false, true} {
		if paused {
			s.must(s.machine.Pause(s.limit()))
		}
		s.machine.Detach()
		_ = s.machine.Wait() // It must return; its value means nothing after Detach.
		s.must(s.runtime.Close())
		s.runtime = s.open()
		found, err := s.runtime.Attach(s.limit(), s.guest)
		if err != nil || found == nil || found.Paused() != paused {
			s.Fatalf("attach with paused %v: %v, %v", paused, found, err)
		}
		s.machine = found
		s.must(errors.Join(found.Resume(s.limit()), found.Ping(s.limit())))
		if usage := found.Usage(); usage.RSSBytes < 1<<20 || usage.CPUSeconds <= 0 {
			s.Fatalf("usage %+v", usage)
		}
		s.want(recall, whole)
	}
}

func testDial(s *subject) {
	other := *s
	other.create()
	s.want("httpd -p 80 && until netstat -ltn | grep -q :80; do sleep 0.1; done", "")
	conn, err := s.machine.Dial(s.limit(), 80)
	s.must(err)
	s.must(conn.Close())
	if _, err := other.machine.Dial(s.limit(), 80); !errors.Is(err, syscall.ECONNREFUSED) {
		s.Fatalf("a dial to the other guest gave %v", err)
	}
	if err := agentapi.NewClient(s.machine.Dial, "wrong").Sync(s.limit()); !sandbox.Is(err, sandbox.CodeUnauthorized) {
		s.Fatalf("a wrong secret gave %v", err)
	}
}

func testQuota(s *subject) {
	s.want("fallocate -l 800M /fits && echo fits; fallocate -l 800M /tmp/over 2>&1 | grep -o 'No space'", "fits\nNo space")
	s.want("rm /tmp/over; echo room > /file; sync", "")
	s.release()
	s.guest.DiskGB = 2
	s.start("")
	s.want("fallocate -l 800M /tmp/over && cat /file", "room")
}
