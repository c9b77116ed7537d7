package hostapi

import (
	"context"

	"github.com/google/uuid"
)

// oldNames has the methods of Client that have been renamed.
type oldNames struct{ client *Client }

// Restock is RepairReplicas.
//
// Deprecated: use RepairReplicas.
func (o oldNames) Restock(ctx context.Context) error { return o.client.RepairReplicas(ctx) }

// Bury is RecordDeletion.
//
// Deprecated: use RecordDeletion.
func (o oldNames) Bury(ctx context.Context, id uuid.UUID) error {
	return o.client.RecordDeletion(ctx, id)
}
