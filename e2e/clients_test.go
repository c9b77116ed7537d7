package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func wantSuccess(t *testing.T, p *rig.Process) string {
	t.Helper()
	equal(t, "the exit code", p.Wait(), 0)
	return p.Output()
}

func TestPandaStackSDKWorksUnchanged(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	env := []string{"PANDASTACK_API=http://" + up.Address, "PANDASTACK_API_KEY=" + rig.Key}
	equal(t, "its output", wantSuccess(t, rig.Start(t, env, "node", rig.Path("e2e/clients/pandastack.js"))), "all calls worked\n")
}

// testPandaStackPython is a part of TestCodeInterpreter, whose template the client uses by default.
func testPandaStackPython(t *testing.T, l lab) {
	l.Serve("echo first; echo second; exec sleep 600")
	rig.Eventually(t, "the service has written its lines", func() bool { return strings.Contains(l.API("GET", "/logs?stream=stdout", "").Body, "second") })
	env := []string{"PANDASTACK_API=http://" + l.Client.Address, "PANDASTACK_API_KEY=" + l.Client.Key, "SANDBOX=" + l.ID}
	// -I keeps the script's folder off the path, where the script would hide the package of the same name.
	equal(t, "its output", wantSuccess(t, rig.Start(t, env, rig.Path(".tools/python/bin/python"), "-I", rig.Path("e2e/clients/pandastack.py"))), "all calls worked\n")
}

// testExampleScripts is a part of TestCodeInterpreter.
func testExampleScripts(t *testing.T, c *rig.Client) {
	want := map[string]string{
		"code-interpreter.sh": "read Lisbon\nread Lisbon\nread Oslo\ntotals: {\"Lisbon\": 150, \"Oslo\": 80}\n",
		"fan-out.sh":          "00$ matches 1000\n^1.*1$ matches 1111\n^7 matches 11111\n",
	}
	scripts, _ := filepath.Glob(rig.Path("examples/*.sh"))
	equal(t, "the number of examples", len(scripts), len(want))
	for _, script := range scripts {
		output := wantSuccess(t, rig.Start(t, []string{"ROUSE_URL=http://" + c.Address, "ROUSE_API_KEY=" + c.Key}, script))
		equal(t, "the sorted output", strings.Join(slices.Sorted(strings.Lines(output)), ""), want[filepath.Base(script)])
		equal(t, "what it left", listed(c, "/v1/sandboxes")+listed(c, "/v1/snapshots"), "")
	}
}

// schemathesisConfig points the routes at things that exist, and those that do
// harm at spares. A 503 is judged afterwards, by its code. The endless
// streams are left to their own tests.
const schemathesisConfig = `
checks.not_a_server_error.expected-statuses = ["2xx", "4xx", 503]
generation.database = "none"
generation.with-security-parameters = false
dictionaries.commands.values = ["true", "echo é; exit 3"]
dictionaries.paths.values = ["/tmp", "/tmp/file", "/tmp/new"]
[parameters]
"path.id" = %[1]q
"path.snapshot_id" = %[3]q
"path.pid" = %[4]d
"query.path" = { dictionary = "paths", probability = 0.5 }
"query.follow" = false
"body.cmd" = { dictionary = "commands", probability = 0.7 }
"body.from" = { dictionary = "paths", probability = 0.7 }
"body.to" = { dictionary = "paths", probability = 0.7 }
[[operations]]
include-operation-id = "delete-sandbox"
parameters."path.id" = %[5]q
[[operations]]
include-operation-id = ["remove-file", "move-file", "stop-sandbox", "restart-sandbox"]
parameters."path.id" = %[2]q
[[operations]]
include-operation-id = ["set-lifecycle", "resume-sandbox", "wake-sandbox"]
parameters."path.id" = %[6]q
[[operations]]
include-operation-id = "watch-folder"
parameters."query.path" = "/none"
`

func TestSchemathesisFindsNoFault(t *testing.T) {
	up := rig.StartUp(t, "--memory-mb", "2048")
	create := func() *rig.Sandbox { return up.Create(`"memory_mb": 128, "persistent": true`) }
	s := create()
	s.Write("/tmp/file", "data")
	dir := t.TempDir()
	config := fmt.Appendf(nil, schemathesisConfig, s.ID, create().ID, s.Snapshot(), startProcess(s, `{"cmd": "cat"}`), create().ID, create().ID)
	rig.Must(t, os.WriteFile(filepath.Join(dir, "schemathesis.toml"), config, 0o600))
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: up.Address})
	proxy.ModifyResponse = func(resp *http.Response) error {
		if resp.StatusCode != http.StatusServiceUnavailable {
			return nil
		}
		// The host is small, and the calls fill it. Nothing else should be unavailable.
		body, err := io.ReadAll(resp.Body)
		if resp.Body = io.NopCloser(bytes.NewReader(body)); !bytes.Contains(body, []byte(`"HOST_FULL"`)) {
			t.Errorf("%s %s: %s", resp.Request.Method, resp.Request.URL, body)
		}
		return err
	}
	watched := httptest.NewServer(proxy)
	defer watched.Close()
	run := exec.CommandContext(t.Context(), rig.Path(".tools/python/bin/schemathesis"), "run", watched.URL+"/v1/openapi.json",
		"--header", "Authorization: Bearer "+rig.Key, "--seed", "1", "--max-examples", cmp.Or(os.Getenv("ROUSE_TEST_EXAMPLES"), "10"),
		"--phases", "coverage,fuzzing", "--request-timeout", "60", "--suppress-health-check", "all",
		"--checks", "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance")
	run.Dir, run.Env = dir, []string{"HOME=" + dir}
	output, err := run.CombinedOutput()
	t.Logf("%s", output)
	rig.Must(t, err)
}
