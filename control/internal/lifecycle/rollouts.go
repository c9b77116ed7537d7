package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/moves"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Rollouts changes what a sandbox runs.
type Rollouts struct{ manager *Manager }

// NewRollouts returns the Rollouts that use the same parts as manager.
func NewRollouts(manager *Manager) *Rollouts { return &Rollouts{manager} }

func (r *Rollouts) onHost(ctx context.Context, workspace, ref string, needs sandbox.Features, call func(hostapi.Rollouts, uuid.UUID) (sandbox.Report, error)) (sandbox.Report, error) {
	return r.manager.onLive(ctx, workspace, ref, moves.ToWake, func(host *hostapi.Client, id uuid.UUID) (sandbox.Report, error) {
		if err := r.manager.require(ctx, id, needs); err != nil {
			return sandbox.Report{}, err
		}
		return call(hostapi.Rollouts{Client: host}, id)
	})
}

// Deploy switches a service to a new release. If that does not get ready, the old one serves on.
func (r *Rollouts) Deploy(ctx context.Context, workspace, ref string, deploy sandbox.Deploy) (sandbox.Report, error) {
	if err := deploy.Check(); err != nil {
		return sandbox.Report{}, err
	}
	return r.onHost(ctx, workspace, ref, sandbox.FeatureDeploys, func(host hostapi.Rollouts, id uuid.UUID) (sandbox.Report, error) {
		return host.Deploy(ctx, id, deploy)
	})
}

// Rollback undoes the latest deploy.
func (r *Rollouts) Rollback(ctx context.Context, workspace, ref string, rollback hostapi.Rollback) (sandbox.Report, error) {
	if err := sandbox.CheckReadyWait(rollback.WaitSeconds); err != nil {
		return sandbox.Report{}, err
	}
	return r.onHost(ctx, workspace, ref, sandbox.FeatureDeploys, func(host hostapi.Rollouts, id uuid.UUID) (sandbox.Report, error) {
		return host.Rollback(ctx, id, rollback)
	})
}

// Upgrade changes a sandbox's template or size. After a failure the sandbox is as it was.
func (r *Rollouts) Upgrade(ctx context.Context, workspace, ref string, upgrade sandbox.Upgrade) (sandbox.Report, error) {
	return r.onHost(ctx, workspace, ref, sandbox.FeatureUpgrades, func(host hostapi.Rollouts, id uuid.UUID) (sandbox.Report, error) {
		record, err := r.manager.directory.Locate(ctx, id)
		if err != nil {
			return sandbox.Report{}, err
		}
		spec, err := upgrade.Over(record.Spec)
		if err == nil {
			err = cmp.Or(r.checkQuota(ctx, workspace, spec.MemoryMB-record.MemoryMB), r.supplyTemplate(ctx, host.Client, record, upgrade.Template))
		}
		if err != nil {
			return sandbox.Report{}, err
		}
		return host.Upgrade(ctx, id, upgrade)
	})
}

// checkQuota refuses a growth that the workspace has no room for.
func (r *Rollouts) checkQuota(ctx context.Context, workspace string, moreMB int) error {
	if moreMB <= 0 {
		return nil
	}
	limits, used, err := r.manager.store.Quotas(ctx, workspace)
	if err == nil && limits.MemoryMB != nil && *used.MemoryMB+int64(moreMB) > *limits.MemoryMB {
		return sandbox.Errorf(sandbox.CodeQuota, "this would exceed the workspace's quota memory_mb, which is %d; delete something, or ask the operator", *limits.MemoryMB)
	}
	return err
}

// supplyTemplate makes sure that the sandbox's host has the latest template of a name.
func (r *Rollouts) supplyTemplate(ctx context.Context, host *hostapi.Client, record sandbox.Record, name string) error {
	if name == "" {
		return nil
	}
	all, err := r.manager.fleet.List(ctx)
	if err != nil {
		return err
	}
	templates, err := r.manager.fleet.TemplatesOf(ctx, all)
	if err != nil {
		return err
	}
	template, err := sandbox.FindTemplate(templates.All(), record.Workspace, name)
	// Every host builds its own base template.
	if err != nil || template.Name == sandbox.DefaultTemplate || templates.Has(store.Host{HostInfo: hostapi.HostInfo{ID: record.Host}}, template) {
		return err
	}
	if !slices.ContainsFunc(all.Hosts, func(other store.Host) bool {
		held, _ := templates.Named(other, template)
		return held.ID == template.ID && held.Replicated
	}) {
		return sandbox.Errorf(sandbox.CodeNoStorage, "the sandbox's host lacks the template %s, which is not in object storage yet", template.Name)
	}
	return host.AdoptTemplate(ctx, template)
}
