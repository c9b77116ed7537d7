package e2e

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// faultProxy stands between an SDK and the API. It also makes a folder's pages two entries long.
type faultProxy struct {
	api, control *httptest.Server

	mu            sync.Mutex // guards all below
	paths         []string
	fault, suffix string
	// upgraded are the WebSockets, which httptest does not keep track of.
	upgraded []net.Conn
}

func startFaultProxy(t *testing.T, up *rig.Up) *faultProxy {
	p := new(faultProxy)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: up.Address})
	proxy.ErrorLog, proxy.Transport = log.New(io.Discard, "", 0), &http.Transport{DisableKeepAlives: true}
	p.api = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "GET" && strings.HasSuffix(r.URL.Path, "/fs/dir") {
			r.URL.RawQuery += "&limit=2"
		}
		// net/http would close the body when the answer begins, perhaps before the proxy has seen its end.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.Header.Del("Expect")
		switch p.take(r.URL.Path) {
		case "busy":
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(503)
			fmt.Fprint(w, `{"type": "about:blank", "title": "", "status": 503, "detail": "waking", "code": "SANDBOX_WAKING", "retryable": true, "request_id": "1"}`)
		case "gateway":
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			w.Header().Set("Retry-After", "1")
			http.Error(w, "a load balancer's page", http.StatusServiceUnavailable)
		case "drop":
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	p.api.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateHijacked {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.upgraded = append(p.upgraded, conn)
		}
	}
	p.api.Start()
	p.control = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		suffix, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, p.do(r.URL.Path[1:], string(suffix)))
	}))
	t.Cleanup(func() {
		p.api.CloseClientConnections()
		p.api.Close()
		p.control.Close()
	})
	return p
}

// do cuts every connection, or sets a fault for the next path with a suffix. It returns how many such paths there have been.
func (p *faultProxy) do(action, suffix string) (seen int) {
	if action == "cut" {
		p.api.CloseClientConnections()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if action == "cut" {
		for _, conn := range p.upgraded {
			_ = conn.Close()
		}
	}
	p.fault, p.suffix = action, suffix
	for _, path := range p.paths {
		if strings.HasSuffix(path, suffix) {
			seen++
		}
	}
	return seen
}

func (p *faultProxy) take(path string) (fault string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paths = append(p.paths, path); strings.HasSuffix(path, p.suffix) {
		fault, p.fault = p.fault, ""
	}
	return fault
}

// testSDK runs an SDK's own tests and its example, from a project that has only its package installed.
func testSDK(t *testing.T, tests, example []string) {
	t.Parallel()
	registry := startRegistry(t)
	up := rig.StartUp(t, "--edge-ports", rig.Address(), "--registry", registry.host)
	proxy := startFaultProxy(t, up)
	env := []string{
		"ROUSE_URL=" + proxy.api.URL, "ROUSE_API_KEY=" + rig.Key, "FAULTS_URL=" + proxy.control.URL, "PYTHONDONTWRITEBYTECODE=1",
		"IMAGE=" + registry.publish("one", v1.Config{}, registry.putBytes(types.OCIUncompressedLayer, rootfsWith(t, "version", "one"))), "REGISTRY_PASSWORD=" + registryPassword,
		"ESCAPES_URL=" + startEscapingGuests(t), "ESCAPES=" + strings.Join(slices.Sorted(maps.Keys(escapes(""))), " "),
		"EXCLUDES=" + rig.Path("sdk/testdata/excludes.json"),
	}
	t.Log(wantSuccess(t, rig.Start(t, env, tests[0], tests[1:]...)))
	equal(t, "the example's output", wantSuccess(t, rig.Start(t, env, example[0], example[1:]...)), "hello\nfirst: 1\nafter a sleep: 2\nin a fork: 3\n")
	equal(t, "what they left", listed(up.Client, "/v1/sandboxes")+listed(up.Client, "/v1/snapshots"), "")
}

// projectPython returns a command line for the Python that has the SDK's package.
func projectPython(args ...string) []string {
	return append([]string{rig.Path(".tools/python-project/bin/python")}, args...)
}

func sdkPytest(file string) []string {
	return projectPython("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", rig.Path("sdk/python/tests/"+file))
}

func TestPythonSDK(t *testing.T) {
	testSDK(t, sdkPytest("test_sdk.py"), projectPython(rig.Path("examples/sleeping_worker.py")))
}

func TestAsyncPythonSDK(t *testing.T) {
	testSDK(t, sdkPytest("test_async.py"), projectPython(rig.Path("examples/sleeping_worker_async.py")))
}

func TestTypeScriptSDK(t *testing.T) {
	project := rig.Path(".tools/node-project")
	testSDK(t, []string{"node", "--expose-gc", "--test-reporter=spec", project + "/sdk.test.js"}, []string{"node", project + "/sleeping-worker.js"})
}

// testSDKsRunCode is a part of TestCodeInterpreter.
func testSDKsRunCode(t *testing.T, c *rig.Client) {
	env := []string{"ROUSE_URL=http://" + c.Address, "ROUSE_API_KEY=" + c.Key, "PYTHONDONTWRITEBYTECODE=1"}
	for _, tests := range [][]string{sdkPytest("test_code.py"), {"node", "--test-reporter=spec", rig.Path(".tools/node-project/code.test.js")}} {
		t.Log(wantSuccess(t, rig.Start(t, env, tests[0], tests[1:]...)))
	}
}

func TestReleasedPythonSDK(t *testing.T) {
	python, sdk := rig.Path(".tools/python-project/bin/python"), rig.Path(rig.Release+"/sdk/python")
	// PYTHONPATH comes before the installed package.
	released := []string{"env", "PYTHONPATH=" + sdk + "/src", python}
	equal(t, "the package under test", rig.Run(t, released[0], append(released[1:], "-B", "-c", "import rouse; print(end=rouse.__path__[0])")...), sdk+"/src/rouse")
	testSDK(t, slices.Concat(released, []string{"-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", sdk + "/tests"}), slices.Concat(released, []string{rig.Path(rig.Release + "/examples/sleeping_worker.py")}))
}
