// Package e2e tests the built programs from outside, with real Caddy, Redis and sandboxes. Run it with `make test-e2e`.
package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestMain(m *testing.M) {
	isolated.Enter()
	for _, program := range []string{"bin/rouse", "bin/rouse-runsc", ".tools/guestapp"} {
		if _, err := os.Stat(rig.Path(program)); err != nil {
			fmt.Fprintf(os.Stderr, "%s is not built; run `make test-e2e`\n", program)
			os.Exit(1)
		}
	}
	m.Run()
	_ = os.RemoveAll(imported.dir) // It is in the temporary folder.
}

// sleeps maps each way to sleep to the state that it leads to.
var sleeps = []struct{ action, state string }{{"pause", "paused"}, {"hibernate", "hibernated"}, {"stop", "stopped"}}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.300s, want %.300s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// background starts a request, and returns a function that waits for its reply.
func background(send func() rig.Reply) func() rig.Reply {
	done := make(chan rig.Reply, 1)
	go func() { done <- send() }()
	return sync.OnceValue(func() rig.Reply { return <-done })
}

// startFaulty runs `rouse up` on gVisor, behind faults.
func startFaulty(t *testing.T, dir string, flags ...string) (*rig.Up, rig.Faults) {
	f := rig.NewFaults(t)
	return rig.StartUpIn(t, filepath.Join(dir, "data"), append(flags, f.Flags()...)...), f
}

// socket is a WebSocket to guestapp.
type socket struct {
	*websocket.Conn
	t    *testing.T
	sent int
}

func openSocket(t *testing.T, s *rig.Sandbox, query string) *socket {
	t.Helper()
	conn, resp, err := websocket.Dial(t.Context(), s.URL(3000, "/ws"+query), &websocket.DialOptions{HTTPClient: s.Client.HTTP})
	if resp != nil && resp.Body != nil {
		defer resp.Body.Close()
	}
	rig.Must(t, err)
	conn.SetReadLimit(-1)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return &socket{Conn: conn, t: t}
}

// echo checks that the same connection in the same process answers.
func (s *socket) echo(text string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), isolated.Stretch(time.Minute))
	defer cancel()
	rig.Must(s.t, s.Write(ctx, websocket.MessageText, []byte(text)))
	_, answer, err := s.Read(ctx)
	rig.Must(s.t, err)
	s.sent++
	equal(s.t, "the echo", string(answer), fmt.Sprintf("%d %s", s.sent, text))
}

func seenBy(s *rig.Sandbox) (seen map[string]int) {
	s.Get("/seen").Want(200).Decode(&seen)
	return seen
}

// listed returns the IDs in the first page of a list.
func listed(c *rig.Client, path string) string {
	var page struct{ Items []struct{ ID string } }
	c.API("GET", path, "").Want(200).Decode(&page)
	var ids []string
	for _, item := range page.Items {
		ids = append(ids, item.ID)
	}
	return strings.Join(ids, " ")
}

func idOf(reply rig.Reply) string {
	var made struct{ ID string }
	reply.Want(201).Decode(&made)
	return made.ID
}
