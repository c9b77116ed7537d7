package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const sandboxPath = "/v1/sandboxes/{id}"

// byID is the input of a route that needs only the sandbox.
type byID struct {
	ID string `path:"id" doc:"The sandbox's ID or name."`
}

// withBody is the input of a route that takes a sandbox and a JSON body.
type withBody[T any] struct {
	ID   string `path:"id" doc:"The sandbox's ID or name."`
	Body T
}

type listInput struct {
	Search   string   `query:"search" maxLength:"1024" doc:"Words that must each be part of the name, the ID, the template or a KEY=VALUE of the metadata, in any letter case."`
	Order    string   `query:"order" doc:"oldest or newest first. Default: oldest."`
	State    string   `query:"state" doc:"Only those in this state."`
	Name     string   `query:"name" doc:"Only the one with this whole name."`
	ParentID string   `query:"parent_id" doc:"Only the forks of the sandbox with this ID."`
	Metadata []string `query:"metadata,explode" doc:"KEY=VALUE; repeat it to require several."`
	Cursor   string   `query:"cursor"`
	Limit    int      `query:"limit" default:"100" minimum:"1" maximum:"500"`
}

type resumeRequest struct {
	DeadlineSeconds *int64 `json:"deadline_seconds,omitempty"`
	DiskGB          *int   `json:"disk_gb,omitempty" enum:"10,20,40"`
	AcceptRollback  bool   `json:"accept_rollback,omitempty" doc:"If its host is lost, use its replica even though it has run since, and give up what it did then."`
}

type stopRequest struct {
	DiscardMemory bool `json:"discard_memory,omitempty" doc:"End its processes with no signal, as a power cut would. What they hold only in memory is lost."`
}

func addSandboxRoutes(a *api) {
	const tag = "Sandboxes"
	route(a, operation{id: "create-sandbox", pattern: "POST /v1/sandboxes", tag: tag, status: http.StatusCreated, creates: again, summary: "Create a sandbox, and answer once it runs"}, create)
	route(a, operation{id: "list-sandboxes", pattern: "GET /v1/sandboxes", tag: tag, summary: "List or search sandboxes; deleted ones only if state asks for them"}, list)
	route(a, operation{id: "get-sandbox", pattern: "GET " + sandboxPath, tag: tag, summary: "Get a sandbox, also for 24 hours after its deletion"},
		func(ctx context.Context, in *byID) (*answer[sandboxView], error) {
			return answerWithSandbox(ctx)(sandboxOf(ctx, in.ID).Get(ctx))
		})
	route(a, operation{id: "edit-sandbox", pattern: "PATCH " + sandboxPath, tag: tag, summary: "Change its name, metadata, environment, secrets or egress rules; it wakes nothing"},
		func(ctx context.Context, in *withBody[sandbox.Edit]) (*answer[sandboxView], error) {
			return answerWithSandbox(ctx)(sandboxOf(ctx, in.ID).Change(ctx, sandbox.Change{Edit: &in.Body}))
		})
	route(a, operation{id: "delete-sandbox", pattern: "DELETE " + sandboxPath, tag: tag, status: http.StatusNoContent, summary: "Delete a sandbox in any state, with its forks that have not been promoted"},
		func(ctx context.Context, in *byID) (*struct{}, error) {
			return nil, sandboxOf(ctx, in.ID).Delete(ctx)
		})
	for _, move := range []struct {
		action  sandbox.Action
		summary string
	}{
		{sandbox.Pause, "Freeze it in memory"}, {sandbox.Hibernate, "Write its memory to disk, and release its machine"},
		{sandbox.Restart, "Stop a running sandbox and boot it again"},
	} {
		name := string(move.action)
		route(a, operation{id: name + "-sandbox", pattern: "POST " + sandboxPath + "/" + name, tag: tag, summary: move.summary},
			func(ctx context.Context, in *byID) (*answer[sandboxView], error) {
				return answerWithExpiry(ctx)(sandboxOf(ctx, in.ID).Act(ctx, move.action))
			})
	}
	route(a, operation{
		id: "stop-sandbox", pattern: "POST " + sandboxPath + "/stop", tag: tag, summary: "End its processes, and keep its disk",
		details: "The processes get SIGTERM first. A hibernated sandbox is restored for that.",
	}, stop)
	route(a, operation{id: "resume-sandbox", pattern: "POST " + sandboxPath + "/resume", tag: tag, summary: "Bring it to running from any state"}, resume)
	route(a, operation{id: "wake-sandbox", pattern: "POST " + sandboxPath + "/wake", tag: tag, summary: "The same as resume"}, resume)
}

func create(ctx context.Context, in *struct{ Body sandbox.Request }) (*answer[sandboxView], error) {
	for _, port := range in.Body.Ports {
		if port.Subdomain = strings.ToLower(strings.TrimSpace(port.Subdomain)); port.Subdomain != "" && !strings.EqualFold(port.Protocol, sandbox.TCP) {
			in.Body.Env = sandbox.MergeEnv(map[string]string{sandbox.AppURLEnv: portURL(ctx, uuid.Nil, port)}, in.Body.Env)
		}
	}
	return answerWithSandbox(ctx)(workspaceOf(ctx).Create(ctx, in.Body))
}

func list(ctx context.Context, in *listInput) (*answer[page[sandboxView]], error) {
	query := control.Query{State: sandbox.State(strings.ToLower(in.State)), Name: in.Name, Metadata: map[string]string{}, Cursor: in.Cursor, Limit: in.Limit}
	if in.State != "" && !query.State.Valid() {
		return nil, sandbox.Invalid("state", "must be creating, running, paused, hibernated, stopped, failed or deleted, not %.40q", in.State)
	}
	if query.Search, query.NewestFirst = in.Search, strings.EqualFold(in.Order, "newest"); !query.NewestFirst && in.Order != "" && !strings.EqualFold(in.Order, "oldest") {
		return nil, sandbox.Invalid("order", "must be oldest or newest, not %.40q", in.Order)
	}
	for _, pair := range in.Metadata {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, sandbox.Invalid("metadata", "must be KEY=VALUE, not %.40q", pair)
		}
		if other, twice := query.Metadata[key]; twice && other != value {
			return nil, sandbox.Invalid("metadata", "gives %.40q two values, and a sandbox has one", key)
		}
		query.Metadata[key] = value
	}
	if len(query.Metadata) > sandbox.MaxMetadataPairs {
		return nil, sandbox.Invalid("metadata", "is limited to %d pairs", sandbox.MaxMetadataPairs)
	}
	var err error
	if query.ParentID, err = optionalID("parent_id", in.ParentID); err != nil {
		return nil, err
	}
	records, next, err := workspaceOf(ctx).List(ctx, query)
	return pageOf(viewSandboxes(ctx, records), next), err
}

func stop(ctx context.Context, in *withBody[stopRequest]) (*answer[sandboxView], error) {
	return answerWithExpiry(ctx)(sandboxOf(ctx, in.ID).Stop(ctx, in.Body.DiscardMemory))
}

func resume(ctx context.Context, in *withBody[resumeRequest]) (*answer[sandboxView], error) {
	change := sandbox.Change{Clocks: sandbox.ClockChange{DeadlineSeconds: in.Body.DeadlineSeconds}, DiskGB: in.Body.DiskGB}
	return answerWithSandbox(ctx)(sandboxOf(ctx, in.ID).Resume(ctx, change, in.Body.AcceptRollback))
}

// answerWithSandbox returns a function that takes the results of a call on a sandbox.
func answerWithSandbox(ctx context.Context) func(sandbox.Record, error) (*answer[sandboxView], error) {
	return func(record sandbox.Record, err error) (*answer[sandboxView], error) {
		return answerWith(viewSandbox(ctx, record), err)
	}
}

// answerWithExpiry is answerWithSandbox for a call that may have put the sandbox to sleep, and that counts as its last use.
func answerWithExpiry(ctx context.Context) func(sandbox.Record, error) (*answer[sandboxView], error) {
	return func(record sandbox.Record, err error) (*answer[sandboxView], error) {
		view := viewSandbox(ctx, record)
		if record.State != sandbox.Running {
			view.ExpiresAt = record.ExpiresAt(time.Now())
		}
		return answerWith(view, err)
	}
}
