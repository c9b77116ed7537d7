package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func processPath(pid int) string { return fmt.Sprint("/processes/", pid) }

func startProcess(s *rig.Sandbox, body string) int {
	var process struct{ PID int }
	s.API("POST", "/processes", body).Want(201).Decode(&process)
	return process.PID
}

// terminal is a client that is attached to a process.
type terminal struct {
	*websocket.Conn
	t   *testing.T
	ctx context.Context
	// offset is that of the next byte, and notes are the text messages other than offsets.
	offset                int
	stdout, stderr, notes string
}

func attach(t *testing.T, s *rig.Sandbox, pid, offset int) *terminal {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), isolated.Stretch(2*time.Minute))
	t.Cleanup(cancel)
	url := fmt.Sprintf("ws://%s/v1/sandboxes/%s%s/attach?offset=%d", s.Client.Address, s.ID, processPath(pid), offset)
	conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{ //nolint:bodyclose // The library closes it.
		HTTPClient: s.Client.HTTP, Subprotocols: []string{"rouse", "rouse.bearer." + s.Client.Key},
	})
	rig.Must(t, err)
	conn.SetReadLimit(-1)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return &terminal{Conn: conn, t: t, ctx: ctx}
}

func (c *terminal) read() error {
	kind, data, err := c.Read(c.ctx)
	var note struct {
		Type   string
		Offset int
	}
	switch {
	case err != nil:
	case kind == websocket.MessageBinary:
		*[]*string{&c.stdout, &c.stderr}[data[0]-1] += string(data[1:])
		c.offset += len(data) - 1
	case json.Unmarshal(data, &note) == nil && note.Type == "offset":
		c.offset = note.Offset
	default:
		c.notes += string(data)
	}
	return err
}

// await reads until the output or a note has text.
func (c *terminal) await(text string) {
	c.t.Helper()
	for !strings.Contains(c.stdout+c.stderr+c.notes, text) {
		if err := c.read(); err != nil {
			c.t.Fatalf("%v, waiting for %q in %.500q, %.500q, %q", err, text, c.stdout, c.stderr, c.notes)
		}
	}
}

func (c *terminal) wantClose(status websocket.StatusCode) {
	c.t.Helper()
	var err error
	for err == nil {
		err = c.read()
	}
	equal(c.t, fmt.Sprint("the close status in ", err), websocket.CloseStatus(err), status)
}

func (c *terminal) input(text string) {
	rig.Must(c.t, c.Write(c.ctx, websocket.MessageBinary, []byte(text)))
}

func (c *terminal) control(text string) {
	rig.Must(c.t, c.Write(c.ctx, websocket.MessageText, []byte(text)))
}

func TestTerminalResizesSignalsAndReplays(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"persistent": true, "memory_mb": 128`)
	pid := startProcess(s, `{"command": "sh", "pty": {"cols": 100, "rows": 30}}`)
	first := attach(t, s, pid, 0)
	first.input("stty size; tty; echo $TERM\n")
	first.await("30 100\r\n/dev/pts/0\r\nxterm-256color")
	first.control(`{"type": "resize", "cols": 80, "rows": 24}`)
	first.control(`{"type": "input", "data": "stty size; sleep 900; echo never$?\n"}`)
	first.await("24 80")
	rig.Eventually(t, "the sleep runs", func() bool { return s.Sh("pidof sleep || true") != "" })
	first.input("\x03")
	rig.Eventually(t, "Ctrl-C has ended it", func() bool { return s.Sh("pidof sleep || true") == "" })
	first.control(`{"type": "resize", "cols": 0}`)
	first.await("between 1 and 1000")
	first.control("ls")
	first.await("must be JSON")

	s.Sh("mkfifo /go")
	first.input("read x < /go; echo un$x\n")
	rig.Must(t, first.Close(websocket.StatusNormalClosure, ""))
	s.Sh("echo seen > /go")
	second, whole := attach(t, s, pid, first.offset), attach(t, s, pid, 0)
	for _, c := range []*terminal{second, whole} {
		c.await("unseen")
	}
	equal(t, "the two sessions make the whole", strings.HasPrefix(whole.stdout, first.stdout+second.stdout[:strings.Index(second.stdout, "unseen")]), true)

	// A silent terminal lets the sandbox sleep, and a key wakes it.
	s.Clocks(`"idle_timeout_seconds": 1`)
	s.Await("hibernated")
	s.Clocks(`"idle_timeout_seconds": 0`)
	second.input("echo a$((1+1))ke; exit 7\n")
	second.await("a2ke")
	whole.await(`{"type":"exit","exit_code":7,"timed_out":false}`)
	whole.wantClose(websocket.StatusNormalClosure)

	cut := attach(t, s, startProcess(s, `{"cmd": "cat", "pty": {"cols": 1, "rows": 1}}`), 0)
	s.API("DELETE", "", "").Want(204)
	cut.wantClose(websocket.StatusGoingAway)
}

func TestBackgroundProcesses(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create("")
	cat := startProcess(s, `{"cmd": "echo ready >&2; cat", "stdin": "first"}`)
	c := attach(t, s, cat, 0)
	bytes := string(noise(900_000))
	go c.input(bytes)
	c.await("first" + bytes)
	c.control(`{"type": "eof"}`)
	c.await(`"exit_code":0`)
	equal(t, "stderr", c.stderr, "ready\n")

	// A reader that keeps up misses nothing, and one that comes late is told where the output starts.
	flood := startProcess(s, `{"cmd": "read x; seq 700000"}`)
	c = attach(t, s, flood, 0)
	c.input("\n")
	c.wantClose(websocket.StatusNormalClosure)
	equal(t, "the lines", strings.Count(c.stdout, "\n"), 700000)
	late := attach(t, s, flood, 0)
	late.wantClose(websocket.StatusNormalClosure)
	equal(t, "the replay is the last MiB or so", late.offset == len(c.stdout) && strings.HasSuffix(c.stdout, late.stdout) && len(late.stdout)>>20 == 1, true)

	trapper := startProcess(s, `{"cmd": "trap 'echo got USR1' USR1; trap 'echo got HUP' HUP; echo set; while :; do sleep 0.05; done"}`)
	c = attach(t, s, trapper, 0)
	c.await("set")
	s.API("DELETE", processPath(trapper)+"?signal=sigusr1", "").Want(204)
	c.await("got USR1")
	c.control(`{"type": "signal", "signal": 1}`)
	c.await("got HUP")
	s.API("DELETE", processPath(trapper), "").Want(204)
	timed := startProcess(s, `{"cmd": "sleep 9", "timeout_seconds": 0.1}`)
	attach(t, s, timed, 0).await(`"timed_out":true`)
	running := startProcess(s, `{"command": "sleep", "args": ["900"]}`)

	type process struct {
		PID     int
		Running bool
		Exit    rig.Result
	}
	var list struct{ Items []process }
	s.API("GET", "/processes", "").Want(200).Decode(&list)
	equal(t, "the list", fmt.Sprint(list.Items), fmt.Sprint([]process{
		{PID: cat}, {PID: flood}, {PID: trapper, Exit: rig.Result{ExitCode: 137}}, {PID: timed, Exit: rig.Result{ExitCode: 137, TimedOut: true}}, {PID: running, Running: true},
	}))
	equal(t, "one process", strings.Contains(s.API("GET", processPath(running), "").Want(200).Body, `"cmd":"sleep 900"`), true)

	s.API("GET", processPath(1), "").WantProblem(404, "PROCESS_NOT_FOUND")
	s.API("DELETE", processPath(1), "").WantProblem(404, "PROCESS_NOT_FOUND")
	s.API("DELETE", processPath(running)+"?signal=LOUD", "").WantProblem(422, "INVALID_REQUEST", "signal")
	s.API("GET", processPath(1)+"/attach", "", "Upgrade", "websocket").WantProblem(404, "PROCESS_NOT_FOUND")
	s.API("GET", processPath(running)+"/attach", "").WantProblem(422, "INVALID_REQUEST", "WebSocket")
	s.API("POST", "/processes", `{"command": "nothing"}`).WantProblem(422, "INVALID_REQUEST", "nothing")
	s.API("POST", "/processes", `{"cmd": "sh", "pty": {}}`).WantProblem(422, "INVALID_REQUEST", "pty.cols")
}
