package rollouts

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/host/budget"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Upgrade boots a sandbox with another template or size. If nothing differs, it changes nothing.
func (m *Manager) Upgrade(ctx context.Context, id uuid.UUID, upgrade sandbox.Upgrade) (sandbox.Report, error) {
	i, err := m.Registry.Find(id)
	if err != nil {
		return sandbox.Report{}, err
	}
	templates := m.Driver.Library.Templates
	var template *sandbox.Template
	if upgrade.Template != "" {
		found, err := sandbox.FindTemplate(templates.Store.List(), i.Record().Workspace, upgrade.Template)
		if err != nil {
			return sandbox.Report{}, err
		}
		defer templates.Pin(found.ID)()
		template = &found
	}
	planFor := func(now manifest.Manifest) (plan, error) {
		return planUpgrade(now, upgrade, template, templates.Store.List())
	}
	if p, err := planFor(i.Manifest()); err != nil || p.changesNothing {
		return i.Report(), err
	}
	awaitSlowRequests(ctx, i)
	return i.InTurn(ctx, func(t *instance.Turn) error {
		p, err := planFor(t.Manifest())
		if err != nil || p.changesNothing {
			return err
		}
		if p.hasNewDisk {
			if err := budget.CheckSpace(t.Dir, 2*disk.Allocated(disk.Path(t.Dir))); err != nil {
				return sandbox.Errorf(sandbox.CodeHostFull, "the host has no room to copy the volumes: %v", err)
			}
		}
		t.Visited.Store(true)
		return m.upgrade(t, p, time.Duration(upgrade.WaitSeconds)*time.Second)
	})
}

func (m *Manager) upgrade(t *instance.Turn, p plan, wait time.Duration) error {
	const detail = "an upgrade"
	t.Because(sandbox.ByRequest, detail)
	was := t.Record()
	if was.State == sandbox.Paused || was.State == sandbox.Hibernated {
		if err := m.Driver.Wake(t); err != nil {
			return err
		}
	}
	expected := expectationFrom(t, p.spec, wait)
	t.RecallClaims(sandbox.Recall{Grace: drainGrace, Because: "the sandbox is being upgraded"})
	if err := m.Driver.Act(t, hostapi.Act{Action: sandbox.Stop}); err != nil {
		return err
	}
	trial, err := transition.BeginTrial(m.Driver, t)
	if err == nil {
		if err = runTrial(t, trial, p, expected); err != nil {
			trial.Abandon()
		}
	}
	if t.Life.Err() != nil {
		return err
	} else if err == nil {
		t.Note(sandbox.EventUpgrade, fmt.Sprintf("it has the template %s, %g CPU and %d MB", p.spec.Template, p.spec.CPU, p.spec.MemoryMB))
		t.Registry.Workers.Go(m.Driver.Library.Templates.Collect)
		return nil
	}
	failure := fmt.Sprintf("the upgrade failed, and the sandbox is as it was: %s", describe(t, err))
	if t.Note(sandbox.EventUpgrade, failure); !manifest.AtRest(was.State) || was.State == sandbox.Hibernated {
		if err := m.Driver.Wake(t); err != nil {
			failure += ". It did not start again: " + describe(t, err)
		}
	}
	return sandbox.Errorf(sandbox.CodeNotReady, "%s", failure)
}

// expectationFrom expects of the upgraded sandbox what works now. If it is not running, that is taken to be its ports with visitors.
func expectationFrom(t *instance.Turn, spec sandbox.Spec, wait time.Duration) expectation {
	expected := expectation{spec: spec, wait: wait, tookBefore: time.Millisecond}
	var inside sandbox.Inside
	isKnown := t.Run() != nil && t.Call(t.Life, func(ctx context.Context) (err error) { inside, err = t.Run().Agent.Inspect(ctx); return err }) == nil
	for _, port := range spec.Ports {
		if slices.Contains(inside.Listening, port.Port) || !isKnown && len(spec.Services) > 0 && (port.Visibility == sandbox.Public || port.ReadyPath != "") {
			expected.ports = append(expected.ports, port.Port)
		}
	}
	for _, service := range spec.Services {
		if status := inside.Services[service.Name]; status.Running {
			expected.services = append(expected.services, service.Name)
		}
	}
	// A port that is not public may speak anything, so it is not sent a request unless it says that it takes them.
	expected.spec.Ports = slices.Clone(spec.Ports)
	for n, port := range spec.Ports {
		if port.Protocol == "" && port.Visibility != sandbox.Public {
			expected.spec.Ports[n].Protocol = sandbox.TCP
		}
	}
	return expected
}

func runTrial(t *instance.Turn, trial *transition.Trial, p plan, expected expectation) error {
	next, err := p.over(t.Manifest()), error(nil)
	if p.hasNewDisk {
		next, err = bootWithVolumes(t, trial, next, p.volumes)
	} else {
		next, err = trial.Boot(next)
	}
	if err == nil {
		err = expected.await(t)
	}
	if err != nil {
		return err
	}
	return trial.Keep(next)
}

// bootWithVolumes boots next on a new disk. The host may not read a guest's disk, so the volumes are packed and unpacked
// by the agent, in a boot of each template with no service.
func bootWithVolumes(t *instance.Turn, trial *transition.Trial, next manifest.Manifest, volumes []string) (manifest.Manifest, error) {
	quiet := func(m manifest.Manifest) manifest.Manifest {
		m.Record.Services, m.Releases = nil, nil
		return m
	}
	archive, err := os.CreateTemp(t.Dir, "volumes-")
	if err != nil {
		return next, err
	}
	defer archive.Close()
	if err := os.Remove(archive.Name()); err != nil {
		return next, err
	}
	withAgent := func(m manifest.Manifest, use func(context.Context, *agentapi.Client) error) (manifest.Manifest, error) {
		booted, err := trial.Boot(quiet(m))
		if err != nil {
			return m, err
		}
		// Copying takes as long as the data is large, so only a disk's worth of time bounds it.
		ctx, cancel := context.WithTimeout(t.Life, time.Duration(m.Record.DiskGB)*time.Minute)
		defer cancel()
		defer context.AfterFunc(t.Run().Life, cancel)()
		defer context.AfterFunc(t.Registry.Life, cancel)()
		booted.Record.Services, booted.Releases = m.Record.Services, m.Releases
		return booted, use(ctx, t.Run().Agent)
	}
	var size int64
	if len(volumes) > 0 {
		_, err = withAgent(t.Manifest(), func(ctx context.Context, agent *agentapi.Client) (err error) {
			size, err = agent.PackVolumes(ctx, volumes, archive, int64(next.Record.DiskGB)<<30)
			return err
		})
	}
	if err = cmp.Or(err, trial.EndMachine()); err != nil {
		return next, fmt.Errorf("its volumes could not be read: %w", err)
	} else if err := trial.ReplaceDisk(next); err != nil {
		return next, fmt.Errorf("its new disk could not be made: %w", err)
	}
	next, err = withAgent(next, func(ctx context.Context, agent *agentapi.Client) error {
		if len(volumes) == 0 {
			return nil
		}
		return agent.RestoreVolumes(ctx, volumes, io.NewSectionReader(archive, 0, size))
	})
	if err != nil {
		return next, err
	}
	return next, transition.ConfigureAs(t.Life, t, next)
}
