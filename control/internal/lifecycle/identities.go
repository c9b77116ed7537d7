package lifecycle

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Identities changes which sandbox a name or a URL leads to.
type Identities struct{ manager *Manager }

// NewIdentities returns the Identities that use the same parts as manager.
func NewIdentities(manager *Manager) *Identities { return &Identities{manager} }

// rename is Change for an edit with a name. The name is taken first, and if the change fails, the sandbox's next status frees it.
func (i *Identities) rename(ctx context.Context, workspace, ref string, change sandbox.Change) (sandbox.Report, error) {
	s := i.manager
	record, err := s.directory.Live(ctx, workspace, ref)
	if err == nil {
		_, err = record.With(change, time.Now())
	}
	if err == nil && *change.Edit.Name != "" {
		err = s.store.TakeName(ctx, record, *change.Edit.Name)
	}
	if err != nil {
		return sandbox.Report{}, err
	}
	ctx = context.WithoutCancel(ctx)
	report, err := s.change(ctx, workspace, record.ID.String(), change)
	if err != nil {
		_, _ = s.Inspect(ctx, workspace, record.ID.String()) // That is such a status.
	}
	return report, err
}

// TakeOver gives a promoted fork its parent's name, ports, domains and preview URLs. The parent stays, and only its ID leads to it.
//
// First both records list those, then Redis leads to the fork, and last the parent refuses the edges that remember it. So no
// request finds neither, and repeating a call that was cut short finishes it.
func (i *Identities) TakeOver(ctx context.Context, workspace, ref string) (sandbox.Record, error) {
	s := i.manager
	fork, err := s.directory.Live(ctx, workspace, ref)
	if err != nil {
		return fork, err
	}
	parent, err := s.directory.Live(ctx, workspace, fork.ParentID.String())
	switch {
	case sandbox.Is(err, sandbox.CodeNotFound):
		return fork, sandbox.Errorf(sandbox.CodeNotAFork, "the fork is promoted, but its parent is gone, so there is nothing to take over")
	case err != nil || parent.Successor == fork.ID:
		return fork, err
	case parent.Successor != uuid.Nil:
		return fork, sandbox.Errorf(sandbox.CodeNameTaken, "the fork is promoted, but %s has already taken over from its parent", parent.Successor)
	}
	ctx = context.WithoutCancel(ctx)
	passOn := sandbox.Change{PassOn: fork.ID}
	if err := s.require(ctx, parent.ID, passOn.Needs()); err != nil {
		return fork, err
	}
	report, err := s.change(ctx, workspace, fork.ID.String(), sandbox.Change{TakeOver: new(parent.IdentityToPassOn())})
	if err == nil {
		err = s.store.PassOn(ctx, parent, fork.ID)
	}
	if err == nil {
		_, err = s.change(ctx, workspace, parent.ID.String(), passOn)
	}
	return report.Record, err
}
