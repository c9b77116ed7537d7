package rollouts

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// deployIDEnv names a service's latest upload. It also marks a service whose folder has deployed files, which an upgrade must keep.
const deployIDEnv = "ROUSE_DEPLOY_ID"

// Deploy switches a service to a new release. Repeating one with the same upload changes nothing.
func (m *Manager) Deploy(ctx context.Context, id uuid.UUID, deploy sandbox.Deploy) (sandbox.Report, error) {
	i, err := m.Registry.Find(id)
	if err != nil {
		return sandbox.Report{}, err
	}
	if releases := i.Manifest().Releases; len(releases) > 0 && releases[len(releases)-1].Upload == deploy.Upload {
		return i.Report(), nil
	}
	i.Activity.AddWaiters(1, "a deploy")
	defer i.Activity.AddWaiters(-1, "a deploy")
	var run *instance.Run
	if _, err := i.InTurn(ctx, func(t *instance.Turn) error {
		err := m.wakeForDeploy(t, (&sandbox.Change{PutService: &deploy.Service}).Needs())
		run = t.Run()
		return err
	}); err != nil {
		return sandbox.Report{}, err
	}
	// Comparing a build with the running release can take long, and needs no turn.
	isEmpty := deploy.Upload == ""
	if isEmpty {
		deploy.Upload = rand.Text()
	} else {
		deploy.Service.Env = sandbox.MergeEnv(deploy.Service.Env, map[string]string{deployIDEnv: deploy.Upload})
	}
	planning, unbind := run.Bind(ctx)
	defer unbind()
	if err := run.Agent.PlanRelease(planning, deploy.Upload, isEmpty, deploy.Force); err != nil {
		return sandbox.Report{}, err
	}
	awaitSlowRequests(ctx, i)
	return i.InTurn(ctx, func(t *instance.Turn) error {
		if err := m.wakeForDeploy(t, ""); err != nil {
			return err
		}
		next, err := withRelease(t.Manifest(), deploy)
		if err != nil {
			return err
		}
		return switchTo(t, next, time.Duration(deploy.WaitSeconds)*time.Second)
	})
}

// wakeForDeploy also makes the manifest decide the guest's releases, so that a first deploy that is cut short is undone.
func (m *Manager) wakeForDeploy(t *instance.Turn, needs sandbox.Features) error {
	if t.Record().State == sandbox.Creating {
		return sandbox.Errorf(sandbox.CodeNotRunning, "the sandbox is still being created")
	}
	t.Visited.Store(true)
	if err := m.Driver.Wake(t); err != nil {
		return err
	}
	now := t.Manifest()
	if err := now.Record.RequireOfAgent(needs + " " + sandbox.FeatureDeploys); err != nil || now.Releases != nil {
		return err
	}
	now.Releases = []manifest.Release{}
	return t.Commit(now)
}

func serviceNamed(spec sandbox.Spec, name string) *sandbox.Service {
	if at := slices.IndexFunc(spec.Services, func(s sandbox.Service) bool { return strings.EqualFold(s.Name, name) }); at >= 0 {
		return new(spec.Services[at])
	}
	return nil
}

// withRelease returns m as it will be after a deploy.
func withRelease(m manifest.Manifest, deploy sandbox.Deploy) (_ manifest.Manifest, err error) {
	service := deploy.Service
	// A service restarts when its settings change, so the new number forces that.
	service.Env = sandbox.MergeEnv(service.Env, map[string]string{sandbox.ReleaseEnv: strconv.Itoa(m.LastRelease + 1)})
	if old := serviceNamed(m.Record.Spec, service.Name); old != nil && old.Env[deployIDEnv] != "" && old.Cwd == service.Cwd {
		service.Env[deployIDEnv] = cmp.Or(service.Env[deployIDEnv], old.Env[deployIDEnv])
	}
	release := manifest.Release{
		Release: sandbox.Release{Number: m.LastRelease + 1, CreatedAt: time.Now().UTC(), Service: service.Name, Port: deploy.Port, Metadata: deploy.Metadata},
		Upload:  deploy.Upload, Replaced: serviceNamed(m.Record.Spec, service.Name), ReplacedMetadata: maps.Clone(m.Record.Metadata),
	}
	maps.DeleteFunc(release.ReplacedMetadata, func(key, _ string) bool { _, overwritten := deploy.Metadata[key]; return !overwritten })
	if slices.ContainsFunc(m.Releases, func(earlier manifest.Release) bool { return earlier.Upload == deploy.Upload }) {
		return m, sandbox.Invalid("upload", "has been deployed already; upload the files again")
	}
	m.Releases, m.LastRelease = append(slices.Clip(m.Releases), release), release.Number
	if m.Record.Spec, err = m.Record.With(sandbox.Change{PutService: &service}, time.Now()); err == nil {
		m.Record.Spec, err = m.Record.WithMetadata(deploy.Metadata)
	}
	return m, err
}

// switchTo gives the guest the last of next's releases and, if that gets ready, makes next the manifest.
func switchTo(t *instance.Turn, next manifest.Manifest, wait time.Duration) error {
	was, last := t.Manifest(), len(next.Releases)-1
	release := &next.Releases[last]
	expected := expect(next, release.Service, release.Port, wait)
	if last > 0 {
		expected.tookBefore = time.Duration(next.Releases[last-1].ReadyMS) * time.Millisecond
	}
	t.Because(sandbox.ByRequest, "")
	took, err := try(t, next, expected, cmp.Or(livePort(was, release.Service), release.Port))
	if err == nil {
		release.ReadyMS = took.Milliseconds()
		next.Releases = latest(next.Releases)
		err = t.Commit(next)
	}
	if err != nil {
		return goBack(t, fmt.Sprintf("release %d", release.Number), err)
	}
	t.Note(sandbox.EventDeploy, fmt.Sprintf("release %d is live", release.Number))
	return nil
}

// latest returns the releases that can be rolled back, after one that cannot and that stands for the state which the last rollback reaches.
func latest(releases []manifest.Release) []manifest.Release {
	if len(releases) > sandbox.KeptReleases {
		releases = slices.Clone(releases[len(releases)-sandbox.KeptReleases-1:])
		releases[0].Replaced = nil
	}
	return releases
}

// livePort returns the port of the latest release of a service, or 0.
func livePort(m manifest.Manifest, service string) int {
	for _, release := range slices.Backward(m.Releases) {
		if strings.EqualFold(release.Service, service) {
			return release.Port
		}
	}
	return 0
}

func expect(m manifest.Manifest, service string, port int, wait time.Duration) expectation {
	expected := expectation{spec: m.Record.Spec, services: []string{service}, wait: wait}
	if port != 0 {
		expected.ports = []int{port}
	}
	return expected
}

// try drains a port, has the guest run what next describes, and returns how long that took to get ready.
func try(t *instance.Turn, next manifest.Manifest, expected expectation, port int) (time.Duration, error) {
	// No request has the port -1, so a service with no port has nothing to drain.
	t.RecallClaims(sandbox.Recall{Grace: drainGrace, Port: cmp.Or(port, -1), Because: "a deploy replaced its app"})
	if err := transition.ConfigureAs(t.Life, t, next); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := expected.await(t); err != nil {
		return 0, err
	}
	return time.Since(began), t.Run().Sync()
}

// goBack has the guest run what the manifest describes again, and returns the error for the caller.
func goBack(t *instance.Turn, what string, cause error) error {
	if t.Life.Err() != nil {
		return cause
	}
	detail := fmt.Sprintf("%s failed, and the app is as it was: %s", what, describe(t, cause))
	if err := cmp.Or(transition.Configure(t.Life, t), t.Run().Sync()); err != nil {
		detail = fmt.Sprintf("%s failed: %s. The sandbox did not go back either, and will when it next starts: %s", what, describe(t, cause), describe(t, err))
	}
	t.Note(sandbox.EventDeploy, detail)
	return sandbox.Errorf(sandbox.CodeNotReady, "%s", detail)
}

// Rollback undoes the latest deploy.
func (m *Manager) Rollback(ctx context.Context, id uuid.UUID, rollback hostapi.Rollback) (sandbox.Report, error) {
	i, err := m.Registry.Find(id)
	if err != nil {
		return sandbox.Report{}, err
	} else if _, err := withoutRelease(i.Manifest()); err != nil {
		return sandbox.Report{}, err
	}
	awaitSlowRequests(ctx, i)
	return i.InTurn(ctx, func(t *instance.Turn) error {
		if err := m.wakeForDeploy(t, ""); err != nil {
			return err
		}
		was := t.Manifest()
		next, err := withoutRelease(was)
		if err != nil {
			return err
		}
		// The undone release's files are gone once the guest has gone back, so a rollback is final before it is tried.
		undone := was.Releases[len(was.Releases)-1]
		if err := t.Commit(next); err != nil {
			return err
		}
		expected := expect(next, undone.Service, cmp.Or(livePort(next, undone.Service), undone.Port), time.Duration(rollback.WaitSeconds)*time.Second)
		detail := fmt.Sprintf("release %d is rolled back", undone.Number)
		if _, err = try(t, next, expected, undone.Port); err != nil {
			detail += ", but the earlier one is not ready: " + describe(t, err)
			err = sandbox.Errorf(sandbox.CodeNotReady, "%s", detail)
		}
		t.Note(sandbox.EventDeploy, detail)
		return err
	})
}

// withoutRelease returns m as it was before its latest deploy.
func withoutRelease(m manifest.Manifest) (_ manifest.Manifest, err error) {
	last := len(m.Releases) - 1
	if last < 0 || m.Releases[last].Replaced == nil {
		return m, sandbox.Errorf(sandbox.CodeNoRelease, "there is no earlier release to go back to; the last %d deploys can be rolled back", sandbox.KeptReleases)
	}
	undone := m.Releases[last]
	m.Releases, m.Record.Metadata = m.Releases[:last:last], maps.Clone(m.Record.Metadata)
	maps.DeleteFunc(m.Record.Metadata, func(key, _ string) bool { _, added := undone.Metadata[key]; return added })
	if m.Record.Spec, err = m.Record.With(sandbox.Change{PutService: undone.Replaced}, time.Now()); err == nil {
		m.Record.Spec, err = m.Record.WithMetadata(undone.ReplacedMetadata)
	}
	return m, err
}
