package hostapi

import "context"

// Savings is what a host would hold beyond today's if its sandboxes never slept, and their files stayed as they were written.
type Savings struct {
	Sleepers       int   `json:"sleepers" doc:"Its hibernated and stopped sandboxes."`
	MemoryMB       int   `json:"memory_mb" doc:"The sum of their memory_mb, which other sandboxes can have."`
	CompactedBytes int64 `json:"compacted_bytes" doc:"How much smaller the chunk store is than the memory images in it."`
	ArchivedBytes  int64 `json:"archived_bytes" doc:"The files of the sleepers that only object storage holds."`
}

// Totals is the part of a Client that has the host add up all its sandboxes, which is too slow for a heartbeat.
type Totals struct{ Client *Client }

// Savings asks what sleep saves the host. It needs sandbox.FeatureSavings.
func (t Totals) Savings(ctx context.Context) (Savings, error) {
	return call[Savings](ctx, t.Client, "/v1/savings", nil)
}
