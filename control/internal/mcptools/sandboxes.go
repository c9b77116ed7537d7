package mcptools

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

const (
	// codeTemplate is the template that can run code, and so the default wherever it has been added.
	codeTemplate = "code-interpreter"
	// A model often forgets its sandboxes, so each is deleted once it has gone unused for some hours.
	defaultKeepHours, maxKeepHours = 24, 30 * 24
	maxForks                       = 16
	// sandboxesPerPage is as many as fit in maxText, with the longest names.
	sandboxesPerPage = 40
)

type createInput struct {
	Name      string            `json:"name,omitempty" jsonschema:"A name to use in place of the id: letters, digits, dots, dashes and underscores."`
	Template  string            `json:"template,omitempty" jsonschema:"What it has installed. Default: code-interpreter, which has Python and Node.js, if the server has that, and otherwise base, which has only BusyBox."`
	Env       map[string]string `json:"env,omitempty" jsonschema:"Environment variables for everything that runs in it."`
	MemoryMB  int               `json:"memory_mb,omitempty" jsonschema:"Default: 512."`
	CPU       float64           `json:"cpu,omitempty" jsonschema:"Cores. Default: 1."`
	KeepHours int               `json:"keep_hours,omitempty" jsonschema:"Delete it after this many hours without use. Default: 24; at most 720."`
}

type listInput struct {
	Cursor string `json:"cursor,omitempty" jsonschema:"Where the previous page said to go on."`
}

type forkInput struct {
	target
	Count int `json:"count,omitempty" jsonschema:"How many copies. Default: 1; at most 16."`
}

func addSandboxTools(s *Server) {
	add(s, tool{
		name: "create_sandbox", title: "Create a sandbox", effect: adds,
		description: "Start a new, isolated Linux sandbox, and return its id. Use one sandbox for a whole task. " +
			"It sleeps after 5 idle minutes, and any tool wakes it with nothing lost. It is deleted after keep_hours without use.",
	}, createSandbox)
	add(s, tool{
		name: "list_sandboxes", title: "List sandboxes", effect: reads, idempotent: true,
		description: "List the workspace's sandboxes, oldest first, without waking them. Those without made_by_mcp were made in other ways, and may be the user's apps.",
	}, listSandboxes)
	add(s, tool{
		name: "fork_sandbox", title: "Fork a sandbox", effect: adds,
		description: "Make running copies of a sandbox, with its files, processes and run_code variables. Use it to try several approaches from one state, " +
			"or before a risky step. The original is unchanged. Each copy has its own id, outlives the original, and is deleted when it has long gone unused.",
	}, forkSandbox)
	add(s, tool{
		name: "sleep_sandbox", title: "Put a sandbox to sleep", effect: adds, idempotent: true,
		description: "Hibernate a sandbox now, so that it takes no memory or CPU. Its files, processes and variables are kept. " +
			"The next command, code, file call or visit to a preview URL wakes it.",
	}, sleepSandbox)
	add(s, tool{
		name: "delete_sandbox", title: "Delete a sandbox", effect: destroys, idempotent: true,
		description: "Delete a sandbox with all its files and processes. This cannot be undone. Copies that fork_sandbox made of it stay; other forks may go with it.",
	}, deleteSandbox)
}

// madeBy is the metadata of every sandbox that a tool makes.
func madeBy() map[string]string { return map[string]string{"made_by": "mcp"} }

// describe returns one line of JSON for each sandbox.
func describe(records ...sandbox.Record) string {
	var lines strings.Builder
	for _, r := range records {
		_ = json.NewEncoder(&lines).Encode(struct { // It is a plain struct.
			ID        uuid.UUID     `json:"id"`
			Name      string        `json:"name,omitempty"`
			State     sandbox.State `json:"state"`
			Template  string        `json:"template"`
			MemoryMB  int           `json:"memory_mb"`
			CreatedAt time.Time     `json:"created_at"`
			ForkOf    uuid.UUID     `json:"fork_of,omitzero"`
			MadeByMCP bool          `json:"made_by_mcp,omitempty"`
		}{r.ID, r.Name, r.State, r.Template, r.MemoryMB, r.CreatedAt.UTC().Truncate(time.Second), r.ParentID, r.Metadata["made_by"] == "mcp"})
	}
	return lines.String()
}

// wakesAndExpires returns the clocks of a sandbox that wakes by itself, and is deleted after some seconds without use.
func wakesAndExpires(seconds int64) sandbox.ClockChange {
	return sandbox.ClockChange{Persistent: new(true), IdleTimeoutSeconds: new(int64(sandbox.DefaultIdleSeconds)), DeleteAfterSeconds: &seconds}
}

func createSandbox(ctx context.Context, c *call, in createInput) error {
	hours, err := bounded("keep_hours", in.KeepHours, defaultKeepHours, maxKeepHours)
	if err != nil {
		return err
	}
	request := sandbox.Request{Name: in.Name, Template: in.Template, Env: in.Env, Metadata: madeBy(), ClockChange: wakesAndExpires(int64(hours) * 3600)}
	if in.MemoryMB != 0 {
		request.MemoryMB = &in.MemoryMB
	}
	if in.CPU != 0 {
		request.CPU = &in.CPU
	}
	if in.Template == "" {
		if _, err := c.workspace.Template(ctx, codeTemplate); err == nil {
			request.Template = codeTemplate
		} else if !sandbox.Is(err, sandbox.CodeNoRoute) {
			return err
		}
	}
	record, err := c.workspace.Create(ctx, request)
	if err != nil {
		return err
	}
	if c.say("%s", describe(record)); request.Template == "" {
		c.say("This server has no %s template, so run_code does not work in this sandbox. The user can add that template; Rouse's manual says how.", codeTemplate)
	}
	return nil
}

func listSandboxes(ctx context.Context, c *call, in listInput) error {
	records, next, err := c.workspace.List(ctx, control.Query{Cursor: in.Cursor, Limit: sandboxesPerPage})
	if err != nil {
		return err
	}
	if c.say("%s", cmp.Or(describe(records...), "There are no sandboxes.")); next != "" {
		c.say("[The list was cut. For the rest, call list_sandboxes with cursor %q.]", next)
	}
	return nil
}

func forkSandbox(ctx context.Context, c *call, in forkInput) error {
	count, err := bounded("count", in.Count, 1, maxForks)
	if err != nil {
		return err
	}
	forks, err := c.workspace.Sandbox(in.Sandbox).Fork(ctx, count, sandbox.ForkRequest{Metadata: madeBy()})
	if err != nil {
		return err
	}
	c.say("%s", describe(forks...))
	// A fork starts with its parent's clocks, which may keep it for ever, and would be deleted with its parent.
	ctx = context.WithoutCancel(ctx)
	for _, record := range forks {
		fork := c.workspace.Sandbox(record.ID.String())
		_, err := fork.Change(ctx, sandbox.Change{Clocks: wakesAndExpires(cmp.Or(record.DeleteAfterSeconds, defaultKeepHours*3600))})
		if err == nil {
			_, err = fork.Promote(ctx, hostapi.Promote{})
		}
		if err != nil {
			c.say("Warning: %s will be deleted with the original: %s", record.ID, sandbox.ProblemFor(err, c.RequestID).Detail)
		}
	}
	return nil
}

func sleepSandbox(ctx context.Context, c *call, in target) error {
	record, err := c.workspace.Sandbox(in.Sandbox).Live(ctx)
	if err != nil {
		return err
	} else if !record.Persistent {
		return sandbox.Invalid("sandbox", "is not persistent, so no tool could wake it again; it was left %s", record.State)
	}
	if record, err = c.workspace.Sandbox(record.ID.String()).Act(ctx, sandbox.Hibernate); err != nil {
		return err
	}
	if c.say("The sandbox is %s, and wakes at its next use.", record.State); !record.ExpiresAt(time.Now()).IsZero() {
		c.say("If it is not used, it is deleted at %s.", record.ExpiresAt(time.Now()).Format(time.RFC3339))
	}
	return nil
}

func deleteSandbox(ctx context.Context, c *call, in target) error {
	err := c.workspace.Sandbox(in.Sandbox).Delete(ctx)
	if err == nil {
		c.say("The sandbox is deleted.")
	}
	return err
}
