package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// app is a server that answers `hello` on port 3000.
type app struct {
	name, template string
	// file, in the checkout, is /app in the guest.
	file, command string
}

const interpreters = "code-interpreter"

var apps = map[string]app{
	"go":     {"Go", "base", ".tools/guestapp", "/app"},
	"python": {"Python", interpreters, "e2e/bench/hello.py", "/usr/bin/python3 /app"},
	"node":   {"Node", interpreters, "e2e/bench/hello.cjs", "/usr/bin/node /app"},
}

// holders are apps that hold as many megabytes of data as their last argument says. Their file is in the guest's root.
var holders = map[string]app{
	"python":   {"Python", "debian", "e2e/bench/hello.py", "exec python3 /hello.py"},
	"node":     {"Node", "debian", "e2e/bench/hello.cjs", "exec node --max-old-space-size=4096 /hello.cjs"},
	"java":     {"Java", "debian", "e2e/bench/Hello.java", "javac /Hello.java && exec java -XX:MaxRAMPercentage=50 -cp / Hello"},
	"postgres": {"PostgreSQL", "debian", "e2e/bench/hello_postgres.py", "exec python3 /hello_postgres.py"},
}

// guest is an app in one of Rouse's sandboxes.
type guest struct {
	*rig.Sandbox
	site
	b   *bench
	up  *rig.Up
	app app
	// hostDir is the folder of its host, if that is not up.
	hostDir string
}

// startUp runs `rouse up` as users do. The rig would have Firecracker boot every new sandbox.
func startUp(b *bench) *rig.Up { return rig.StartUp(b, "--cold-boot=false") }

const small = `"memory_mb": 256, "persistent": true, "idle_timeout_seconds": 0, "ports": [{"port": 3000, "visibility": "public"}, {"port": 3001, "visibility": "public"}]`

func startGuest(b *bench, up *rig.Up, a app) guest {
	if a.template == interpreters && up.API("GET", "/v1/templates/"+interpreters, "").Status != http.StatusOK {
		addTemplate(b, up.Client, interpreters, ".tools/code-interpreter.tar")
	}
	program, err := os.ReadFile(rig.Path(a.file))
	rig.Must(b, err)
	g := guest{b: b, up: up, app: a}.in(up.Create(small + `, "template": "` + a.template + `"`))
	g.API("PUT", "/fs?path=/app&mode=0755", string(program)).Want(http.StatusOK)
	g.Serve("exec " + a.command)
	g.Act("restart") // It is now as fresh as a bare guest.
	g.request()
	return g
}

func addTemplate(b *bench, c *rig.Client, name, archive string) {
	rig.Run(b, "env", "ROUSE_URL=http://"+c.Address, "ROUSE_API_KEY="+rig.Key, rig.Path("bin/rouse"), "template", "add", name, rig.Path(archive))
}

// in returns the same app in another sandbox.
func (g guest) in(s *rig.Sandbox) guest {
	g.Sandbox = s
	g.site = g.port(3000)
	return g
}

func (g guest) port(number int) site {
	return site{g.Client.Address, strings.TrimPrefix(g.URL(number, ""), "http://")}
}

func (g guest) request() { rig.Must(g.b, g.answer()) }

// wakeFrom returns a side that puts the guest to sleep with an action, and times a request.
func (g guest) wakeFrom(action string) func() float64 {
	return func() float64 {
		g.Act(action)
		return timed(g.request)
	}
}

func (g guest) delete() { g.API("DELETE", "", "").Want(http.StatusNoContent) }

// runFile returns a path in the run folder of the guest's machine.
func (g guest) runFile(name string) string {
	if g.hostDir == "" {
		g.hostDir = filepath.Join(g.up.Dir, "host")
	}
	return filepath.Join(rig.RunDir(g.b, g.hostDir), g.ID, name)
}
