package hostapi

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Evict asks a host to let another take a sandbox.
type Evict struct {
	// EvenAwake has a running or paused sandbox hibernated for the move. Without it, such a sandbox is refused.
	EvenAwake bool `json:"even_awake,omitempty"`
}

// Adopt asks a host to take a sandbox from its replica.
type Adopt struct {
	// Record is the record in Redis, whose settings may be later than the replica's.
	Record sandbox.Record `json:"record"`
	// From is the host that the edge believes to be the owner. That host is either lost or has agreed to the move.
	From           string `json:"from"`
	AcceptRollback bool   `json:"accept_rollback,omitempty"`
	// CanStay means that From is still answering, and keeps the sandbox if this host refuses it.
	CanStay bool `json:"can_stay,omitempty"`
}

// Adopted answers Adopt. It has the sandbox's Report or, if object storage names another owner than From, that Owner.
type Adopted struct {
	Report sandbox.Report `json:"report"`
	Owner  string         `json:"owner,omitempty"`
}

// Evict has the host replicate a sandbox, and hold back every call for it while move runs. Afterwards, or if
// this edge dies, the host learns from object storage whether the sandbox has gone, and otherwise carries on with it.
func (c *Client) Evict(ctx context.Context, id uuid.UUID, evict Evict, move func(sandbox.Report) error) error {
	resp, err := c.post(ctx, pathOf(id)+"/evict", evict)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var report sandbox.Report
	if err := json.NewDecoder(resp.Body).Decode(&report); err != nil {
		return unavailable(err)
	}
	return move(report)
}

// Adopt makes the host the owner of a replicated sandbox. Repeating it changes nothing.
func (c *Client) Adopt(ctx context.Context, adopt Adopt) (Adopted, error) {
	return call[Adopted](ctx, c, pathOf(adopt.Record.ID)+"/adopt", adopt)
}

// Audit has the host check in object storage that a sandbox is still its own, and give it up if not.
func (c *Client) Audit(ctx context.Context, id uuid.UUID) error {
	_, err := call[struct{}](ctx, c, pathOf(id)+"/audit", nil)
	return err
}

// RepairReplicas has the host store again those of its templates and snapshots that object storage has lost.
func (c *Client) RepairReplicas(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, "/v1/restock", nil)
	return err
}

// RecordDeletion has the host record in object storage that another host's sandbox is deleted, and remove its replica.
func (c *Client) RecordDeletion(ctx context.Context, id uuid.UUID) error {
	_, err := call[struct{}](ctx, c, pathOf(id)+"/bury", nil)
	return err
}

// AdoptSnapshot has the host fetch a replicated snapshot, unless the host already has it.
func (c *Client) AdoptSnapshot(ctx context.Context, id uuid.UUID) (sandbox.Snapshot, error) {
	return call[sandbox.Snapshot](ctx, c, "/v1/snapshots/"+id.String()+"/adopt", nil)
}

// AdoptTemplate has the host fetch a replicated template, and store it under the template's name.
func (c *Client) AdoptTemplate(ctx context.Context, template sandbox.Template) error {
	_, err := call[struct{}](ctx, c, "/v1/templates/adopt", template)
	return err
}
