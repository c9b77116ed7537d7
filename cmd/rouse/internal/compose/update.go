package compose

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// update takes a sandbox that exists to its plan.
type update struct {
	box  *rouse.Sandbox
	was  rouse.SandboxInfo
	plan plan
	log  Log
}

// apply wakes the sandbox only if what it runs has changed, or if it is stopped. After Started, it may not be ready yet.
func (u update) apply(ctx context.Context, clocks rouse.ClockChange) (Outcome, error) {
	oldPorts := recast[[]sandbox.Port](u.was.Ports)
	// The ports go first, because an upgrade expects each declared port that listens now to listen afterwards.
	changed, err := setPorts(ctx, u.box, u.plan.spec.Ports)
	isUpgraded := u.runsSomethingElse() || subdomainIn(oldPorts) != subdomainIn(u.plan.spec.Ports)
	if err == nil && isUpgraded {
		u.log.Step("Upgrading " + u.was.Name)
		err = u.upgrade(ctx)
	}
	if err != nil {
		if _, undoErr := setPorts(context.WithoutCancel(ctx), u.box, oldPorts); undoErr != nil {
			err = fmt.Errorf("%w\nIts ports could not be put back: %w", err, undoErr)
		}
		return "", err
	}
	hasNewLabels := !maps.Equal(u.was.Metadata, sandbox.MergeEnv(u.was.Metadata, u.plan.spec.Metadata))
	if hasNewLabels {
		u.log.Step("Restarting " + u.was.Name + " with new metadata")
		if err := u.relabel(ctx); err != nil {
			return "", err
		}
	}
	hasNewClocks, err := u.setClocks(ctx, clocks)
	switch {
	case err != nil:
		return "", err
	case isUpgraded || hasNewLabels:
		return Updated, nil
	case u.was.State == string(sandbox.Stopped) || u.was.State == string(sandbox.Failed):
		u.log.Step("Starting " + u.was.Name)
		_, err := u.box.Resume(ctx, rouse.ResumeRequest{})
		if err != nil {
			return "", err
		}
		return Started, nil
	case changed || hasNewClocks:
		return Updated, nil
	}
	return Unchanged, nil
}

// oldEntrypoint returns the entry point as a plan would have it.
func (u update) oldEntrypoint() sandbox.Service {
	service := recast[sandbox.Service](entrypointIn(u.was.Services))
	delete(service.Env, sandbox.ReleaseEnv)
	return service
}

func (u update) runsSomethingElse() bool {
	spec, had, wanted := u.plan.spec, u.oldEntrypoint(), u.plan.entrypoint()
	return u.was.TemplateID != u.plan.templateID || u.was.CPU != spec.CPU || u.was.MemoryMB != spec.MemoryMB || !slices.Equal(u.was.Volumes, spec.Volumes) ||
		had.Cmd != wanted.Cmd || had.Cwd != wanted.Cwd || had.ServiceSettings != wanted.ServiceSettings || !maps.Equal(had.Env, wanted.Env)
}

// upgrade returns once the new version is ready, or the old one is back.
func (u update) upgrade(ctx context.Context) error {
	spec, keepsDisk := u.plan.spec, u.was.TemplateID == u.plan.templateID
	// With a new image, an empty folder made on the old disk would be copied over the image's own.
	if keepsDisk {
		if err := makeFolders(ctx, u.box, u.plan); err != nil {
			return err
		}
	}
	env, err := u.appURL(ctx)
	if err != nil {
		return err
	}
	request := rouse.Upgrade{
		Template: spec.Template, CPU: &spec.CPU, MemoryMB: &spec.MemoryMB, Volumes: append([]string{}, spec.Volumes...), Env: env,
		Services: recast[[]rouse.Service](spec.Services), WaitSeconds: u.plan.patience.waitSeconds(),
	}
	if _, err := u.box.Upgrade(ctx, request); err != nil {
		return err
	}
	// The server expects only what worked just before, which is little if the sandbox was stopped, or has no port.
	if err = makeFolders(ctx, u.box, u.plan); err == nil {
		err = awaitReady(ctx, u.box, u.plan)
	}
	if err != nil {
		return u.goBack(ctx, request, err)
	}
	return nil
}

// appURL returns the variable to set if the sandbox's subdomain has changed. Its ports must be as planned.
func (u update) appURL(ctx context.Context) (map[string]string, error) {
	subdomain := subdomainIn(u.plan.spec.Ports)
	if subdomain == subdomainIn(recast[[]sandbox.Port](u.was.Ports)) {
		return nil, nil
	}
	info, err := u.box.Info(ctx)
	return map[string]string{sandbox.AppURLEnv: subdomainURL(info, subdomain)}, err
}

// goBack undoes an upgrade that the server has accepted, and returns cause with what was done. The volumes stay as the new version left them.
func (u update) goBack(ctx context.Context, done rouse.Upgrade, cause error) error {
	back := rouse.Upgrade{Template: u.was.Template, CPU: &u.was.CPU, MemoryMB: &u.was.MemoryMB, Volumes: done.Volumes, WaitSeconds: done.WaitSeconds}
	if u.was.Template == done.Template && u.was.TemplateID != u.plan.templateID {
		back.Template = u.was.TemplateID // The name now means the new image.
	}
	if old := u.oldEntrypoint(); old.Cmd != "" {
		back.Services = []rouse.Service{recast[rouse.Service](old)}
	}
	if done.Env != nil {
		back.Env = map[string]string{sandbox.AppURLEnv: subdomainURL(u.was, subdomainIn(recast[[]sandbox.Port](u.was.Ports)))}
	}
	_, err := setPorts(ctx, u.box, recast[[]sandbox.Port](u.was.Ports))
	if err == nil {
		_, err = u.box.Upgrade(ctx, back)
	}
	if err == nil && u.was.State == string(sandbox.Stopped) {
		_, err = u.box.Stop(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w\nIt could not be put back as it was: %w", cause, err)
	}
	return fmt.Errorf("%w\nIt has been put back as it was", cause)
}

// relabel adds the labels with a deploy, which restarts the entry point.
func (u update) relabel(ctx context.Context) error {
	deploy := rouse.Deploy{Service: recast[rouse.Service](u.plan.entrypoint()), Metadata: u.plan.spec.Metadata, WaitSeconds: u.plan.patience.waitSeconds()}
	if at := slices.IndexFunc(u.plan.spec.Ports, speaksHTTP); at >= 0 {
		deploy.Port = &u.plan.spec.Ports[at].Port
	}
	if _, err := u.box.Deploy(ctx, deploy); err != nil {
		return err
	}
	return awaitReady(ctx, u.box, u.plan)
}

// setClocks sends nothing if the clocks are as wanted, since any change counts as a visit.
func (u update) setClocks(ctx context.Context, wanted rouse.ClockChange) (changed bool, _ error) {
	had, err := u.box.Lifecycle(ctx)
	differs := func(wanted *int, had int) bool { return wanted != nil && *wanted != had }
	if err != nil || had.Persistent && had.Network == u.plan.spec.Network &&
		!differs(wanted.IdleTimeoutSeconds, had.IdleTimeoutSeconds) && !differs(wanted.DeleteAfterSeconds, *cmp.Or(had.DeleteAfterSeconds, new(0))) {
		return false, err
	}
	wanted.Persistent, wanted.Network = new(true), u.plan.spec.Network
	_, err = u.box.SetLifecycle(ctx, wanted)
	return true, err
}
