package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

type snapshotRequest struct {
	Name string `json:"name,omitempty" doc:"A label of up to 256 bytes."`
}

type snapshotView struct {
	ID         string             `json:"id"`
	Name       string             `json:"name"`
	Workspace  string             `json:"workspace"`
	SandboxID  uuid.UUID          `json:"sandbox_id"`
	CreatedAt  time.Time          `json:"created_at"`
	Template   string             `json:"template"`
	CPU        float64            `json:"cpu"`
	MemoryMB   int                `json:"memory_mb"`
	DiskGB     int                `json:"disk_gb"`
	HasMemory  bool               `json:"has_memory" doc:"False if the sandbox was stopped. Its copies then boot."`
	SizeBytes  int64              `json:"size_bytes" doc:"With the blocks that it shares with others."`
	Durability sandbox.Durability `json:"durability" enum:"local_only,replicating,replicated"`
}

func viewSnapshot(s sandbox.Snapshot) snapshotView {
	return snapshotView{
		s.ID, s.Name, s.Workspace, s.SandboxID, s.CreatedAt, s.Spec.Template, s.Spec.CPU, s.Spec.MemoryMB, s.Spec.DiskGB, s.HasMemory, s.SizeBytes,
		cmp.Or(s.Durability, sandbox.LocalOnly),
	}
}

type snapshotInput struct {
	ID string `path:"snapshot_id"`
}

type listSnapshotsInput struct {
	SandboxID string `query:"sandbox_id" doc:"Only those of the sandbox with this ID, which may be deleted."`
	Cursor    string `query:"cursor"`
	Limit     int    `query:"limit" default:"100" minimum:"1" maximum:"500"`
}

type treeRequest struct {
	Count int `json:"count" minimum:"1" maximum:"64"`
	sandbox.ForkRequest
}

type treeView struct {
	TreeID   string        `json:"tree_id"`
	ParentID uuid.UUID     `json:"parent_id"`
	Children []sandboxView `json:"children"`
}

type promotionView struct {
	Winner  uuid.UUID   `json:"winner" doc:"The fork's ID."`
	TreeID  string      `json:"tree_id"`
	Sandbox sandboxView `json:"sandbox"`
	Deleted []uuid.UUID `json:"deleted" doc:"The siblings that this call deleted."`
}

// addCopyRoutes adds snapshots and forks. None of them wakes the sandbox that is copied.
func addCopyRoutes(a *api) {
	const tag = "Snapshots and forks"
	route(a, operation{id: "create-snapshot", pattern: "POST " + sandboxPath + "/snapshots", tag: tag, status: http.StatusCreated, creates: again, summary: "Take a snapshot, which outlives its sandbox"},
		func(ctx context.Context, in *withBody[snapshotRequest]) (*answer[snapshotView], error) {
			snapshot, err := sandboxOf(ctx, in.ID).TakeSnapshot(ctx, in.Body.Name)
			return &answer[snapshotView]{viewSnapshot(snapshot)}, err
		})
	stream(a, operation{
		id: "list-snapshots", pattern: "GET /v1/snapshots", tag: tag, summary: "List snapshots, oldest first",
		answers: map[string]any{"application/json": page[snapshotView]{}},
	}, listSnapshots)
	route(a, operation{id: "get-snapshot", pattern: "GET /v1/snapshots/{snapshot_id}", tag: tag, summary: "Get a snapshot"},
		func(ctx context.Context, in *snapshotInput) (*answer[snapshotView], error) {
			snapshot, err := workspaceOf(ctx).Snapshot(ctx, in.ID)
			return &answer[snapshotView]{viewSnapshot(snapshot)}, err
		})
	route(a, operation{id: "delete-snapshot", pattern: "DELETE /v1/snapshots/{snapshot_id}", tag: tag, status: http.StatusNoContent, summary: "Delete a snapshot; its copies are not affected"},
		func(ctx context.Context, in *snapshotInput) (*struct{}, error) {
			return nil, workspaceOf(ctx).RemoveSnapshot(ctx, in.ID)
		})
	route(a, operation{id: "fork-sandbox", pattern: "POST " + sandboxPath + "/fork", tag: tag, status: http.StatusCreated, creates: again, summary: "Make a running copy, with the parent's processes"},
		func(ctx context.Context, in *withBody[sandbox.ForkRequest]) (*answer[sandboxView], error) {
			tree, err := forkTree(ctx, &withBody[treeRequest]{in.ID, treeRequest{1, in.Body}})
			if err != nil {
				return nil, err
			}
			return &answer[sandboxView]{tree.Body.Children[0]}, nil
		})
	route(a, operation{id: "fork-tree", pattern: "POST " + sandboxPath + "/fork-tree", tag: tag, status: http.StatusCreated, creates: again, summary: "Make several copies of one instant, or none"}, forkTree)
	route(a, operation{id: "promote-fork", pattern: "POST " + sandboxPath + "/promote", tag: tag, summary: "Free a fork from its parent, with which it would be deleted"}, promote)
}

// optionalID reads a filter that is a sandbox's ID, and returns uuid.Nil if it is empty.
func optionalID(field, text string) (uuid.UUID, error) {
	id, ok := sandbox.ParseID(text)
	if (!ok || id == uuid.Nil) && text != "" {
		return id, sandbox.Invalid(field, "must be a sandbox's ID, not %.60q", text)
	}
	return id, nil
}

func listSnapshots(w http.ResponseWriter, r *http.Request, in *listSnapshotsInput) error {
	of, err := optionalID("sandbox_id", in.SandboxID)
	if err != nil {
		return err
	} else if fromPandaStack(r) {
		return listSnapshotsForPandaStack(w, r, of)
	}
	views, next, err := viewSnapshots(r.Context(), of, in.Cursor, in.Limit)
	if err == nil {
		writeJSON(w, pageOf(views, next).Body)
	}
	return err
}

func viewSnapshots(ctx context.Context, of uuid.UUID, cursor string, limit int) (views []snapshotView, next string, _ error) {
	snapshots, next, err := workspaceOf(ctx).Snapshots(ctx, of, cursor, limit)
	for _, snapshot := range snapshots {
		views = append(views, viewSnapshot(snapshot))
	}
	return views, next, err
}

func forkTree(ctx context.Context, in *withBody[treeRequest]) (*answer[treeView], error) {
	children, err := sandboxOf(ctx, in.ID).Fork(ctx, in.Body.Count, in.Body.ForkRequest)
	if err != nil {
		return nil, err
	}
	return &answer[treeView]{treeView{children[0].TreeID, children[0].ParentID, viewSandboxes(ctx, children)}}, nil
}

func promote(ctx context.Context, in *withBody[hostapi.Promote]) (*answer[promotionView], error) {
	report, err := sandboxOf(ctx, in.ID).Promote(ctx, in.Body)
	view := promotionView{report.Record.ID, report.Record.TreeID, viewSandbox(ctx, report.Record), []uuid.UUID{}}
	for _, sibling := range report.Forks {
		view.Deleted = append(view.Deleted, sibling.Record.ID)
	}
	return &answer[promotionView]{view}, err
}
