package machinetest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// AppPort is the one port, apart from the agent's, on which every guest of a Fake listens. Its app has three paths:
//
//	/hello   answers "hello"
//	/count   adds one to a counter in the guest's memory, and answers with it
//	/hang    sends its header if the query is "stream", or else writes the file /hanging, and then waits for the client to leave
const AppPort = 3000

// fakeDisk is what outlives a stop.
type fakeDisk struct {
	Runs  int
	Files map[string]string
}

// fakeMemory is what only a memory image keeps.
type fakeMemory struct {
	Runs, Count, LastPID int
	Secret               string
}

// fakeGuest is an agent and an app on loopback listeners.
type fakeGuest struct {
	runtime  *Fake
	diskPath string
	ports    map[int]*httptest.Server
	life     context.Context
	end      func()     // needs the runtime's lock
	changed  *sync.Cond // of paused or life

	// The runtime's lock guards these.
	paused bool
	disk   fakeDisk
	memory fakeMemory
}

func (g *fakeGuest) boot() {
	life, cancel := context.WithCancel(context.Background())
	g.life, g.changed = life, sync.NewCond(&g.runtime.mu)
	g.ports = map[int]*httptest.Server{sandbox.AgentPort: httptest.NewServer(g.agent()), AppPort: httptest.NewServer(g.app())}
	g.end = func() {
		cancel()
		g.changed.Broadcast()
		for _, server := range g.ports {
			_ = server.Config.Close() // This cuts the connections, where the server's own Close would wait for them.
		}
	}
}

// step runs fn as the guest would: not while it is paused, and never once it has ended.
func (g *fakeGuest) step(fn func()) {
	g.runtime.locked(func() {
		for g.paused && g.life.Err() == nil {
			g.changed.Wait()
		}
		if g.life.Err() != nil {
			panic(http.ErrAbortHandler)
		}
		fn()
	})
}

func (g *fakeGuest) app() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/hello", func(w http.ResponseWriter, _ *http.Request) { g.step(func() { fmt.Fprint(w, "hello") }) })
	mux.HandleFunc("/count", func(w http.ResponseWriter, _ *http.Request) {
		g.step(func() { g.memory.Count++; fmt.Fprint(w, g.memory.Count) })
	})
	mux.HandleFunc("/hang", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "stream" {
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Cache-Control", "no-cache")
			_ = http.NewResponseController(w).Flush()
		} else {
			_ = g.write("/hanging", "") // A test that waits for the file notices a failure.
		}
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	})
	return mux
}

func (g *fakeGuest) write(path, content string) (err error) {
	g.step(func() {
		g.disk.Files[path] = content
		err = save(g.diskPath, g.disk)
	})
	return err
}

// run stands in for a shell. It knows `echo TEXT`, `touch PATH`, `random`, `yes BYTES`, and `hang`, which lasts until ctx ends.
// Any other command succeeds with no output.
func (g *fakeGuest) run(ctx context.Context, line string) (stdout []byte, err error) {
	switch command, argument, _ := strings.Cut(line, " "); command {
	case "echo":
		stdout = []byte(argument + "\n")
	case "touch":
		err = g.write(argument, "")
	case "random":
		stdout = []byte(rand.Text())
	case "yes":
		var size int
		size, err = strconv.Atoi(argument)
		stdout = []byte(strings.Repeat("y\n", size/2))
	case "hang":
		<-ctx.Done()
		err = ctx.Err()
	}
	return stdout, err
}

// agent serves the part of the agent's protocol that needs no relay.
func (g *fakeGuest) agent() http.Handler {
	mux := http.NewServeMux()
	// A route's answer is sent as JSON, unless it is nil.
	route := func(pattern string, serve func(w http.ResponseWriter, r *http.Request, body []byte) (any, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var answer any
			body, err := io.ReadAll(r.Body)
			g.step(func() {
				if r.Header.Get("Authorization") != "Bearer "+g.memory.Secret {
					err = sandbox.Errorf(sandbox.CodeUnauthorized, "wrong agent secret")
				}
			})
			if err == nil {
				answer, err = serve(w, r, body)
			}
			if err != nil {
				sandbox.ProblemFor(err, "").Write(w)
			} else if answer != nil {
				_ = json.NewEncoder(w).Encode(answer) // The host may have gone.
			}
		})
	}
	for pattern, answer := range map[string]any{
		"PUT /config": nil, "POST /sync": nil, "POST /shutdown": nil, "POST /ping": sandbox.AgentFeatures,
		"POST /logs": []sandbox.LogLine{}, "POST /inspect": sandbox.Inside{Listening: []int{AppPort}},
	} {
		route(pattern, func(http.ResponseWriter, *http.Request, []byte) (any, error) { return answer, nil })
	}
	route("PUT /secret", func(_ http.ResponseWriter, _ *http.Request, body []byte) (_ any, err error) {
		g.step(func() { err = json.Unmarshal(body, &g.memory.Secret) })
		return nil, err
	})
	route("POST /exec", func(_ http.ResponseWriter, r *http.Request, body []byte) (any, error) {
		stdout, err := g.run(r.Context(), commandIn(body))
		return sandbox.ExecResult{Stdout: stdout}, err
	})
	route("POST /exec/stream", func(w http.ResponseWriter, r *http.Request, body []byte) (any, error) {
		outputs := json.NewEncoder(w)
		_, _ = outputs.Encode(sandbox.Output{}), http.NewResponseController(w).Flush() // The command has started.
		stdout, err := g.run(r.Context(), commandIn(body))
		if err != nil {
			panic(http.ErrAbortHandler) // It is too late for an error's status.
		}
		_ = outputs.Encode(sandbox.Output{Stream: sandbox.Stdout, Data: stdout})
		return sandbox.Output{Exit: new(sandbox.Exit)}, nil
	})
	route("POST /processes", func(_ http.ResponseWriter, _ *http.Request, body []byte) (any, error) {
		process := sandbox.Process{Cmd: commandIn(body), Running: true}
		g.step(func() { g.memory.LastPID++; process.PID = g.memory.LastPID })
		return process, nil
	})
	route("PUT /fs", func(_ http.ResponseWriter, r *http.Request, body []byte) (any, error) {
		return sandbox.WrittenFile{}, g.write(r.URL.Query().Get("path"), string(body))
	})
	route("GET /fs", func(w http.ResponseWriter, r *http.Request, _ []byte) (any, error) {
		var content string
		var exists bool
		if g.step(func() { content, exists = g.disk.Files[r.URL.Query().Get("path")] }); !exists {
			return nil, sandbox.Errorf(sandbox.CodeFileNotFound, "there is no such file")
		}
		fmt.Fprint(w, content)
		return nil, nil
	})
	return mux
}

func commandIn(body []byte) string {
	var exec sandbox.Exec
	_ = json.Unmarshal(body, &exec) // The edge has checked it.
	return exec.Cmd
}
