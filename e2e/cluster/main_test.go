// Package cluster tests two edges and three hosts, each in a network namespace, with real
// Redis, Sentinel, SeaweedFS and gVisor. Run it with `make test-cluster`.
package cluster

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

const (
	unfencedProgram = ".tools/rouse-hostd-nofence"
)

func TestMain(m *testing.M) {
	isolated.Enter()
	for _, program := range []string{"bin/rouse", ".tools/guestapp", rig.Seaweed, unfencedProgram, rig.Release} {
		if _, err := os.Stat(rig.Path(program)); err != nil {
			fmt.Fprintf(os.Stderr, "%s is missing; run `make test-cluster`\n", program)
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

// lasting returns how long something takes in the whole run, or in the short one.
func lasting(whole, short time.Duration) time.Duration {
	if testing.Short() {
		return short
	}
	return whole
}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// patiently repeats a call for as long as it is told to, as a client would.
func patiently(t *testing.T, call func() rig.Reply) (reply rig.Reply) {
	t.Helper()
	for deadline := time.Now().Add(isolated.Stretch(2 * time.Minute)); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if reply = call(); reply.Err == nil && reply.Header.Get("Retry-After") == "" {
			break
		}
	}
	return reply
}
