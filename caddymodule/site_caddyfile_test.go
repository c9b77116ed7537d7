package caddymodule

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// site returns a file in which a rouse_app block has these lines, from line 10 on.
func site(lines string) string { return fmt.Sprintf(file, "", "rouse_app a 80 {\n"+lines+"\n}") }

// field returns what a handler's JSON has at a path such as sandbox.cpu, with the keys of its objects sorted.
func field(t *testing.T, handler json.RawMessage, path string) string {
	t.Helper()
	var value any
	if err := json.Unmarshal(handler, &value); err != nil {
		t.Fatal(err)
	}
	for name := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	data, _ := json.Marshal(value)
	return string(data)
}

func TestEachSiteOptionSetsItsField(t *testing.T) {
	for _, c := range []struct{ lines, path, want string }{
		{"", "name", `"a"`},
		{"", "port", `80`},
		{"workspace team", "workspace", `"team"`},
		{"workspace team", "sandbox", `null`}, // Any other option declares the sandbox.
		{"template node", "sandbox.template", `"node"`},
		{"image nginx:1", "image", `"nginx:1"`},
		{"entrypoint off", "entrypoint", `false`},
		{"Entrypoint ON", "entrypoint", `true`},
		{"service web \"httpd -f\" /srv\nservice job work", "sandbox.services", `[{"cmd":"httpd -f","cwd":"/srv","name":"web"},{"cmd":"work","name":"job"}]`},
		{"env A 1\nenv B {env.B}", "sandbox.env", `{"A":"1","B":"{env.B}"}`},
		{"cpu 0.5", "sandbox.cpu", `0.5`},
		{"memory_mb 256", "sandbox.memory_mb", `256`},
		{"disk_gb 20", "sandbox.disk_gb", `20`},
		{"ignore path /health method GET status 204\nignore user_agent bot", "sandbox.ignore", `[{"method":"GET","path":"/health","status":204},{"user_agent":"bot"}]`},
		{"ignore websocket_protocol vite-ping", "sandbox.ignore", `[{"websocket_protocol":"vite-ping"}]`},
		{"before_sleep \"save all\" 20s", "sandbox.before_sleep", `{"cmd":"save all","timeout_seconds":20}`},
		{"after_wake load", "sandbox.after_wake.cmd", `"load"`},
		{
			"protocol h2c\nvisibility public\nrewrite_host\nrefuse_loopback", "sandbox.ports",
			`[{"port":80,"protocol":"h2c","refuse_loopback":true,"rewrite_host":true,"visibility":"public"}]`,
		},
		{"after_wake load 5s app", "sandbox.after_wake.user", `"app"`},
		{"ready_path /health", "sandbox.ports", `[{"port":80,"ready_path":"/health"}]`},
		{
			"program sh -c\ncommand \"a b\"\nuser app:staff\nstop_signal INT\nstop_timeout 30s\nready_cmd none", "sandbox.overrides",
			`{"cmd":["a b"],"entrypoint":["sh","-c"],"ready_cmd":"none","stop_signal":"INT","stop_timeout_seconds":30,"user":"app:staff"}`,
		},
		{"idle_timeout 5M", "sandbox.idle_timeout_seconds", `300`},
		{"idle_timeout 0", "sandbox.idle_timeout_seconds", `0`},
		{"idle_action pause", "sandbox.idle_action", `"pause"`},
		{"busy_cpu 0.25", "sandbox.busy_cpu", `0.25`},
		{"after_wake load 5s app web", "sandbox.after_wake.service", `"web"`},
		{"network Shop", "sandbox.network", `"Shop"`},
		{"volume /a /b\nvolume /c", "sandbox.volumes", `["/a","/b","/c"]`},
		{"upgrade ON", "upgrade", `true`},
		{"subdomain pr-1", "sandbox.ports", `[{"port":80,"subdomain":"pr-1"}]`},
		{"protocol tcp\nvisibility public\nedge_port 20000", "sandbox.ports", `[{"edge_port":20000,"port":80,"protocol":"tcp","visibility":"public"}]`},
		{
			"edge_port Any\nallow_from 10.0.0.0/8 ::1\nanswer_wait 2m\nvisibility public\nprotocol tcp", "sandbox.ports",
			`[{"allow_from":["10.0.0.0/8","::1"],"answer_wait_seconds":120,"edge_port":-1,"port":80,"protocol":"tcp","visibility":"public"}]`,
		},
		{
			"schedule a \"30 2 * * *\" \"dump all\" Time_Zone Europe/Berlin user app service web timeout 5m\nschedule b @daily x", "sandbox.schedules",
			`[{"cmd":"dump all","cron":"30 2 * * *","name":"a","service":"web","time_zone":"Europe/Berlin","timeout_seconds":300,"user":"app"},{"cmd":"x","cron":"@daily","name":"b"}]`,
		},
		// A setting that is left out is given its default, so that removing its line resets it.
		{"cpu 1", "sandbox.idle_timeout_seconds", `300`},
		{"cpu 1", "sandbox.idle_action", `"hibernate"`},
		{"cpu 1", "sandbox.busy_cpu", `0`},
		{"cpu 1", "sandbox.ignore", `[]`},
		{"cpu 1", "sandbox.schedules", `[]`},
		{"cpu 1", "sandbox.network", `""`},
	} {
		_, handlers := adapted(t, site(c.lines))
		if got := field(t, handlers[0], c.path); got != c.want {
			t.Errorf("%q: %s is %s; want %s", c.lines, c.path, got, c.want)
		}
	}
}

func TestBadSiteNamesItsLine(t *testing.T) {
	for line, mention := range map[string]string{
		"user a:b:c": "a name or a UID", "stop_signal SIGNOPE": "TERM", "stop_timeout 2m": "45", "ready_path health": "/health", "command": "words",
		"servce a b": "servce", "service web": "shell line", "service web httpd -f": "quotes", "memory_mb 1g": "whole number", "memory_mb 64": "128",
		"idle_timeout 5": "duration", "idle_action nap": "hibernate", "ignore agent x": "user_agent", "ignore path health": "start with /",
		"cpu NaN": "number", "protocol grpc": "h2c", "image a": "not both", "template again": "twice",
		"workspace a/b": "workspace", "entrypoint yes": "on or off", "env A": "a name and a value", "env A=B c": "env", "disk_gb 15": "disk_gb",
		"ignore path /a path /b": "each once", "ignore path /a method": "with a value", "ignore path /a status ok": "whole number",
		"before_sleep save 1500ms": "whole seconds", "after_wake": "shell line", "visibility open": "public", "rewrite_host on": "no value",
		"refuse_loopback on": "no value", "busy_cpu 100": "64", "busy_cpu half": "number", "ttl 1h": "unknown rouse_app option",
		"volume data": "/data", "upgrade yes": "on or off", "subdomain a.b": "subdomain", "network a/b": "network", "edge_port some": "whole number", "edge_port 65536": "edge_port",
		"allow_from": "ranges", "allow_from office": "203.0.113.0/24", "answer_wait 5": "duration", "schedule a @daily": "shell line", "schedule a 30 2 * * * x": "each once",
		"schedule a daily x": "cron", "schedule a @daily x time_zone Berlin": "time_zone", "schedule a @daily x timeout 25h": "86400",
	} {
		wantRefusal(t, site("template base\n"+line), 11, mention)
	}
	for directive, mention := range map[string]string{
		"rouse_app": "name and a port", "rouse_app a http": "name and a port", "rouse_app a 80 90": "name and a port", "rouse_app a 0": "port", "rouse_app a/b 80": "name",
	} {
		wantRefusal(t, fmt.Sprintf(file, "", directive), 9, mention)
	}
}

func TestEdgePortAndAllowFromNeedAPublicTCPPortByTheEndOfTheBlock(t *testing.T) {
	for _, lines := range []string{"edge_port any\nprotocol tcp", "allow_from ::1\nvisibility public"} {
		wantRefusal(t, site(lines), 12, "needs the protocol tcp and the visibility public")
	}
}

func TestHooksAndSchedulesNameOnlyListedServices(t *testing.T) {
	for _, line := range []string{"schedule a @daily x service %s", "before_sleep x 5s root %s", "after_wake x 5s root %s"} {
		wantRefusal(t, site(fmt.Sprintf(line, "wbe")+"\nservice web run"), 12, `"wbe", which is not listed`)
		adapted(t, site(fmt.Sprintf(line, "Web")+"\nservice web run"))
		adapted(t, site(fmt.Sprintf(line, "entrypoint")+"\nservice web run\ntemplate base\nentrypoint on"))
		adapted(t, site(fmt.Sprintf(line, "deployed")))
	}
}

func TestNameWithAPlaceholderDeclaresNoSandbox(t *testing.T) {
	const block = "rouse_app pr-{http.request.host.labels.2} 80 {\n%s\n}"
	_, handlers := adapted(t, fmt.Sprintf(file, "", fmt.Sprintf(block, "workspace team")))
	if name := field(t, handlers[0], "name"); name != `"pr-{http.request.host.labels.2}"` {
		t.Errorf("the name is %s", name)
	}
	wantRefusal(t, fmt.Sprintf(file, "", fmt.Sprintf(block, "image nginx")), 10, "placeholder")
}
