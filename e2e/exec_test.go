package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestExec(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"env": {"A": "sandbox", "B": "sandbox"}`)
	for body, want := range map[string]rig.Result{
		`{"cmd": "echo out; echo err >&2; exit 3"}`:                    {Stdout: "out\n", Stderr: "err\n", ExitCode: 3},
		`{"command": "echo", "args": ["$A", "; é"]}`:                   {Stdout: "$A ; é\n"},
		`{"cmd": "echo $A $B $PWD", "cwd": "/tmp", "env": {"B": "b"}}`: {Stdout: "sandbox b /tmp\n"},
		`{"cmd": "cat"}`:                                    {},
		`{"cmd": "cat", "stdin": "in"}`:                     {Stdout: "in"},
		`{"cmd": "env | grep -c ROUSE"}`:                    {Stdout: "0\n", ExitCode: 1},
		`{"cmd": "kill 1; kill -INT 1; echo alive"}`:        {Stdout: "alive\n"},
		`{"cmd": "sleep 600 & echo started"}`:               {Stdout: "started\n"},
		`{"cmd": "sleep 601 & wait", "timeout_seconds": 1}`: {ExitCode: 137, TimedOut: true},
		`{"command": "nothing"}`:                            {Stderr: "run nothing: no such file or directory\n", ExitCode: 127},
		`{"cmd": "yes | head -c 9000000"}`:                  {Stdout: strings.Repeat("y\n", 4<<20), Truncated: true},
	} {
		equal(t, body, s.Exec(body), want)
	}
	equal(t, "the sleeps left running", s.Sh("ps -o args | grep -o 'sleep 60[0-9]$'"), "sleep 600")
	for body, mention := range map[string]string{`{}`: "cmd", `{"cmd": "a", "command": "b"}`: "both", `{"cmd": "true", "cwd": "/none"}`: "cwd"} {
		s.API("POST", "/exec", body).WantProblem(422, "INVALID_REQUEST", mention)
	}
}

// streamed runs a command through the stream, and returns its chunks and how it ended.
func streamed(s *rig.Sandbox, body string) (chunks []string, last rig.Event) {
	events := s.Events("POST", "/exec/stream", body)
	for last = events.Next(); last.Name == "stdout" || last.Name == "stderr"; last = events.Next() {
		chunks = append(chunks, last.Name+" "+last.Data)
	}
	events.Want("", nil)
	return chunks, last
}

func TestStreamedExec(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"memory_mb": 128`)
	var chunk struct{ Chunk string }

	// Each step waits for the test, so output arrives before the command ends, and the character is split across reads.
	// A FIFO serves one step: opened again while its last writer still holds it, it would read as ended.
	s.Sh("mkfifo /step0 /step1")
	events := s.Events("POST", "/exec/stream", rig.JSON("cmd", `printf 'a\342\202'; read x < /step0; printf '\254b'; read x < /step1; echo oops >&2; exit 3`))
	for step, want := range []string{"a", "€b"} {
		events.Want("stdout", &chunk)
		equal(t, "the chunk", chunk.Chunk, want)
		s.Sh(fmt.Sprint("echo > /step", step))
	}
	events.Want("stderr", &chunk)
	equal(t, "the exit", events.Want("exit", nil).Data, `{"exit_code":3,"timed_out":false}`)

	for body, want := range map[string]string{
		`{"cmd": "cat"}`:                               `{"exit_code":0,"timed_out":false}`,
		`{"cmd": "printf '\\377'"}`:                    `stdout {"chunk":"\ufffd","chunk_base64":"/w=="}{"exit_code":0,"timed_out":false}`,
		`{"cmd": "sleep 900", "timeout_seconds": 0.1}`: `{"exit_code":137,"timed_out":true}`,
		`{"command": "nothing"}`:                       `stderr {"chunk":"run nothing: no such file or directory\n"}{"exit_code":127,"timed_out":false}`,
	} {
		chunks, last := streamed(s, body)
		equal(t, body, strings.Join(chunks, "")+last.Data, want)
	}
	chunks, _ := streamed(s, rig.JSON("cmd", "head -c 9000000 /dev/zero | tr '\\0' x"))
	equal(t, "the bytes past the buffered limit", strings.Count(strings.Join(chunks, ""), "x"), 9000000)
	s.API("POST", "/exec/stream", `{"cmd": "true", "cwd": "/none"}`).WantProblem(422, "INVALID_REQUEST", "cwd")
	s.API("POST", "/exec/stream", `{}`).WantProblem(422, "INVALID_REQUEST", "cmd")

	events = s.Events("POST", "/exec/stream", rig.JSON("cmd", "echo on; sleep 700"))
	events.Want("stdout", nil)
	events.Close()
	rig.Eventually(t, "a hang-up ends the command", func() bool { return s.Sh("pidof sleep || true") == "" })

	events = s.Events("POST", "/exec/stream", rig.JSON("cmd", "sleep 700"))
	s.Act("stop")
	var failure struct{ Error, Code string }
	events.Want("error", &failure)
	equal(t, "the error", failure.Code+": "+failure.Error, "SANDBOX_INTERRUPTED: the request was cut, because the sandbox was asked to stop")
}

func TestTimeoutEndsTheWholeTree(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"memory_mb": 128`)
	s.Sh("sleep 800 > /dev/null 2>&1 &")
	// Grandchildren in the group, in a session of their own, orphaned, and without the environment.
	const tree = `sh -c 'sleep 801 & wait' & setsid sleep 802 & (setsid sleep 803 > /dev/null 2>&1 &); env -i setsid sleep 804 & wait`
	var process struct{ PID int }
	s.API("POST", "/processes", rig.JSON("cmd", tree)).Want(201).Decode(&process)
	sleepers := func() string { return s.Sh("ps -o args | grep -o '^sleep 80.' | sort | xargs") }
	rig.Eventually(t, "all have started", func() bool { return sleepers() == "sleep 800 sleep 801 sleep 802 sleep 803 sleep 804" })
	s.API("DELETE", processPath(process.PID), "").Want(204)
	equal(t, "the result", s.Exec(`{"timeout_seconds": 1, `+rig.JSON("cmd", tree)[1:]), rig.Result{ExitCode: 137, TimedOut: true})
	rig.Eventually(t, "only the bystander is left", func() bool { return sleepers() == "sleep 800" })
}

func TestJobThatExhaustsMemoryIsToldSo(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"memory_mb": 128, "persistent": true, "services": [{"name": "small", "cmd": "sleep 999"}]`)
	for _, action := range []string{"resume", "hibernate"} {
		s.Act(action)
		epoch := s.Act("resume").Epoch
		equal(t, "one large process", s.Exec(`{"cmd": "exec tail /dev/zero"}`), rig.Result{ExitCode: 137, OutOfMemory: true})
		// Linux would refuse a buffer that is larger than all the memory, and kill nothing.
		equal(t, "one large read", s.Exec(`{"cmd": "read _ kb _ </proc/meminfo; exec dd if=/dev/zero of=/dev/null bs=$((kb - 4096))k count=1"}`), rig.Result{ExitCode: 137, OutOfMemory: true})
		for _, hog := range []string{"dd if=/dev/zero of=/dev/null bs=40M count=20", "tail /dev/zero", `awk 'BEGIN { for (s = "x"; ; s = s s) {} }'`} {
			many := s.Exec(rig.JSON("cmd", `for i in 1 2 3 4 5 6; do `+hog+` & all="$all $!"; done; for pid in $all; do wait $pid || code=$?; done; exit $code`))
			equal(t, "six of "+hog+": "+many.Stderr, many.ExitCode != 0 && many.OutOfMemory, true)
		}
		full := s.Exec(`{"cmd": "cat /dev/zero >/dev/shm/full; code=$?; rm /dev/shm/full; exit $code"}`)
		equal(t, "a full /dev/shm: "+full.Stderr, strings.Contains(full.Stderr, "No space left"), true)
		equal(t, "another failure", s.Exec(`{"cmd": "exit 3"}`), rig.Result{ExitCode: 3})
		equal(t, "the epoch", s.Record().Epoch, epoch)
	}
	s.API("PUT", "/services/large", `{"cmd": "tail /dev/zero"}`).Want(200)
	var list struct {
		Services []struct {
			Restarts int
			LastExit string `json:"last_exit"`
		}
	}
	rig.Eventually(t, "the service's last exit says why", func() bool {
		s.API("GET", "/services", "").Want(200).Decode(&list)
		return strings.HasPrefix(list.Services[0].LastExit, "exit code 137: the sandbox ran out of memory")
	})
	equal(t, "the small service's restarts", list.Services[1].Restarts, 0)
}

func TestRun(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	var ran struct {
		Sandbox rig.Record
		Result  rig.Result
	}
	up.API("POST", "/v1/sandboxes/run", `{"name": "run", "env": {"A": "b"}, "cmd": "cat; echo $A > /kept; exit 4", "stdin": "in"}`).Want(201).Decode(&ran)
	equal(t, "the result", ran.Result, rig.Result{Stdout: "in", ExitCode: 4})
	(&rig.Sandbox{Client: up.Client, ID: "run"}).Read("/kept").WantBody("b\n")
	up.API("POST", "/v1/sandboxes/run", `{}`).WantProblem(422, "INVALID_REQUEST", "cmd")
	up.API("POST", "/v1/sandboxes/run", `{"cmd": "true", "ttl_seconds": "1"}`).WantProblem(422, "INVALID_REQUEST", "ttl_seconds must")
	up.API("POST", "/v1/sandboxes/run", `{"cmd": "true", "cwd": "/none"}`).WantProblem(422, "INVALID_REQUEST", "cwd")
	equal(t, "the sandboxes left", listed(up.Client, "/v1/sandboxes"), ran.Sandbox.ID)
}

func TestSandboxRecoversFromMemoryThatNoKillCanFree(t *testing.T) {
	if rig.OnFirecracker {
		t.Skip("NOT RUN: Linux limits the size of /dev")
	}
	t.Parallel()
	s := rig.StartUp(t).Create(`"memory_mb": 128, "persistent": true`)
	s.API("POST", "/exec", `{"cmd": "exec cat /dev/zero >/dev/full-of-zeros"}`)
	rig.Eventually(t, "a command runs", func() bool {
		reply := s.API("POST", "/exec", `{"cmd": "echo works"}`)
		return reply.Status == 200 && strings.Contains(reply.Body, "works")
	})
}
