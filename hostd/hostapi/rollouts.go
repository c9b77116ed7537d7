package hostapi

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Rollback asks for the latest deploy to be undone.
type Rollback struct {
	WaitSeconds int `json:"wait_seconds,omitempty" minimum:"0" maximum:"3600" doc:"How long to wait for the earlier release to get ready. Default: 60."`
}

// Rollouts is the part of a Client that changes what a sandbox runs. The host finishes a switch that it has begun even if ctx ends first.
type Rollouts struct{ Client *Client }

// Deploy switches a service to a new release.
func (r Rollouts) Deploy(ctx context.Context, id uuid.UUID, deploy sandbox.Deploy) (sandbox.Report, error) {
	return r.call(ctx, id, "deploy", deploy)
}

// Rollback undoes the latest deploy.
func (r Rollouts) Rollback(ctx context.Context, id uuid.UUID, rollback Rollback) (sandbox.Report, error) {
	return r.call(ctx, id, "rollback", rollback)
}

// Upgrade changes a sandbox's template or size. The host must have the template.
func (r Rollouts) Upgrade(ctx context.Context, id uuid.UUID, upgrade sandbox.Upgrade) (sandbox.Report, error) {
	return r.call(ctx, id, "upgrade", upgrade)
}

func (r Rollouts) call(ctx context.Context, id uuid.UUID, name string, in any) (sandbox.Report, error) {
	report, err := call[sandbox.Report](ctx, r.Client, pathOf(id)+"/"+name, in)
	if errors.Is(err, errCutShort) {
		err = sandbox.Errorf(sandbox.CodeInterrupted, "the host stopped answering during the %s, which may have had its effect", name).Because(err)
	}
	return report, err
}
