package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// Record is the part of a sandbox's record that tests read.
type Record struct {
	ID, Name, Workspace, Template, State, Status, Runtime, Host string

	Ready, Persistent, Archived bool
	Epoch                       int
	MemoryMB                    int    `json:"memory_mb"`
	DiskGB                      int    `json:"disk_gb"`
	BootMode                    string `json:"boot_mode"`
	LastError                   string `json:"last_error"`
	DeletedReason               string `json:"deleted_reason"`
	ParentID                    string `json:"parent_id"`
	TreeID                      string `json:"tree_id"`
	Durability                  string
}

// Sandbox is one sandbox, seen through a client.
type Sandbox struct {
	Client *Client
	ID     string
}

// Create makes a sandbox from the fields of a JSON object.
func (c *Client) Create(fields string) *Sandbox {
	c.t.Helper()
	var record Record
	c.API("POST", "/v1/sandboxes", "{"+fields+"}").Want(http.StatusCreated).Decode(&record)
	return &Sandbox{Client: c, ID: record.ID}
}

// CreateApp makes a persistent sandbox that stays awake for longer than any test, and in
// which guestapp answers on the public port 3000. fields override.
func (c *Client) CreateApp(fields ...string) *Sandbox {
	c.t.Helper()
	memory := `"memory_mb": 256`
	if OnFirecracker {
		memory = `"memory_mb": 128` // Its snapshots hold every page, used or not.
	}
	s := c.Create(strings.Join(append([]string{
		memory, `"persistent": true, "idle_timeout_seconds": 86400, "ports": [{"port": 3000, "visibility": "public"}]`,
	}, fields...), ","))
	program, err := os.ReadFile(Path(".tools/guestapp"))
	Must(c.t, err)
	s.API("PUT", "/fs?path=/app&mode=0755", string(program)).Want(http.StatusOK)
	s.Serve("exec /app")
	s.Get("/hello").Want(http.StatusOK)
	return s
}

// CreateTCPApp is CreateApp with guestapp's ports 4000 to 4002 listening too.
func (c *Client) CreateTCPApp(fields ...string) *Sandbox {
	c.t.Helper()
	s := c.CreateApp(fields...)
	s.Serve("exec /app -tcp")
	Eventually(c.t, "the app has its TCP ports", func() bool { return s.Get("/open").Status == http.StatusOK })
	return s
}

// Details returns the detail of each of the sandbox's events of one type, oldest first.
func (s *Sandbox) Details(kind string) (details []string) {
	s.Client.t.Helper()
	var page struct {
		Items []struct{ Type, Detail string }
	}
	s.API("GET", "/events?limit=500", "").Want(http.StatusOK).Decode(&page)
	for _, event := range page.Items {
		if event.Type == kind {
			details = append(details, event.Detail)
		}
	}
	return details
}

// Via returns the sandbox as seen through another client.
func (s *Sandbox) Via(c *Client) *Sandbox { return &Sandbox{Client: c, ID: s.ID} }

// API calls one of the sandbox's routes.
func (s *Sandbox) API(method, path, body string, header ...string) Reply {
	return s.Client.API(method, "/v1/sandboxes/"+s.ID+path, body, header...)
}

// Serve sets the command of the service "app".
func (s *Sandbox) Serve(cmd string) {
	s.Client.t.Helper()
	s.API("PUT", "/services/app", JSON("cmd", cmd)).Want(http.StatusOK)
}

// JSON returns an object with one field.
func JSON(name string, value any) string {
	data, _ := json.Marshal(map[string]any{name: value})
	return string(data)
}

// Record reads the sandbox's record.
func (s *Sandbox) Record() (record Record) {
	s.Client.t.Helper()
	s.API("GET", "", "").Want(http.StatusOK).Decode(&record)
	return record
}

// WantState fails unless the sandbox is in this state now.
func (s *Sandbox) WantState(state string) Record {
	s.Client.t.Helper()
	record := s.Record()
	if record.State != state {
		s.Client.t.Fatalf("want state %s; got %+v", state, record)
	}
	return record
}

// Await waits for a state.
func (s *Sandbox) Await(state string) (record Record) {
	s.Client.t.Helper()
	Eventually(s.Client.t, "the sandbox is "+state, func() bool { record = s.Record(); return record.State == state })
	return record
}

// Act makes a transition.
func (s *Sandbox) Act(action string) (record Record) {
	s.Client.t.Helper()
	s.API("POST", "/"+action, "").Want(http.StatusOK).Decode(&record)
	return record
}

// Fork makes count copies in one tree.
func (s *Sandbox) Fork(count int) (forks []*Sandbox) {
	s.Client.t.Helper()
	var tree struct{ Children []Record }
	s.API("POST", "/fork-tree", JSON("count", count)).Want(http.StatusCreated).Decode(&tree)
	for _, child := range tree.Children {
		forks = append(forks, &Sandbox{Client: s.Client, ID: child.ID})
	}
	return forks
}

// Snapshot takes a snapshot and returns its ID.
func (s *Sandbox) Snapshot() string {
	s.Client.t.Helper()
	var snapshot struct{ ID string }
	s.API("POST", "/snapshots", "").Want(http.StatusCreated).Decode(&snapshot)
	return snapshot.ID
}

// Clocks changes the clocks to the fields of a JSON object.
func (s *Sandbox) Clocks(fields string) {
	s.Client.t.Helper()
	s.API("PATCH", "/lifecycle", "{"+fields+"}").Want(http.StatusOK)
}

// URL returns the address of a path on a port's preview.
func (s *Sandbox) URL(port int, path string) string {
	_, edgePort, _ := strings.Cut(s.Client.Address, ":")
	return fmt.Sprintf("http://%d-%s.%s:%s%s", port, s.ID, cmp.Or(s.Client.Domain, "localhost"), edgePort, path)
}

// Get requests a path from port 3000. header alternates names and values.
func (s *Sandbox) Get(path string, header ...string) Reply {
	return s.Client.Do(s.Client.Request("GET", s.URL(3000, path), nil, header...))
}

// Post sends a body to port 3000.
func (s *Sandbox) Post(path, body string) Reply {
	return s.Client.Do(s.Client.Request("POST", s.URL(3000, path), strings.NewReader(body)))
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int  `json:"exit_code"`
	TimedOut       bool `json:"timed_out"`
	Truncated      bool
	OutOfMemory    bool `json:"out_of_memory"`
}

// Exec sends an exec request.
func (s *Sandbox) Exec(body string) (result Result) {
	s.Client.t.Helper()
	s.API("POST", "/exec", body).Want(http.StatusOK).Decode(&result)
	return result
}

// Sh runs a shell line that must succeed, and returns its output.
func (s *Sandbox) Sh(line string) string {
	s.Client.t.Helper()
	result := s.Exec(JSON("cmd", line))
	if result.ExitCode != 0 {
		s.Client.t.Fatalf("%s: %+v", line, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// Write stores a file through the API.
func (s *Sandbox) Write(path, content string) {
	s.Client.t.Helper()
	s.API("PUT", "/fs?path="+url.QueryEscape(path), content).Want(http.StatusOK)
}

// Read fetches a file through the API.
func (s *Sandbox) Read(path string) Reply {
	return s.API("GET", "/fs?path="+url.QueryEscape(path), "")
}
