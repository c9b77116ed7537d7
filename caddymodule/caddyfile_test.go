package caddymodule

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
)

// file has an option of the rouse block on line 5, and a directive on line 9.
const file = "{\n\trouse {\n\t\tapi_key k\n\t\thost_secret {env.ROUSE_HOST_SECRET}\n\t\t%s\n\t}\n}\n:8080 {\n\t%s\n}\n"

func adapt(text string) ([]byte, error) {
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(text), map[string]any{"filename": "Caddyfile"})
	return config, err
}

// adapted returns the app and the handlers of a file with one site.
func adapted(t *testing.T, text string) (App, []json.RawMessage) {
	t.Helper()
	var config struct {
		Apps struct {
			Rouse App
			HTTP  struct {
				Servers map[string]struct {
					Routes []struct{ Handle []json.RawMessage }
				}
			}
		}
	}
	data, err := adapt(text)
	if err == nil {
		err = json.Unmarshal(data, &config)
	}
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	var handlers []json.RawMessage
	for _, route := range config.Apps.HTTP.Servers["srv0"].Routes {
		handlers = append(handlers, route.Handle...)
	}
	return config.Apps.Rouse, handlers
}

func wantRefusal(t *testing.T, text string, line int, mention string) {
	t.Helper()
	_, err := adapt(text)
	if err == nil || !strings.Contains(err.Error(), mention) || !regexp.MustCompile(fmt.Sprintf(`Caddyfile:%d\b`, line)).MatchString(err.Error()) {
		t.Errorf("want an error at line %d that mentions %q; got %v for:\n%s", line, mention, err, text)
	}
}

func writePages(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "pages.html")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEachGlobalOptionSetsItsField(t *testing.T) {
	pages := writePages(t, "<p>{{.Kind}}</p>")
	got, _ := adapted(t, fmt.Sprintf(file, `domain https://preview.example.com
		redis unix:///run/redis.sock
		HOLD 1.5S
		max_held_per_sandbox 7
		max_held 70
		pages `+pages+`
		cluster_tls {env.CERTIFICATES}
		cluster_listen :7070
		host_lease 1m
		subdomains pr-* Demo
		TCP_listen :5432 127.0.0.1:6379 {env.LISTEN}
		edge_ports 20000-24095`, "rouse_api"))
	want := App{
		Domain: "https://preview.example.com", Redis: "unix:///run/redis.sock", APIKey: "k", HostSecret: "{env.ROUSE_HOST_SECRET}",
		Hold: caddy.Duration(1500 * time.Millisecond), MaxHeldPerSandbox: 7, MaxHeld: 70, Pages: pages,
		ClusterTLS: "{env.CERTIFICATES}", ClusterListen: ":7070", HostLease: caddy.Duration(time.Minute),
		Subdomains: []string{"pr-*", "Demo"}, TCPListen: []string{":5432", "127.0.0.1:6379", "{env.LISTEN}"}, EdgePorts: "20000-24095",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestGlobalBlockDeclaresAppsThatHaveNoSite(t *testing.T) {
	const apps = "app db 5432 {\nimage postgres\nprotocol tcp\n}\nApp cache 6379 {\nimage redis\n}\nhold 1s"
	got, _ := adapted(t, fmt.Sprintf(file, apps, "rouse_api"))
	if len(got.Apps) != 2 || got.Apps[0].Sandbox.Ports[0].Protocol != "tcp" || got.Apps[1].Name != "cache" || got.Apps[1].Image != "redis" || got.Hold == 0 {
		t.Errorf("got %+v", got)
	}
	wantRefusal(t, fmt.Sprintf(file, strings.Replace(apps, "tcp", "udp", 1), "rouse_api"), 7, "protocol")
}

func TestDirectivesRunAfterCaddysOwnHandlers(t *testing.T) {
	for _, directive := range []string{"rouse_preview", "rouse_api", "rouse_domains", "rouse_app a 80"} {
		name := strings.Fields(directive)[0]
		_, handlers := adapted(t, fmt.Sprintf(file, "", directive+"\nvars a b\nrespond /closed 403"))
		if len(handlers) != 3 || !strings.Contains(string(handlers[2]), `"handler":"`+name+`"`) {
			t.Errorf("%s gave %s", name, handlers)
		}
	}
}

func TestFileSavedOnWindowsIsRead(t *testing.T) {
	app, _ := adapted(t, "\ufeff"+strings.ReplaceAll(fmt.Sprintf(file, "Domain Preview.Example.COM.", "rouse_preview"), "\n", "\r\n"))
	if app.Domain != "Preview.Example.COM." || app.APIKey != "k" {
		t.Errorf("got %+v", app)
	}
}

func TestBadCaddyfileNamesItsLine(t *testing.T) {
	for option, mention := range map[string]string{
		"hodl 10s": "hodl", "hold ten": "duration", "hold 0s": "duration", "hold": "one value", "hold 1s 2s": "one value", "host_lease 30": "duration",
		"max_held 0": "above 0", "max_held_per_sandbox many": "whole number", "domain a_b": "host name", "redis localhost:6379": "redis://",
		"api_key again": "twice", "cluster_listen 7070": "such as :7070", "cluster_tls " + t.TempDir(): "cluster_tls: ",
		"pages " + filepath.Join(t.TempDir(), "missing"): "no such file", "pages " + writePages(t, "\xff"): "UTF-8", "pages " + writePages(t, "{{.Kind"): "unclosed",
		"subdomains": "value", "subdomains pr-* a.b": "only letters", "subdomains a?b": "only letters", "tcp_listen": "value", "tcp_listen :1 :2-3": "such as :5432",
		"tcp_listen udp/:53": "such as :5432", "tcp_listen :0": "such as :5432", "edge_ports :20000-24096": "4096", "edge_ports :2-1": "range", "edge_ports :1 :2": "one value",
		"app": "name and a port", "app db 0": "port",
	} {
		wantRefusal(t, fmt.Sprintf(file, option, "rouse_api"), 5, mention)
	}
	for _, directive := range []string{"rouse_preview now", "rouse_api {\nhold 1s\n}", "rouse_domains on"} {
		wantRefusal(t, fmt.Sprintf(file, "", directive), 9+strings.Count(directive, "{"), "no options")
	}
	good := fmt.Sprintf(file, "", "rouse_api")
	for _, bad := range []struct {
		old, new string
		line     int
		mention  string
	}{
		{"api_key k", "", 2, "needs api_key"},
		{"api_key k", `api_key "a b"`, 3, "api_key: "},
		{"host_secret {env.ROUSE_HOST_SECRET}", "", 2, "needs host_secret"},
		{"{env.ROUSE_HOST_SECRET}", "short", 4, "16"},
		{"rouse {", "rouse now {", 2, "argument"},
		{"\t}\n}", "\t}\n\trouse\n}", 7, "already a rouse block"},
	} {
		wantRefusal(t, strings.Replace(good, bad.old, bad.new, 1), bad.line, bad.mention)
	}
	wantRefusal(t, ":8080 {\n\trouse_api\n}\n", 2, "needs a rouse block")
}
