package up

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// client calls our own API, as a user would.
type client struct {
	url string
	key apiKey
}

func (c client) call(ctx context.Context, method, path string, body []byte, out any) error {
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("X-API-Key", c.key.secret)
	// The default transport would follow HTTP_PROXY to an address that is not loopback.
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return sandbox.ErrorFrom(resp)
	}
	if out == nil {
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(out)
}

// announce waits until sandboxes can be created, sets up the demo if asked to, and says what to try.
func announce(ctx context.Context, out io.Writer, o Options, c client) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		err := c.call(ctx, http.MethodGet, "/healthz", nil, nil)
		if err == nil {
			break
		} else if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("the edge did not become ready: %w", err)
		}
	}
	curl := fmt.Sprintf(`curl -H "X-API-Key: %s" %s/v1/sandboxes`, c.key.shown, c.url)
	text := fmt.Sprintf("\nRouse is running. Ctrl-C hibernates every sandbox and stops it.\n\n  API        %[1]s\n  Dashboard  %[1]s/dashboard\n  API key    %[2]s\n  Data       %[3]s\n", c.url, c.key.shown, o.dir)
	if o.sites.https {
		text += fmt.Sprintf("  Public API %s\n", strings.Replace(strings.Replace(o.domain, "*.", "", 1), "://", "://"+apiLabel+".", 1))
	}
	if !o.demo {
		_, err := fmt.Fprintf(out, "%s\nCreate a sandbox and run a command in it:\n\n  %s -d '{\"name\": \"first\"}'\n  %s/first/exec -d '{\"cmd\": \"uname -a\"}'\n\n", text, curl, curl)
		return err
	}
	url, err := c.ensureDemo(ctx)
	if err != nil {
		return fmt.Errorf("set up the demo: %w", err)
	}
	_, err = fmt.Fprintf(out, `%s  Demo       %[2]s

The demo counts its visits in memory, and hibernates after 10 idle seconds.
In another terminal:

  # Visit it, let it fall asleep, and visit again. Server-Timing shows the wake.
  curl %[2]s
  sleep 12; curl -i %[2]s

  # See its state, or put it to sleep yourself: pause, hibernate or stop.
  %[3]s/demo
  %[3]s/demo/stop -X POST

`, text, url, curl)
	return err
}

const demoRequest = `{"name": "demo", "persistent": true, "idle_timeout_seconds": 10, "memory_mb": 256, "ports": [{"port": 3000, "visibility": "public"}]}`

// ensureDemo returns the demo's URL. A demo that exists is left as it is, asleep or not.
func (c client) ensureDemo(ctx context.Context) (string, error) {
	const path = "/v1/sandboxes/demo"
	var demo struct {
		Ports    []struct{ URL string }
		Services []struct{}
	}
	err := c.call(ctx, http.MethodGet, path, nil, &demo)
	if sandbox.Is(err, sandbox.CodeNotFound) {
		err = c.call(ctx, http.MethodPost, "/v1/sandboxes", []byte(demoRequest), &demo)
	}
	if err != nil {
		return "", err
	}
	if len(demo.Ports) == 0 {
		return "", fmt.Errorf("a sandbox named demo exists and has no port; delete it, or start without --demo")
	}
	if len(demo.Services) > 0 {
		return demo.Ports[0].URL, nil
	}
	self, _ := os.Executable()
	program, err := os.ReadFile(filepath.Join(filepath.Dir(self), "rouse-demo"))
	if err != nil {
		return "", fmt.Errorf("`make build` puts rouse-demo beside rouse: %w", err)
	}
	if err := c.call(ctx, http.MethodPut, path+"/fs?path=/usr/local/bin/rouse-demo&mode=0755", program, nil); err != nil {
		return "", err
	}
	return demo.Ports[0].URL, c.call(ctx, http.MethodPut, path+"/services/counter", []byte(`{"cmd": "exec rouse-demo"}`), nil)
}
