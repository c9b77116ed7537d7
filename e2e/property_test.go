package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// Each round makes random calls at once. The calls follow from the seed, and their order is the scheduler's.
func TestRecordAgreesWithWhatRunsAfterRandomCalls(t *testing.T) {
	t.Parallel()
	const rounds, callers, most = 25, 5, 4
	random := rand.New(rand.NewPCG(1, 2))
	up := rig.StartUp(t, "--hold", "2m")
	calls := []string{
		"POST /pause", "POST /hibernate", "POST /stop", "POST /resume", "POST /resume", "POST /restart", `POST /exec {"cmd":"true"}`,
		"PUT /fs?path=/other x", "POST /snapshots", "POST /fork", "POST /promote", "DELETE ",
	}
	epochs := map[string]int{}
	for round := range rounds {
		live := strings.Fields(listed(up.Client, "/v1/sandboxes"))
		if len(live) == 0 {
			s := up.Create(`"persistent": true, "idle_timeout_seconds": 0, "memory_mb": 128`)
			s.Write("/kept", "data")
			live = append(live, s.ID)
		}
		replies := make([]rig.Reply, callers)
		var made []string
		var all sync.WaitGroup
		for i := range replies {
			s, call := &rig.Sandbox{Client: up.Client, ID: live[random.IntN(len(live))]}, calls[random.IntN(len(calls))]
			if call == "POST /fork" && len(live) >= most {
				call = "DELETE "
			}
			made = append(made, s.ID[:8]+" "+call)
			parts := append(strings.SplitN(call, " ", 3), "")
			all.Go(func() { replies[i] = s.API(parts[0], parts[1], parts[2]) })
		}
		all.Wait()
		t.Log("round", round, made)
		for _, reply := range replies {
			// A call can lose to a deletion or a sleep, or not suit the state.
			if !slices.Contains([]int{200, 201, 204, 404, 409, 502}, reply.Status) && !strings.Contains(reply.Body, "STALE_EPOCH") {
				t.Fatalf("got %v", reply)
			}
		}
		for id := range strings.FieldsSeq(listed(up.Client, "/v1/sandboxes") + " " + listed(up.Client, "/v1/sandboxes?state=deleted&limit=500")) {
			checkAgainstTheMachine(t, up, &rig.Sandbox{Client: up.Client, ID: id}, epochs)
		}
	}
	for id := range strings.FieldsSeq(listed(up.Client, "/v1/sandboxes")) {
		(&rig.Sandbox{Client: up.Client, ID: id}).Read("/kept").WantBody("data")
	}
}

func checkAgainstTheMachine(t *testing.T, up *rig.Up, s *rig.Sandbox, epochs map[string]int) {
	t.Helper()
	exists := func(path ...string) bool { _, err := os.Stat(filepath.Join(path...)); return err == nil }
	record, run := s.Record(), rig.RunDir(t, filepath.Join(up.Dir, "host"))
	// In order: its processes, the runtime's mark of a pause, its memory image, its disk.
	found := fmt.Sprint(len(rig.Pids(s.ID)) > 0, exists(run, s.ID, "paused"), exists(up.Folder(s), "memory"), exists(up.Folder(s), "disk.img"))
	equal(t, fmt.Sprintf("the machine of %+v", record), found, map[string]string{
		"running": "true false false true", "paused": "true true false true", "hibernated": "false false true true",
		"stopped": "false false false true", "deleted": "false false false false",
	}[record.State])
	equal(t, "it is listed under its state", strings.Contains(listed(up.Client, "/v1/sandboxes?limit=500&state="+record.State), s.ID), true)
	if record.State == "running" {
		s.Read("/kept").WantBody("data")
	}
	if record.State != "deleted" && record.Epoch < epochs[s.ID] {
		t.Fatalf("the epoch of %+v was %d", record, epochs[s.ID])
	}
	epochs[s.ID] = record.Epoch
}
