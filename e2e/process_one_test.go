package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func createWithEntrypoint(up *rig.Up, script, settings string) *rig.Sandbox {
	return up.Create(fmt.Sprintf(`"entrypoint": true, "persistent": true, "memory_mb": 128, "ports": [{"port": 3000, "visibility": "public"}],
		"overrides": {"entrypoint": ["sh", "-c", %q], %s}`, script, settings))
}

func awaitLog(t *testing.T, s *rig.Sandbox, text string) {
	t.Helper()
	rig.Eventually(t, "the log has "+text, func() bool { return strings.Contains(s.API("GET", "/logs", "", "Accept", "text/plain").Body, text) })
}

func TestEntrypointIsProcessOne(t *testing.T) {
	t.Parallel()
	s := createWithEntrypoint(rig.StartUp(t), `trap 'echo reloaded' HUP; trap 'exit 3' TERM; echo $$ >/tmp/pid
		(exec >/dev/null; echo through proc >/proc/1/fd/1)
		httpd -f -p 3000 -h /tmp & echo $! >/tmp/child; while :; do sleep 0.1; done`,
		`"user": "nobody", "ready_cmd": "kill -0 $(cat /tmp/child) && grep CapBnd /proc/self/status >/tmp/checked"`)
	s.Get("/pid").WantBody("1\n")
	awaitLog(t, s, "through proc")
	bounds := s.Sh("grep CapBnd /proc/self/status")
	equal(t, "the check's capabilities", s.Sh("cat /tmp/checked"), bounds)
	equal(t, "the server's capabilities", s.Sh("grep CapBnd /proc/$(pidof httpd)/status"), bounds)
	equal(t, "what the child's ID means outside", s.Sh("kill -0 $(cat /tmp/child) 2>/dev/null || echo nothing"), "nothing")
	equal(t, "a stranger can read the kernel's command line", s.Exec(`{"user": "nobody", "cmd": "grep SECRET /proc/$(pidof httpd)/root/proc/cmdline"}`).ExitCode == 0, false)

	s.Sh("sleep 9999 >/dev/null 2>&1 & echo $! >/outsider")
	s.Act("hibernate")
	equal(t, "the exit code of a signal from its user", s.Exec(`{"user": "nobody", "cmd": "kill -HUP $(cat /tmp/pid) && kill -KILL 1"}`).ExitCode, 0)
	awaitLog(t, s, "reloaded")
	s.Sh("rm /tmp/pid; kill 1")
	awaitLog(t, s, "exit code 3")
	rig.Eventually(t, "it is process 1 again", func() bool { return s.Get("/pid").Body == "1\n" })
	s.Sh("kill -0 $(cat /outsider)")
	equal(t, "the epoch", s.Record().Epoch, 2)
}

func TestProcessOneIsASettingOfEveryService(t *testing.T) {
	t.Parallel()
	s := createWithEntrypoint(rig.StartUp(t), `echo "entry point: $(($$ > 1))"; exec sleep 999`, `"pid_namespace": "shared"`)
	awaitLog(t, s, "entry point: 1")
	s.API("PUT", "/services/one", `{"cmd": "sleep 9", "pid_namespace": "host"}`).WantProblem(422, "INVALID_REQUEST", "private or shared")
	s.API("PUT", "/services/one", `{"cmd": "/no/such/program", "pid_namespace": "private"}`).Want(200)
	awaitLog(t, s, "not found")
	s.API("PUT", "/services/one", `{"cmd": "echo service: $$.; exec sleep 999", "pid_namespace": "private", "stop_timeout_seconds": 45}`).Want(200)
	awaitLog(t, s, "service: 1.")
	// The kernel discards SIGTERM for this sleep.
	began := time.Now()
	s.API("DELETE", "/services/one", "").Want(200)
	equal(t, "the removal waited out the stop timeout", time.Since(began) >= 45*time.Second, false)
	equal(t, "the sleeps left", s.Sh("pidof sleep | wc -w"), "1")
}

func TestDockerDaemonIsRefusedByNameOnGVisor(t *testing.T) {
	t.Parallel()
	if rig.OnFirecracker {
		t.Skip("NOT RUN: Docker works on Firecracker; see TestDockerImage")
	}
	s := rig.StartUp(t).Create(`"memory_mb": 128`)
	s.Sh(`printf '#!/bin/sh\necho ran' >/bin/dockerd; chmod +x /bin/dockerd`)
	for _, body := range []string{`{"cmd": "dockerd --debug"}`, `{"command": "dockerd"}`} {
		result := s.Exec(body)
		equal(t, "the result of "+body, fmt.Sprint(result.ExitCode, result.Stdout, strings.Contains(result.Stderr, "needs a host with the Firecracker runtime")), "1true")
	}
	equal(t, "what asking for its version does", s.Sh("dockerd --version"), "ran")
}
