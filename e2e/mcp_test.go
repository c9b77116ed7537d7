package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"image/png"
	"maps"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// model uses the tools through the official MCP client.
type model struct {
	t       *testing.T
	api     *rig.Client
	session *mcp.ClientSession
	// used has the name of each tool that has succeeded.
	used map[string]bool
}

type arguments = map[string]any

type withKey struct{ *rig.Client }

func (c withKey) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+c.Key)
	return c.HTTP.Transport.RoundTrip(r)
}

func overHTTP(c *rig.Client) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: "http://" + c.Address + "/mcp", HTTPClient: &http.Client{Transport: withKey{c}}}
}

func overStdio(c *rig.Client) mcp.Transport {
	cmd := exec.Command(rig.Path("bin/rouse"), "mcp")
	if cmd.Env = []string{"ROUSE_URL=http://" + c.Address}; c.Key != rig.Key { // It has to find the operator's key.
		cmd.Env = append(cmd.Env, "ROUSE_API_KEY="+c.Key)
	}
	return &mcp.CommandTransport{Command: cmd}
}

// connectModel speaks the given version of the protocol, or the latest.
func connectModel(t *testing.T, c *rig.Client, over func(*rig.Client) mcp.Transport, version string) model {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), over(c), &mcp.ClientSessionOptions{ProtocolVersion: version})
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, session.Close()) })
	return model{t, c.For(t), session, map[string]bool{}}
}

// call returns a tool's text, with a line break between its parts, and its images.
func (m model) call(tool string, args arguments, fails bool, mentions ...string) (text string, images [][]byte) {
	m.t.Helper()
	result, err := m.session.CallTool(m.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	rig.Must(m.t, err)
	var parts []string
	for _, content := range result.Content {
		switch content := content.(type) {
		case *mcp.TextContent:
			parts = append(parts, content.Text)
		case *mcp.ImageContent:
			equal(m.t, "the image's type", content.MIMEType, "image/png")
			images = append(images, content.Data)
		}
	}
	text = strings.Join(parts, "\n")
	if result.IsError != fails || len(text) > 20<<10 || slices.ContainsFunc(mentions, func(s string) bool { return !strings.Contains(text, s) }) {
		m.t.Fatalf("%s %.200v: want isError %v and %q; got %v and %d bytes: %.2000s", tool, args, fails, mentions, result.IsError, len(text), text)
	}
	m.used[tool] = m.used[tool] || !fails
	return text, images
}

func (m model) use(tool string, args arguments, mentions ...string) string {
	m.t.Helper()
	text, _ := m.call(tool, args, false, mentions...)
	return text
}

func (m model) fails(tool string, args arguments, mentions ...string) {
	m.t.Helper()
	m.call(tool, args, true, mentions...)
}

// made returns the sandboxes that a tool has made, after checking that they wake by themselves and expire.
func (m model) made(tool string, args arguments) (made []*rig.Sandbox) {
	m.t.Helper()
	for _, match := range regexp.MustCompile(`"id":"(.*?)"`).FindAllStringSubmatch(m.use(tool, args), -1) {
		s := &rig.Sandbox{Client: m.api, ID: match[1]}
		var clocks map[string]any
		s.API("GET", "/lifecycle", "").Want(200).Decode(&clocks)
		equal(m.t, "the clocks", fmt.Sprint(clocks["persistent"], clocks["idle_timeout_seconds"], clocks["delete_after_seconds"]), "true 300 86400")
		made = append(made, s)
	}
	return made
}

func TestMCP(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	connectModel(t, up.Client, overHTTP, "").withoutTheInterpreter()
	addCodeInterpreter(t, up)
	for name, over := range map[string]func(*rig.Client) mcp.Transport{"http": overHTTP, "stdio": overStdio} {
		t.Run("every tool over "+name, func(t *testing.T) { connectModel(t, up.Client, over, "").usesEveryTool() })
		for _, version := range []string{"2025-06-18", "2026-07-28"} {
			t.Run("cancelling over "+name+" in "+version, func(t *testing.T) { connectModel(t, up.Client, over, version).cancels() })
		}
	}
	t.Run("keys, workspaces and quotas", func(t *testing.T) { checkMCPAccess(t, up.For(t)) })
	t.Run("stdio without a server", func(t *testing.T) { checkMCPWithoutAServer(t, up) })
}

func (m model) withoutTheInterpreter() {
	m.use("create_sandbox", arguments{"name": "plain", "memory_mb": 128}, `"template":"base"`, "run_code does not work")
	m.fails("run_code", arguments{"sandbox": "plain", "code": "1"}, "code-interpreter")
	m.use("write_file", arguments{"sandbox": "plain", "path": "note", "content": "hello "}, "to /note.")
	m.use("run_command", arguments{"sandbox": "plain", "command": "cat note; id -u"}, "hello 0\n")
	m.use("delete_sandbox", arguments{"sandbox": "plain"})
}

func (m model) usesEveryTool() {
	s := m.made("create_sandbox", arguments{"name": "work", "env": arguments{"CITY": "Oslo"}})[0]
	equal(m.t, "the template", s.Record().Template, "code-interpreter")
	m.fails("create_sandbox", arguments{"name": "work"}, "NAME_TAKEN")
	m.fails("create_sandbox", arguments{"keep_hours": -1}, "keep_hours must be between")
	m.runsCommands()
	m.usesFiles(s)
	m.runsCode()

	m.use("run_command", arguments{"sandbox": "work", "command": "nohup python3 -m http.server 8000 -d /tmp/data >/tmp/log 2>&1 &"})
	link := strings.Fields(m.use("get_preview_url", arguments{"sandbox": "work", "port": 8000}))[0]
	m.api.Do(m.api.Request("GET", strings.Replace(link, "/?", "/sales.csv?", 1), nil)).Want(200).WantBody(sales)
	m.api.Do(m.api.Request("GET", s.URL(8000, "/sales.csv"), nil)).Want(401)

	m.use("sleep_sandbox", arguments{"sandbox": "work"}, "hibernated", "deleted at")
	m.use("list_sandboxes", nil, s.ID+`","name":"work","state":"hibernated"`)
	s.WantState("hibernated")
	m.use("run_code", arguments{"sandbox": s.ID, "code": "total += 1; total"}, "result:\n201")

	forks := m.made("fork_sandbox", arguments{"sandbox": "work", "count": 2})
	equal(m.t, "the number of forks", len(forks), 2)
	m.use("delete_sandbox", arguments{"sandbox": "work"})
	m.fails("run_command", arguments{"sandbox": "work", "command": "true"}, "SANDBOX_NOT_FOUND", "list_sandboxes")
	for _, fork := range forks {
		m.use("run_code", arguments{"sandbox": fork.ID, "code": "total += 1; total"}, "result:\n202")
	}
	m.fails("run_code", arguments{"sandbox": forks[0].ID, "code": "total", "restart": true}, "NameError")
	for _, fork := range forks {
		m.use("delete_sandbox", arguments{"sandbox": fork.ID})
	}
	m.use("list_sandboxes", nil, "no sandboxes")

	var all, readOnly, destructive []string
	for tool, err := range m.session.Tools(m.t.Context(), nil) {
		rig.Must(m.t, err)
		if all = append(all, tool.Name); tool.Annotations.ReadOnlyHint {
			readOnly = append(readOnly, tool.Name)
		} else if *tool.Annotations.DestructiveHint {
			destructive = append(destructive, tool.Name)
		}
	}
	maps.DeleteFunc(m.used, func(_ string, succeeded bool) bool { return !succeeded })
	equal(m.t, "the tools that were used", fmt.Sprint(slices.Sorted(maps.Keys(m.used))), fmt.Sprint(all))
	equal(m.t, "the annotations", fmt.Sprint(readOnly, destructive), "[list_files list_sandboxes read_file] [delete_sandbox run_code run_command write_file]")
}

func (m model) runsCommands() {
	text := m.use("run_command", arguments{"sandbox": "work", "command": "echo $CITY $N $PWD; cat >&2", "cwd": "/tmp", "env": arguments{"N": "7"}, "stdin": "é"})
	equal(m.t, "the answer", text, "stdout:\nOslo 7 /tmp\n\nstderr:\né\nexit code 0")
	m.fails("run_command", arguments{"sandbox": "work", "command": "seq 200000; exit 3"}, "stdout:\n1\n2\n", "bytes cut", "\n200000\n", "it has 1288895 bytes", "exit code 3")
	m.fails("run_command", arguments{"sandbox": "work", "command": "sleep 600", "timeout_seconds": 1}, "Raise timeout_seconds")
	m.fails("run_command", arguments{"sandbox": "work", "cmd": "true"}, "cmd")
}

const sales = "city,sales\nLisbon,120\nOslo,80\n"

func (m model) usesFiles(s *rig.Sandbox) {
	m.use("write_file", arguments{"sandbox": "work", "path": "/tmp/data/sales.csv", "content": sales}, "30 bytes")
	equal(m.t, "the file", m.use("read_file", arguments{"sandbox": "work", "path": "/tmp/data/sales.csv"}), sales)
	equal(m.t, "its tail", m.use("read_file", arguments{"sandbox": "work", "path": "/tmp/data/sales.csv", "offset": -8}), "Oslo,80\n")
	m.fails("read_file", arguments{"sandbox": "work", "path": "/tmp/none"}, "FILE_NOT_FOUND")
	m.fails("read_file", arguments{"sandbox": "work", "path": "/tmp"}, "list_files")

	binary := base64.StdEncoding.EncodeToString([]byte("\x00\xff\x01"))
	m.use("write_file", arguments{"sandbox": "work", "path": "/tmp/data/bin", "content": binary, "base64": true, "mode": "0600"})
	s.Read("/tmp/data/bin").WantBody("\x00\xff\x01")
	m.fails("read_file", arguments{"sandbox": "work", "path": "/tmp/data/bin"}, "3 bytes", "base64")
	equal(m.t, "the bytes", m.use("read_file", arguments{"sandbox": "work", "path": "/tmp/data/bin", "base64": true}), binary)
	equal(m.t, "the folder", m.use("list_files", arguments{"sandbox": "work", "path": "/tmp/data"}), "0600 3 bin\n0644 30 sales.csv\n")

	s.Sh("seq 1000000 >/tmp/long; mkdir /tmp/many; cd /tmp/many; touch $(seq 100 399)")
	m.use("read_file", arguments{"sandbox": "work", "path": "/tmp/long"}, "\n3498\n\n[", "of 6888896", "offset 16383")
	equal(m.t, "the next piece", m.use("read_file", arguments{"sandbox": "work", "path": "/tmp/long", "offset": 16383})[:5], "3499\n")
	m.use("list_files", arguments{"sandbox": "work", "path": "/tmp/many"}, `cursor "355"`)
	equal(m.t, "the rest of the folder", strings.Count(m.use("list_files", arguments{"sandbox": "work", "path": "/tmp/many", "cursor": "355"}), "\n"), 44)
}

func (m model) runsCode() {
	const plot = `import csv, matplotlib.pyplot as plt
sales = [int(row["sales"]) for row in csv.DictReader(open("/tmp/data/sales.csv"))]
total = sum(sales)
print("total", total)
plt.plot(sales); plt.savefig("/tmp/chart.png"); plt.show()`
	_, charts := m.call("run_code", arguments{"sandbox": "work", "code": plot, "timeout_seconds": 600}, false, "stdout:\ntotal 200\n")
	_, files := m.call("read_file", arguments{"sandbox": "work", "path": "/tmp/chart.png"}, false)
	equal(m.t, "the numbers of images", [2]int{len(charts), len(files)}, [2]int{1, 1})
	for _, image := range append(charts, files...) {
		_, err := png.Decode(bytes.NewReader(image))
		rig.Must(m.t, err)
	}
	m.fails("run_code", arguments{"sandbox": "work", "code": "total / 0"}, "ZeroDivisionError", "total / 0")
	m.fails("run_code", arguments{"sandbox": "work", "code": "1", "language": "cobol"}, "language")

	// Files, commands and code share a user and a folder.
	m.use("write_file", arguments{"sandbox": "work", "path": "notes/a", "content": "file "}, "to /home/user/notes/a.")
	m.use("run_code", arguments{"sandbox": "work", "code": `with open("notes/a", "a") as f: f.write("code ")`}, "no output")
	m.use("run_command", arguments{"sandbox": "work", "command": "cat notes/a; whoami"}, "file code user\n")
	m.use("run_command", arguments{"sandbox": "work", "command": "cat a; whoami", "cwd": "notes", "user": "root"}, "file code root\n")
}

func (m model) cancels() {
	s := m.api.Create(`"memory_mb": 128`)
	defer s.API("DELETE", "", "")
	ctx, cancel := context.WithCancel(m.t.Context())
	defer cancel()
	ended := make(chan error)
	go func() {
		_, err := m.session.CallTool(ctx, &mcp.CallToolParams{Name: "run_command", Arguments: arguments{"sandbox": s.ID, "command": "sleep 3000", "timeout_seconds": 3600}})
		ended <- err
	}()
	isRunning := func() bool { return s.Exec(rig.JSON("cmd", "pidof sleep")).ExitCode == 0 }
	rig.Eventually(m.t, "the command runs", isRunning)
	cancel()
	equal(m.t, "the call's error", <-ended, context.Canceled)
	rig.Eventually(m.t, "the command has been killed", func() bool { return !isRunning() })
	m.use("list_sandboxes", nil, s.ID)
}

func checkMCPAccess(t *testing.T, operator *rig.Client) {
	const list = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_sandboxes"}}`
	post := func(c *rig.Client, body string, header ...string) rig.Reply {
		return c.API("POST", "/mcp", body, append(header, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")...)
	}
	s := operator.Create(`"memory_mb": 128`)
	var token struct{ Token string }
	s.API("POST", "/token", "").Want(201).Decode(&token)
	// A call needs no earlier request, and so no particular edge.
	reply := post(operator, list).Want(200)
	equal(t, "the list has the sandbox", strings.Contains(reply.Body, s.ID), true)
	equal(t, "the session's ID", reply.Header.Get("Mcp-Session-Id"), "")
	post(operator.As(""), list).WantProblem(401, "UNAUTHORIZED")
	post(operator.As("wrong"), list).WantProblem(401, "UNAUTHORIZED")
	post(operator.As(token.Token), list).WantProblem(403, "FORBIDDEN", "API key")
	post(operator, list, "Origin", s.URL(3000, "")).WantProblem(403, "FORBIDDEN", "origin")
	post(operator, "["+list+"]").WantProblem(422, "INVALID_REQUEST", "batch")
	post(operator, strings.Repeat(" ", 1<<20)+list).WantProblem(413, "BODY_TOO_LARGE")
	operator.API("GET", "/mcp", "").WantProblem(405, "METHOD_NOT_ALLOWED")

	// The sandbox is not persistent, and its fork is.
	own := connectModel(t, operator, overHTTP, "")
	own.fails("sleep_sandbox", arguments{"sandbox": s.ID}, "not persistent")
	equal(t, "the number of forks", len(own.made("fork_sandbox", arguments{"sandbox": s.ID})), 1)

	tenant, keyID := operator.NewWorkspace("tenant")
	operator.API("PUT", "/v1/quotas/tenant", `{"sandboxes": 1}`).Want(200)
	m := connectModel(t, tenant, overStdio, "")
	m.use("list_sandboxes", nil, "no sandboxes")
	m.fails("run_command", arguments{"sandbox": s.ID, "command": "true"}, "SANDBOX_NOT_FOUND")
	m.fails("delete_sandbox", arguments{"sandbox": s.ID}, "SANDBOX_NOT_FOUND")
	mine := m.made("create_sandbox", arguments{"template": "base", "memory_mb": 128})[0]
	m.fails("fork_sandbox", arguments{"sandbox": mine.ID}, "QUOTA_EXCEEDED")
	operator.API("DELETE", "/v1/keys/"+keyID, "").Want(204)
	rig.Eventually(t, "the key is refused", func() bool { return post(tenant, list).Status == 401 })
	m.fails("list_sandboxes", nil, "API key is not valid")
}

func checkMCPWithoutAServer(t *testing.T, up *rig.Up) {
	c := cli{Up: up, t: t, dir: t.TempDir(), env: []string{"ROUSE_URL=http://" + up.Address, "ROUSE_API_KEY=wrong"}}
	c.fails("the API key is not valid", "mcp")
	c.env[0] = "ROUSE_URL=http://" + rig.Address()
	stdout, stderr, code := c.try("mcp")
	equal(t, "the output and the exit code", fmt.Sprint(stdout, code), "1")
	equal(t, "the error says how to start a server: "+stderr, strings.Contains(stderr, "sudo rouse up"), true)

	m := connectModel(t, up.Client, overStdio, "")
	up.Stop()
	m.fails("list_sandboxes", nil, up.Address)
	up.Start()
	m.use("list_sandboxes", nil)
}
