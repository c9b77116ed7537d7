package e2e

import (
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestRevokedKeyEndsItsCallsAndStreams(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	var key struct{ ID, Key string }
	up.API("POST", "/v1/keys", `{"workspace": "other"}`, "Idempotency-Key", "k").Want(201).Decode(&key)
	equal(t, "the keys", listed(up.Client, "/v1/keys"), key.ID)
	stored := rig.Run(t, "sh", "-c", "cat $0/redis/appendonlydir/*", up.Dir) + up.API("GET", "/v1/keys", "").Body
	equal(t, "Redis and the list have the key's ID and not its secret", strings.Contains(stored, key.ID) && !strings.Contains(stored, key.Key), true)

	s := up.As(key.Key).Create("")
	events, shell := s.Events("GET", "/events", ""), attach(t, s, startProcess(s, `{"cmd": "cat"}`), 0)
	exec := s.Events("POST", "/exec/stream", `{"cmd": "sleep 900"}`)
	up.API("DELETE", "/v1/keys/"+key.ID, "").Want(204)
	exec.Want("error", nil)
	s.API("GET", "", "").WantProblem(401, "UNAUTHORIZED")
	equal(t, "the stream's end", strings.Contains(events.Want("error", nil).Data, "UNAUTHORIZED"), true)
	shell.wantClose(websocket.StatusPolicyViolation)
	up.API("DELETE", "/v1/keys/"+key.ID, "").WantProblem(404, "NOT_FOUND")
	up.API("POST", "/v1/keys", `{"workspace": "a b"}`).WantProblem(422, "INVALID_REQUEST", "workspace")
}

func tokenFor(s *rig.Sandbox, body string) *rig.Client {
	var made struct{ Token string }
	s.API("POST", "/token", body).Want(201).Decode(&made)
	return s.Client.As(made.Token)
}

func TestTokenLastsForOneEpoch(t *testing.T) {
	t.Parallel()
	up, faults := startFaulty(t, t.TempDir())
	s := up.Create(`"persistent": true, "memory_mb": 128`)
	held := s.Via(tokenFor(s, ""))
	held.Write("/file", "data")
	shell := attach(t, held, startProcess(held, `{"cmd": "cat"}`), 0)
	s.Act("pause")
	held.Read("/file").WantBody("data")
	s.Fork(1)[0].Via(held.Client).Read("/file").WantProblem(404, "SANDBOX_NOT_FOUND")

	// Not even a call that comes during the hibernation wakes it.
	faults.Block("checkpoint")
	hibernate := background(func() rig.Reply { return s.API("POST", "/hibernate", "") })
	faults.AwaitEntered("checkpoint")
	during := background(func() rig.Reply { return held.Read("/file") })
	s.API("GET", "/lifecycle", "").Want(200)
	faults.Unblock("checkpoint")
	hibernate().Want(200)
	during().WantProblem(401, "TOKEN_VOID")
	shell.wantClose(websocket.StatusGoingAway)
	s.WantState("hibernated")

	for _, action := range []string{"resume", "restart", "stop"} {
		s.Act(action)
		held.Read("/file").WantProblem(401, "TOKEN_VOID")
		held = s.Via(tokenFor(s, ""))
		held.Read("/file").WantBody("data")
	}
	s.Via(up.As(held.Client.Key+"AAAA")).Read("/file").WantProblem(401, "UNAUTHORIZED", "not valid")
	s.API("POST", "/token", `{"ttl_seconds": 0}`).WantProblem(422, "INVALID_REQUEST", "ttl_seconds")
	brief := s.Via(tokenFor(s, `{"ttl_seconds": 1}`))
	rig.Eventually(t, "the token expires", func() bool { return strings.Contains(brief.Read("/file").Body, "expired") })
}

// together sends n requests at once.
func together(n int, send func() rig.Reply) []rig.Reply {
	replies := make([]rig.Reply, n)
	var senders sync.WaitGroup
	for i := range replies {
		senders.Go(func() { replies[i] = send() })
	}
	senders.Wait()
	return replies
}

func TestInterruptedRunIsNeverRepeated(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	run := func() rig.Reply {
		return up.API("POST", "/v1/sandboxes/run", `{"name": "job", "cmd": "touch /begun; sleep 900"}`, "Idempotency-Key", "job")
	}
	cut := background(run)
	rig.Eventually(t, "the command has begun", func() bool { return (&rig.Sandbox{Client: up.Client, ID: "job"}).Read("/begun").Status == 200 })
	up.Signal(syscall.SIGKILL)
	cut()
	up.Start()
	run().WantProblem(502, "BAD_GATEWAY", "interrupted")
}
