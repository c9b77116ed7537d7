package access

import (
	"cmp"
	"context"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Quotas returns a workspace's quotas, and how much of each it has used.
func (s *Keyring) Quotas(ctx context.Context, workspace string) (limits, used sandbox.Quotas, err error) {
	if err := sandbox.CheckName("workspace", workspace); err != nil {
		return limits, used, err
	}
	return s.store.Quotas(ctx, strings.ToLower(workspace))
}

// SetQuotas replaces a workspace's quotas. Existing sandboxes and snapshots are kept, even if they exceed the new quotas.
func (s *Keyring) SetQuotas(ctx context.Context, workspace string, quotas sandbox.Quotas) error {
	if err := cmp.Or(sandbox.CheckName("workspace", workspace), quotas.Check()); err != nil {
		return err
	}
	return s.store.SetQuotas(ctx, strings.ToLower(workspace), quotas)
}
