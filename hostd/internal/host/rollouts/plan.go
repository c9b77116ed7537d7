package rollouts

import (
	"cmp"
	"maps"
	"path"
	"reflect"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// plan is what an upgrade changes.
type plan struct {
	spec       sandbox.Spec
	env        map[string]string
	cwd        string
	templateID string
	base       *sandbox.Template

	changesNothing bool
	// hasNewDisk means that the template changes, and that only volumes are copied from the old disk.
	hasNewDisk bool
	volumes    []string
}

func (p plan) over(m manifest.Manifest) manifest.Manifest {
	m.Record.Spec, m.Record.TemplateID, m.Env, m.Cwd, m.Base = p.spec, p.templateID, p.env, p.cwd, p.base
	return m
}

// planUpgrade works out an upgrade of the sandbox in m. template is nil if the upgrade names none, and named lists the host's templates.
func planUpgrade(m manifest.Manifest, upgrade sandbox.Upgrade, template *sandbox.Template, named []sandbox.Template) (p plan, err error) {
	if m.Record.State == sandbox.Creating {
		return p, sandbox.Errorf(sandbox.CodeNotRunning, "the sandbox is still being created")
	}
	p = plan{spec: m.Record.Spec, env: m.Env, cwd: m.Cwd, templateID: m.Record.TemplateID, base: m.Base}
	old := m.Base
	if at := slices.IndexFunc(named, func(t sandbox.Template) bool { return t.ID == m.Record.TemplateID }); old == nil && at >= 0 {
		old = &named[at]
	}
	if template != nil {
		p.spec.Template = template.Name
	}
	if p.hasNewDisk = template != nil && template.ID != m.Record.TemplateID; p.hasNewDisk {
		p.takeTemplate(old, *template)
	}
	if p.spec, err = upgrade.Over(p.spec); err != nil {
		return p, err
	} else if len(upgrade.Env) > 0 {
		p.env = sandbox.MergeEnv(p.env, upgrade.Env)
	}
	if p.hasNewDisk {
		if p.volumes = volumesOf(p.spec, upgrade.Volumes != nil, old, template); len(p.volumes) == 0 && upgrade.Volumes == nil {
			return p, sandbox.Invalid("volumes", "is needed, because a new template starts with a new disk and the image names no VOLUME; list the folders to keep, or give an empty list to keep none")
		} else if len(m.Releases) > 0 {
			p.volumes = sandbox.OutermostFolders(append(p.volumes, agentapi.ReleasesDir))
		}
	}
	p.changesNothing = !p.hasNewDisk && maps.Equal(p.env, m.Env) && reflect.DeepEqual(inOrder(p.spec), inOrder(m.Record.Spec))
	return p, nil
}

// inOrder returns a spec with its services sorted, since replacing one moves it to the end.
func inOrder(spec sandbox.Spec) sandbox.Spec {
	spec.Services = slices.SortedFunc(slices.Values(spec.Services), func(a, b sandbox.Service) int { return cmp.Compare(a.Name, b.Name) })
	return spec
}

// takeTemplate replaces what the sandbox had from its old template, and keeps what its user has set. If the old
// template is not known, every value counts as the user's.
func (p *plan) takeTemplate(old *sandbox.Template, next sandbox.Template) {
	before := *cmp.Or(old, new(sandbox.Template))
	p.templateID, p.cwd, p.base = next.ID, next.Cwd, withVolumesOf(before, next)
	own := maps.Clone(p.env)
	maps.DeleteFunc(own, func(name, value string) bool { inImage, found := before.Env[name]; return found && inImage == value })
	p.env = sandbox.MergeEnv(next.Env, own)

	was, _ := before.Service(sandbox.Overrides{}) // With no entry point, it matches nothing.
	will, err := next.Service(sandbox.Overrides{})
	at := slices.IndexFunc(p.spec.Services, func(s sandbox.Service) bool { return s.Name == sandbox.EntrypointService })
	if at < 0 || old == nil || err != nil {
		return
	}
	p.spec.Services = slices.Clone(p.spec.Services)
	s := &p.spec.Services[at]
	follow(&s.Cmd, was.Cmd, will.Cmd)
	follow(&s.User, was.User, will.User)
	follow(&s.StopSignal, was.StopSignal, will.StopSignal)
	follow(&s.StopTimeoutSeconds, was.StopTimeoutSeconds, will.StopTimeoutSeconds)
	follow(&s.ReadyCmd, was.ReadyCmd, will.ReadyCmd)
}

// withVolumesOf returns next with the VOLUMEs of old too. Their data is now on its disk, and a later upgrade must keep it.
func withVolumesOf(old, next sandbox.Template) *sandbox.Template {
	if old.Image != nil && len(old.Image.Volumes) > 0 {
		next.Image = new(*cmp.Or(next.Image, new(sandbox.ImageConfig)))
		next.Image.Volumes = sandbox.OutermostFolders(slices.Concat(old.Image.Volumes, next.Image.Volumes))
	}
	if next.Image == nil {
		return nil
	}
	return &next
}

// follow gives a setting the new image's value, if it has the old image's.
func follow[T comparable](setting *T, was, will T) {
	if *setting == was {
		*setting = will
	}
}

// volumesOf returns the paths to copy to a new disk. Those of a deployed app are always among them.
func volumesOf(spec sandbox.Spec, areGiven bool, images ...*sandbox.Template) []string {
	volumes := slices.Clone(spec.Volumes)
	for _, image := range images {
		if image != nil && image.Image != nil && !areGiven && len(spec.Volumes) == 0 {
			volumes = append(volumes, image.Image.Volumes...)
		}
	}
	for _, service := range spec.Services {
		if service.Env[deployIDEnv] != "" && sandbox.CheckVolume(service.Cwd) == nil {
			volumes = append(volumes, path.Clean(service.Cwd), agentapi.ReleasesDir, deployLedger)
		}
	}
	return sandbox.OutermostFolders(volumes)
}

// deployLedger is where `rouse deploy` notes what it has sent.
const deployLedger = "/var/lib/rouse-deploy.json"
