package rouse

import (
	"context"
	"iter"
	"net/http"
)

// Snapshot keeps a copy of the sandbox's disk and memory, for SandboxRequest.FromSnapshot.
func (s *Sandbox) Snapshot(ctx context.Context, request SnapshotRequest) (Snapshot, error) {
	return ask[Snapshot](ctx, s.client, call{method: http.MethodPost, path: s.path("/snapshots"), json: request, creates: true})
}

// Snapshots yields the snapshots of the sandbox with this UUID or, if sandboxID is empty, of the whole workspace.
func (c *Client) Snapshots(ctx context.Context, sandboxID string) iter.Seq2[Snapshot, error] {
	return pages[Snapshot](ctx, c, "/v1/snapshots", params("sandbox_id", sandboxID))
}

// DeleteSnapshot deletes a snapshot. The sandboxes that were made from it are not affected.
func (c *Client) DeleteSnapshot(ctx context.Context, id string) error {
	return c.tell(ctx, call{method: http.MethodDelete, path: "/v1/snapshots" + segment(id)})
}

// Fork returns a running copy, with the sandbox's processes.
func (s *Sandbox) Fork(ctx context.Context, request ForkRequest) (*Sandbox, SandboxInfo, error) {
	return s.client.create(ctx, s.path("/fork"), request)
}

// ForkTree makes several forks of one instant, or none.
func (s *Sandbox) ForkTree(ctx context.Context, request TreeRequest) (Tree, error) {
	return ask[Tree](ctx, s.client, call{method: http.MethodPost, path: s.path("/fork-tree"), json: request, creates: true})
}

// Promote lets a fork outlive its parent.
func (s *Sandbox) Promote(ctx context.Context, request Promote) (Promotion, error) {
	return ask[Promotion](ctx, s.client, call{method: http.MethodPost, path: s.path("/promote"), json: request})
}
