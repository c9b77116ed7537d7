package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// browse runs one of the scripts that drive Chromium.
func browse(t *testing.T, s *rig.Sandbox, script string, env ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), isolated.Stretch(6*time.Minute))
	defer cancel()
	node := exec.CommandContext(ctx, "node", rig.Path("e2e/clients/"+script))
	node.Env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+t.TempDir(), "ROUSE_TEST_SCREENSHOTS="+os.Getenv("ROUSE_TEST_SCREENSHOTS"),
		"ROUSE_URL=http://"+s.Client.Address, "ROUSE_API_KEY="+rig.Key, "SANDBOX="+s.ID)
	if output, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s\n%s", script, err, output, s.API("GET", "/logs?tail=40", "", "Accept", "text/plain").Body)
	}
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

func TestDashboardInABrowser(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).Create(`"name": "site", "persistent": true, "ports": [{"port": 8000}],
		"metadata": {"note": "<img src=x onerror=\"alert(1)\">", "<b>bold</b>": ""},
		"services": [{"name": "web", "cmd": "echo the app >/home/index.html; exec httpd -f -p 8000 -h /home"}]`)
	browse(t, s, "dashboard.js")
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
