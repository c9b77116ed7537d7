package e2e

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// got returns a result, and panics at an error.
func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantKind(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
}

// runCalls runs a subtest, which fails if got panics.
func runCalls(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		defer func() { equal(t, "a call's error", recover(), nil) }()
		test(t)
	})
}

// The commands' tests cover the calls that are not here.
func TestGoSDK(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	proxy, ctx := startFaultProxy(t, up), t.Context()
	client := got(rouse.New(rouse.Config{URL: proxy.api.URL + "/\r\n", APIKey: "\ufeff" + rig.Key}))
	run := func(name string, test func(*testing.T)) { runCalls(t, name, test) }

	before := proxy.do("drop", "/v1/sandboxes")
	s, info, err := client.Create(ctx, rouse.SandboxRequest{Persistent: new(true), IdleTimeoutSeconds: new(0)})
	rig.Must(t, err)
	equal(t, "the tries of a create whose answer was lost", proxy.do("count", "/v1/sandboxes")-before, 2)
	equal(t, "the sandboxes", listed(up.Client, "/v1/sandboxes"), info.ID)

	run("errors are typed", func(t *testing.T) {
		_, _, err := client.Create(ctx, rouse.SandboxRequest{DiskGB: new(15)})
		wantKind(t, err, rouse.ErrInvalid)
		for _, ref := range []string{"nobody", "", "..", "../keys"} {
			_, err = client.Sandbox(ref).Info(ctx)
			wantKind(t, err, rouse.ErrNotFound)
		}
		_, err = got(rouse.New(rouse.Config{URL: "http://" + rig.Address(), APIKey: "k"})).Sandbox("a").Info(ctx)
		wantKind(t, err, rouse.ErrDisconnected)
	})
	run("a command is repeated only if it did not run", func(t *testing.T) {
		for fault, kind := range map[string]error{"drop": rouse.ErrDisconnected, "gateway": rouse.ErrUnavailable} {
			proxy.do(fault, "/exec")
			_, err := s.Exec(ctx, rouse.Exec{Cmd: "echo -n x >>/runs"})
			wantKind(t, err, kind)
		}
		proxy.do("busy", "/exec")
		began := time.Now()
		equal(t, "the runs", got(s.Exec(ctx, rouse.Exec{Cmd: "echo -n y >>/runs; cat /runs"})).Stdout, "xxy")
		equal(t, "Retry-After was honoured", time.Since(began) >= time.Second, true)
	})
	run("an upload is repeated only from its start", func(t *testing.T) {
		data := noise(1 << 20)
		proxy.do("busy", "/fs")
		rig.Must(t, s.WriteFile(ctx, "/a", data, 0o600))
		proxy.do("busy", "/fs")
		wantKind(t, s.Upload(ctx, "/a", io.MultiReader(bytes.NewReader(data)), 0), rouse.ErrUnavailable)
		equal(t, "the mode", got(s.Move(ctx, rouse.MoveRequest{From: "/a", To: "/b"})).Mode, "0600")
		equal(t, "the bytes", bytes.Equal(got(s.ReadFile(ctx, "/b")), data), true)
	})
	run("pages are fetched when needed", func(t *testing.T) {
		got(s.Exec(ctx, rouse.Exec{Cmd: "mkdir /many; cd /many; touch a b c d e"}))
		before, seen := proxy.do("count", "/fs/dir"), 0
		for entry, err := range s.ReadDir(ctx, "/many") {
			equal(t, "the entry", got(entry, err).Name, "abcde"[seen:][:1])
			equal(t, "the pages so far", proxy.do("count", "/fs/dir")-before, 1+seen/2)
			seen++
		}
		equal(t, "the entries", seen, 5)
	})
	run("a watch is ready when it returns", func(t *testing.T) {
		changes := got(s.Watch(ctx, "/many", false))
		rig.Must(t, s.Remove(ctx, "/many/a", false))
		next, stop := iter.Pull2(changes)
		defer stop()
		change, err, _ := next()
		equal(t, "the change", got(change, err), rouse.FileChange{Type: "remove", Path: "/many/a"})
	})
	run("an attachment carries on from its offset", func(t *testing.T) {
		pid := got(s.Start(ctx, rouse.ProcessRequest{Cmd: "echo -n abc; cat; exit 4"})).PID
		a, out := got(s.Attach(ctx, pid, 0)), new(strings.Builder)
		got(a.Write([]byte("def")))
		rig.Must(t, a.EndInput())
		equal(t, "the exit code", got(a.Wait(out, out)).ExitCode, 4)
		rig.Must(t, a.Close())
		a = got(s.Attach(ctx, pid, a.Offset-2))
		defer a.Close()
		got(a.Wait(out, out))
		equal(t, "the output", out.String(), "abcdefef")
	})
	run("a token is renewed after a resume", func(t *testing.T) {
		scoped := s.Scoped()
		got(scoped.Stat(ctx, "/"))
		got(s.Hibernate(ctx))
		got(s.Resume(ctx, rouse.ResumeRequest{}))
		equal(t, "the runs", got(scoped.Exec(ctx, rouse.Exec{Cmd: "echo -n z >>/runs; cat /runs"})).Stdout, "xxyz")
		wantKind(t, scoped.Delete(ctx), rouse.ErrUnauthorized)
	})
	run("events go on after a lost connection", func(t *testing.T) {
		var states []string
		for event, err := range got(s.Events(ctx, rouse.EventQuery{After: "0-0", Follow: true})) {
			if states = append(states, got(event, err).To); event.From == "hibernated" {
				proxy.do("cut", "")
				got(s.Pause(ctx))
			} else if event.To == "paused" {
				rig.Must(t, s.Delete(ctx))
			}
		}
		equal(t, "the states", strings.Join(states, " "), "running hibernated running paused deleted")
	})
}
