package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// browse runs a script that is about one sandbox.
func browse(t *testing.T, s *rig.Sandbox, script string, env ...string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(s.API("GET", "/logs?tail=40", "", "Accept", "text/plain").Body)
		}
	}()
	s.Client.Browse(script, nil, append(env, "SANDBOX="+s.ID)...)
}

// startDevServer copies a folder to /app in a new sandbox, and waits until its command listens.
func startDevServer(t *testing.T, up *rig.Up, folder, cmd, fields string, port int) *rig.Sandbox {
	addCodeInterpreter(t, up)
	s := up.Create(`"template": "code-interpreter", "persistent": true, "idle_timeout_seconds": 0, "cpu": 2, ` + fields)
	s.Write("/app.tar", rig.Run(t, "tar", "-c", "-C", rig.Path(folder), "."))
	s.Sh("mkdir /app && tar -xf /app.tar -C /app && rm /app.tar")
	s.Serve("cd /app; exec " + cmd)
	s.Sh(fmt.Sprintf("for i in $(seq 600); do curl -so /dev/null localhost:%d && exit; sleep 0.2; done; exit 1", port))
	return s
}

func TestViteInABrowser(t *testing.T) {
	up := rig.StartUp(t, "--hold", isolated.Stretch(5*time.Second).String())
	s := startDevServer(t, up, "e2e/apps/vite", "node_modules/.bin/vite", `"memory_mb": 768`, 5173)
	s.Act("hibernate")
	browse(t, s, "vite.js", fmt.Sprint("HOLD_SECONDS=", isolated.Stretch(5*time.Second).Seconds()))
}

func TestPrivatePreviewsInABrowserOverHTTPS(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t)
	s, neighbour := e.CreateApp(), e.CreateApp()
	s.API("DELETE", "/ports/3000", "").Want(200)
	s.API("PUT", "/services/second", `{"cmd": "/app -listen :4000"}`).Want(200)
	browse(t, s, "https.js", "OTHER_SITE="+e.url("other.example", "/"), "NEIGHBOUR="+e.url("3000-"+neighbour.ID+".preview.test", "/hello"))
}

// Browsers give cookies and headers by three sets of rules: for HTTPS, for localhost, and for any other name.
func TestShareLinksInABrowser(t *testing.T) {
	t.Parallel()
	const ports = `"memory_mb": 128, "ports": [{"port": 3000, "visibility": "public"}, {"port": 4000}]`
	e, local := startTLSEdge(t), rig.StartUp(t)
	browse(t, e.CreateApp(ports), "links.js", "TLS_PORT="+portOf(e.tlsAddress), "LOCAL_URL=http://"+local.Address, "LOCAL_SANDBOX="+local.CreateApp(ports).ID)
}

func TestVisitorsPagesInABrowser(t *testing.T) {
	t.Parallel()
	pages := filepath.Join(t.TempDir(), "pages.html")
	rig.Must(t, os.WriteFile(pages, []byte(`<!doctype html><title>Ours</title>{{with .Refresh}}<meta http-equiv="refresh" content="{{.}}">{{end}}<h1>Ours: {{.Kind}}</h1>`), 0o600))
	own, custom := rig.StartUp(t, "--hold", "1s"), rig.StartUp(t, "--hold", "1s", "--pages", pages)
	app := func(up *rig.Up) string {
		s := up.Create(`"memory_mb": 128, "persistent": true, "ports": [{"port": 3000, "visibility": "public", "rewrite_host": true}, {"port": 5432, "protocol": "tcp", "visibility": "public"}]`)
		program, err := os.ReadFile(rig.Path(".tools/guestapp"))
		rig.Must(t, err)
		s.API("PUT", "/fs?path=/app&mode=0755", string(program)).Want(200)
		return s.ID
	}
	own.Browse("pages.js", nil, "SANDBOX="+app(own), "CUSTOM_URL=http://"+custom.Address, "CUSTOM_SANDBOX="+app(custom))
}

func TestSocketIOInABrowser(t *testing.T) {
	t.Parallel()
	browse(t, startDevServer(t, rig.StartUp(t), "e2e/apps/socketio", "node server.js", `"memory_mb": 256`, 3000), "socketio.js")
}

func startLargeApp(t *testing.T) *rig.Up {
	if os.Getenv("ROUSE_TEST_APPS") == "" {
		t.Skip("NOT RUN: this installs Next.js and Jupyter; see `make test-apps`")
	}
	// Both treat names under localhost as a special case.
	return rig.StartUp(t, "--domain", "preview.test")
}

func TestDevServerNext(t *testing.T) {
	const fields = `"memory_mb": 2048, "env": {"NEXT_TELEMETRY_DISABLED": "1"}, "ports": [{"port": 3000, "rewrite_host": true}]`
	browse(t, startDevServer(t, startLargeApp(t), "e2e/apps/next", "node_modules/.bin/next dev", fields, 3000), "next.js")
}

func TestDevServerJupyter(t *testing.T) {
	const fields = `"memory_mb": 1024, "env": {"PYTHONPATH": "/app", "JUPYTER_PATH": "/app/share/jupyter", "JUPYTERLAB_DIR": "/app/share/jupyter/lab"},
		"ports": [{"port": 8888, "rewrite_host": true}]`
	s := startDevServer(t, startLargeApp(t), ".tools/jupyter", "python3 -m jupyterlab --allow-root --no-browser --IdentityProvider.token= --notebook-dir=/home", fields, 8888)
	browse(t, s, "jupyter.js")
}
