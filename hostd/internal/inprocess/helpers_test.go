package inprocess

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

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

// together sends n requests at once.
func together(n int, send func(i int) rig.Reply) []rig.Reply {
	replies := make([]rig.Reply, n)
	var senders sync.WaitGroup
	for i := range replies {
		senders.Go(func() { replies[i] = send(i) })
	}
	senders.Wait()
	return replies
}

// patiently repeats a request for as long as the answer says to.
func patiently(t *testing.T, send func() rig.Reply) (reply rig.Reply) {
	t.Helper()
	rig.Eventually(t, "the answer has no Retry-After", func() bool { reply = send(); return reply.Header.Get("Retry-After") == "" })
	return reply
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

// rootfs returns an archive for a template. Each mark gives another template.
func rootfs(t *testing.T, mark string) string {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	rig.Must(t, archive.WriteHeader(&tar.Header{Name: "bin/sh", Mode: 0o755, Uid: os.Getuid(), Gid: os.Getgid(), Size: int64(len(mark))}))
	_, err := io.WriteString(archive, mark)
	rig.Must(t, err)
	rig.Must(t, archive.Close())
	return data.String()
}

// keepBusy returns once a request to the sandbox's app is in flight. It stays so until it is closed.
func keepBusy(s *rig.Sandbox) *rig.Events {
	return s.Client.OpenEvents(s.Client.Request("GET", s.URL(3000, "/hang?stream"), nil))
}

// outlast returns once the sweepers have acted on a clock of this many seconds that starts now. A shorter clock that was already running has then come due.
func (c *cluster) outlast(seconds int) {
	c.t.Helper()
	c.Create(fmt.Sprintf(`"memory_mb": 128, "ttl_seconds": %d`, seconds)).Await("deleted")
}

// replicate hibernates a sandbox, and waits until object storage has it.
func (c *cluster) replicate(s *rig.Sandbox) {
	c.t.Helper()
	s.Act("hibernate")
	rig.Eventually(c.t, "the sandbox is replicated", func() bool { return s.Record().Durability == "replicated" })
}

// beside returns a sandbox of its own that is a running copy of s, on the same host.
func beside(s *rig.Sandbox) *rig.Sandbox {
	fork := s.Fork(1)[0]
	fork.Act("promote")
	return fork
}
