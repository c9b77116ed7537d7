package e2b

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	// defaultTimeout is in seconds.
	defaultTimeout = 300
	// standInTemplate takes the place of E2B's two default templates. Rouse's own base has no bash, sudo or user.
	standInTemplate = "code-interpreter"
	// codeTemplate is the default of the SDKs that run code, and codeMemoryMB leaves room for its kernels.
	codeTemplate, codeMemoryMB = "code-interpreter-v1", 1024
)

type createRequest struct {
	TemplateID             string
	Timeout                *int64
	Metadata, EnvVars      map[string]string
	CPUCount               *float64
	MemoryMB               *int
	AutoPause              bool
	AutoPauseMemory        *bool
	AutoResume             struct{ Enabled bool }
	PausedRetentionSeconds int64
	AllowInternetAccess    *bool `json:"allow_internet_access"`
	Network                network
	MCP, IAM               object
	VolumeMounts           []any
}

// templateOf returns Rouse's name for a template.
func templateOf(name string) string {
	if name = strings.ToLower(strings.TrimSpace(name)); name == "" || name == "base" || name == codeTemplate {
		return standInTemplate
	}
	return name
}

// runLimit translates a timeout. E2B's 0 means now, where Rouse's means never.
func runLimit(timeout *int64) (*int64, error) {
	switch {
	case timeout == nil:
		return new(int64(defaultTimeout)), nil
	case *timeout < 0 || *timeout > sandbox.MaxClockSeconds:
		return nil, sandbox.Invalid("timeout", "must be between 0 and %d seconds", sandbox.MaxClockSeconds)
	}
	return new(max(*timeout, 1)), nil
}

// retain says how long a paused sandbox is kept, where 0 is for ever.
func retain(clocks *sandbox.ClockChange, persistent bool, seconds int64) {
	if persistent {
		clocks.DeleteAfterSeconds = &seconds
	} else {
		clocks.RetentionSeconds = &seconds
	}
}

func isFalse(given *bool) bool { return given != nil && !*given }

func (in createRequest) translate() (out sandbox.Request, err error) {
	if len(in.MCP)+len(in.IAM)+len(in.VolumeMounts) > 0 {
		return out, notServed("mcp, iam and volume mounts are not served")
	}
	out = sandbox.Request{
		Template: templateOf(in.TemplateID), Metadata: in.Metadata, CPU: in.CPUCount, MemoryMB: in.MemoryMB,
		Env: sandbox.MergeEnv(map[string]string{"E2B_SANDBOX": "true"}, in.EnvVars),
	}
	if _, isSnapshot := sandbox.ParseSnapshotID(in.TemplateID); isSnapshot {
		out.Template, out.FromSnapshot = "", in.TemplateID
	} else if strings.EqualFold(in.TemplateID, codeTemplate) && in.MemoryMB == nil {
		out.MemoryMB = new(codeMemoryMB)
	}
	if out.RunLimitSeconds, err = runLimit(in.Timeout); err != nil {
		return out, err
	}
	if in.AutoPause && isFalse(in.AutoPauseMemory) {
		out.RunLimitAction = new(sandbox.Stop)
	} else if in.AutoPause {
		out.RunLimitAction = new(sandbox.Hibernate)
	}
	// Only the timeout ends a run, so the idle clocks are off.
	if out.TTLSeconds = new(int64(sandbox.MaxClockSeconds)); in.AutoResume.Enabled {
		out.Persistent, out.IdleTimeoutSeconds = new(true), new(int64(0))
	}
	retain(&out.ClockChange, in.AutoResume.Enabled, in.PausedRetentionSeconds)
	out.PublicPorts = new(!isFalse(in.Network.AllowPublicTraffic))
	if in.AllowInternetAccess != nil {
		in.Network.AllowInternetAccess = in.AllowInternetAccess
	}
	out.Egress, err = in.Network.egress()
	return out, err
}

func create(c *call) error {
	var in createRequest
	if err := c.read(&in); err != nil {
		return err
	}
	request, err := in.translate()
	if err != nil {
		return err
	}
	work := func(ctx context.Context) control.Outcome {
		status, body := http.StatusCreated, object(nil)
		if record, err := c.createFrom(ctx, in.TemplateID, request); err != nil {
			refused := c.explain(err)
			status, body = refused.status, refused.forREST()
		} else {
			body = c.viewHandle(&record)
		}
		_ = c.answer(status, body, nil) // It has no error to return.
		kept, _ := json.Marshal(body)   // It has only plain values.
		return control.Outcome{Status: status, Body: kept}
	}
	key := c.r.Header.Get("Idempotency-Key")
	if key == "" {
		work(c.ctx)
		return nil
	}
	// Redis keeps a hash of the request, against which a variable's value could be guessed. It does not have the key.
	asked, _ := json.Marshal(in) // It came from JSON.
	first, err := c.session.Once(c.ctx, control.Repeatable{Key: key, Request: fmt.Appendf(asked, "E2B create %s", key), Resumable: true}, work)
	if err != nil || first == nil {
		return err
	}
	return c.answer(first.Status, json.RawMessage(first.Body), nil)
}

// createFrom makes a sandbox from the template with a name or, if there is none, from the snapshot with that name.
func (c *call) createFrom(ctx context.Context, name string, request sandbox.Request) (sandbox.Record, error) {
	record, err := c.workspace.Create(ctx, request)
	if !sandbox.Is(err, sandbox.CodeNoTemplate) {
		return record, err
	} else if request.Template == standInTemplate {
		return record, sandbox.Errorf(sandbox.CodeNoTemplate, "E2B's templates base and %s mean Rouse's template %s, which this server lacks; "+
			"its operator builds it with configs/code-interpreter.sh", codeTemplate, standInTemplate)
	}
	request.Template, request.FromSnapshot = "", name
	record, otherErr := c.workspace.Create(ctx, request)
	if sandbox.Is(otherErr, sandbox.CodeNoSnapshot) {
		return record, err
	}
	return record, otherErr
}
