// Package kernels is the protocol by which an edge uses Jupyter kernels in a guest, and the guest's programs for it.
//
// Each request is one command, client.py. So it has a command's access check, it keeps the sandbox awake, and it ends when
// its caller hangs up. The client passes the request to server.py, which it starts if need be, and prints the answer: a
// Message on each line. The server outlives the command, keeps the kernels, and interrupts the code of a client that has gone.
//
// A server also outlives an upgrade of the edge, so requests and messages only ever gain fields.
package kernels

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

var (
	//go:embed client.py
	client string
	//go:embed server.py
	server string
	//go:embed formats.py
	formats string
	//go:embed startup.js
	denoStartup string
)

// Action is what a request asks for.
type Action string

// The actions. Create and List answer with contexts, and Run with output.
const (
	Run     Action = "run"
	Create  Action = "create"
	List    Action = "list"
	Restart Action = "restart"
	Remove  Action = "remove"
)

// Request is one call to the server.
type Request struct {
	Action Action `json:"action"`
	sandbox.CodeRun
	Cwd  string `json:"cwd,omitempty"`
	User string `json:"user,omitempty"`
	// Whole asks for no more output than a buffered command may have.
	Whole bool `json:"whole,omitempty"`
}

// aliases maps other names of languages to those of their kernels.
var aliases = map[string]string{"": "python", "py": "python", "python3": "python", "js": "javascript", "node": "javascript", "ts": "typescript"}

// Command returns the command that makes the request.
func (r Request) Command() sandbox.Exec {
	language := strings.ToLower(strings.TrimSpace(r.Language))
	r.Language = cmp.Or(aliases[language], language)
	source, _ := json.Marshal(formats) // A JSON string is also a Python string.
	line, _ := json.Marshal(struct {
		Request
		// Startup is the code that a new kernel runs, by the kernel's language. It leaves no variables but require.
		Startup map[string]string `json:"startup"`
	}{r, map[string]string{
		"python":     "exec(" + string(source) + ", {})",
		"typescript": denoStartup,
	}})
	return sandbox.Exec{Command: "python3", Args: []string{"-I", "-c", client}, Cwd: "/", Stdin: string(line) + "\n" + server}
}
