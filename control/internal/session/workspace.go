package session

import (
	"context"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Workspace is what an API key may do in its own workspace. *control.Service documents the methods in more detail.
type Workspace struct {
	session *Session
	service *control.Service
	name    string
}

// Name returns the workspace's name.
func (w Workspace) Name() string { return w.name }

// IsOperator reports whether the caller's key is an operator's.
func (w Workspace) IsOperator() bool { return w.session.key.Operator }

// Sandbox returns the sandbox with this ID or name. It makes no call.
func (w Workspace) Sandbox(ref string) Sandbox { return Sandbox{w.session, w.service, w.name, ref} }

// Create makes a sandbox and returns once it runs.
func (w Workspace) Create(ctx context.Context, request sandbox.Request) (sandbox.Record, error) {
	record, err := w.service.Create(ctx, w.name, request)
	if err == nil {
		w.session.warnOfCreate(request, record)
	}
	return record, err
}

// Run creates a sandbox and runs a command in it. After an error there is no sandbox.
func (w Workspace) Run(ctx context.Context, request sandbox.Request, exec sandbox.Exec) (record sandbox.Record, result sandbox.ExecResult, err error) {
	if err = exec.Check(); err == nil {
		record, err = w.Create(ctx, request)
	}
	if err != nil {
		return record, result, err
	}
	if result, err = w.session.Guest(record.ID.String()).Exec(ctx, exec); err != nil {
		// Delete the sandbox, because the caller never learns its ID.
		if err := w.Sandbox(record.ID.String()).Delete(context.WithoutCancel(ctx)); err != nil {
			w.session.edge.config.Logger.Warn("could not undo a failed run", "sandbox", record.ID, "error", err)
		}
	}
	return record, result, err
}

// List returns a page of sandboxes, and the cursor of the next.
func (w Workspace) List(ctx context.Context, query control.Query) ([]sandbox.Record, string, error) {
	return w.service.List(ctx, w.name, query)
}

// CountStates counts the sandboxes in each state but deleted.
func (w Workspace) CountStates(ctx context.Context) (map[sandbox.State]int, error) {
	return w.service.CountStates(ctx, w.name)
}

// Events returns a page of the events of one sandbox or, with an empty ref, of all.
func (w Workspace) Events(ctx context.Context, ref, cursor string, limit int) ([]sandbox.Event, string, error) {
	return w.service.History(ctx, w.name, ref, cursor, limit, func(cause error) {
		w.session.warn("earlier events may be missing, because the sandbox's host has them and did not answer: %s", sandbox.ProblemFor(cause, "").Code)
	})
}

// LatestEvent returns the ID after which the next event comes.
func (w Workspace) LatestEvent(ctx context.Context) (string, error) {
	return w.service.LatestEvent(ctx, w.name)
}

// FollowEvents passes on each batch of events after the given one.
func (w Workspace) FollowEvents(ctx context.Context, ref, after string, send func([]sandbox.Event)) error {
	return w.service.FollowEvents(ctx, w.name, ref, after, send)
}

// Snapshot returns one snapshot.
func (w Workspace) Snapshot(ctx context.Context, ref string) (sandbox.Snapshot, error) {
	return w.service.Snapshot(ctx, w.name, ref)
}

// Snapshots returns a page of the snapshots of one sandbox or, if of is uuid.Nil, of all.
func (w Workspace) Snapshots(ctx context.Context, of uuid.UUID, cursor string, limit int) ([]sandbox.Snapshot, string, error) {
	return w.service.Snapshots(ctx, w.name, of, cursor, limit)
}

// RemoveSnapshot deletes a snapshot.
func (w Workspace) RemoveSnapshot(ctx context.Context, ref string) error {
	return w.service.RemoveSnapshot(ctx, w.name, ref)
}

// Quotas returns the workspace's quotas, and how much of each it has used.
func (w Workspace) Quotas(ctx context.Context) (limits, used sandbox.Quotas, err error) {
	return w.service.Quotas(ctx, w.name)
}

// Templates lists the templates that the workspace may use.
func (w Workspace) Templates(ctx context.Context) ([]sandbox.Template, error) {
	return w.service.Templates(ctx, w.name)
}

// Template returns the template with this name or ID.
func (w Workspace) Template(ctx context.Context, ref string) (sandbox.Template, error) {
	all, err := w.Templates(ctx)
	if err != nil {
		return sandbox.Template{}, err
	}
	found, err := sandbox.FindTemplate(all, w.name, ref)
	if err != nil {
		return found, sandbox.Errorf(sandbox.CodeNoRoute, "%v", err)
	}
	return found, nil
}

// AddTemplate makes a template. A shared template is for all workspaces.
func (w Workspace) AddTemplate(ctx context.Context, name string, shared bool, source control.TemplateSource) (sandbox.Template, error) {
	owner, err := w.templateOwner(shared)
	if err != nil {
		return sandbox.Template{}, err
	}
	source.AsOperator = w.session.key.Operator
	return w.service.AddTemplate(ctx, owner, name, source)
}

// RemoveTemplate removes the template with this name or ID.
func (w Workspace) RemoveTemplate(ctx context.Context, ref string) error {
	found, err := w.Template(ctx, ref)
	if err == nil {
		_, err = w.templateOwner(found.Workspace == "")
	}
	if err != nil {
		return err
	}
	return w.service.RemoveTemplate(ctx, found)
}

// templateOwner returns the workspace of a template that the caller may manage, which is none for a shared one.
func (w Workspace) templateOwner(shared bool) (string, error) {
	switch {
	case !shared:
		return w.name, nil
	case !w.session.key.Operator:
		return "", sandbox.Errorf(sandbox.CodeForbidden, "only an operator's API key manages shared templates")
	}
	return "", nil
}
