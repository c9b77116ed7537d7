package rollouts

import (
	"crypto/rand"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// image returns a template in which every setting has the version in it.
func image(version string, volumes ...string) *sandbox.Template {
	return &sandbox.Template{
		ID: version, Name: "db-" + version, Cwd: "/" + version, Entrypoint: []string{"serve", version},
		Env:   map[string]string{"VERSION": version, "LANG": version, "ONLY_" + version: ""},
		Image: &sandbox.ImageConfig{Volumes: volumes, ServiceSettings: sandbox.ServiceSettings{User: version, ReadyCmd: version}},
	}
}

// running returns a sandbox with a template's entry point and the service web. Its user has set LANG and the entry point's user.
func running(t *testing.T, template *sandbox.Template) manifest.Manifest {
	web := sandbox.Service{Name: "web", Cmd: "first"}
	spec, err := sandbox.Request{Template: template.Name, Services: []sandbox.Service{web}, Metadata: map[string]string{"commit": "first", "team": "a"}}.Spec(time.Now())
	must(t, err)
	spec, err = spec.WithEntrypoint(*template, sandbox.Overrides{ServiceSettings: sandbox.ServiceSettings{User: "mine"}})
	must(t, err)
	record := sandbox.Record{Spec: spec, Status: sandbox.Status{State: sandbox.Running, TemplateID: template.ID}}
	return manifest.Manifest{Record: record, Env: sandbox.MergeEnv(template.Env, map[string]string{"LANG": "mine"}), Cwd: template.Cwd, Base: template}
}

func TestNewTemplateReplacesOnlyWhatCameFromTheOldOne(t *testing.T) {
	for _, isInManifest := range []bool{true, false} {
		old := image("1", "/data")
		m := running(t, old)
		if !isInManifest {
			m.Base = nil
		}
		p, err := planUpgrade(m, sandbox.Upgrade{Env: map[string]string{"ADDED": "x"}}, image("2"), []sandbox.Template{*old})
		must(t, err)
		next := p.over(m)
		if want := map[string]string{"VERSION": "2", "ONLY_2": "", "LANG": "mine", "ADDED": "x"}; !maps.Equal(next.Env, want) {
			t.Errorf("the environment is %v", next.Env)
		}
		if s := serviceNamed(next.Record.Spec, sandbox.EntrypointService); s.Cmd != "exec serve 2" || s.ReadyCmd != "2" || s.User != "mine" {
			t.Errorf("the entry point is %+v", s)
		}
		if !p.hasNewDisk || next.Cwd != "/2" || next.Record.Template != "db-2" || next.Record.TemplateID != "2" || next.Base.ID != "2" {
			t.Errorf("the plan is %+v", p)
		}
		if again := running(t, old); !reflect.DeepEqual(m.Record, again.Record) || !maps.Equal(m.Env, again.Env) {
			t.Errorf("planning changed the manifest to %+v", m)
		}
	}
}

func TestUpgradeToWhatTheSandboxHasChangesNothing(t *testing.T) {
	m := running(t, image("1"))
	for _, c := range []struct {
		upgrade sandbox.Upgrade
		changes bool
	}{
		{sandbox.Upgrade{}, false},
		{sandbox.Upgrade{MemoryMB: new(512), Env: map[string]string{"LANG": "mine"}, Services: m.Record.Services[:1], Volumes: []string{}}, false},
		{sandbox.Upgrade{MemoryMB: new(1024)}, true},
		{sandbox.Upgrade{Env: map[string]string{"LANG": "other"}}, true},
		{sandbox.Upgrade{Volumes: []string{"/data"}}, true},
	} {
		if p, err := planUpgrade(m, c.upgrade, image("1"), nil); err != nil || p.hasNewDisk || p.changesNothing == c.changes {
			t.Errorf("%+v: got %+v, %v", c.upgrade, p, err)
		}
	}
}

func TestUpgradeKeepsTheNamedVolumesOrElseThoseOfBothImages(t *testing.T) {
	for _, c := range []struct{ stored, given, want []string }{
		{nil, nil, []string{"/data", "/logs"}},
		{[]string{"/stored"}, nil, []string{"/stored"}},
		{[]string{"/stored"}, []string{"/given/"}, []string{"/given"}},
		{[]string{"/stored"}, []string{}, nil},
	} {
		m := running(t, image("1", "/data/1", "/logs"))
		m.Record.Volumes = c.stored
		if p, err := planUpgrade(m, sandbox.Upgrade{Volumes: c.given}, image("2", "/data"), nil); err != nil || !slices.Equal(p.volumes, c.want) {
			t.Errorf("%+v: got %q, %v", c, p.volumes, err)
		}
	}
}

func TestUpgradeKeepsADeployedAppAndItsReleases(t *testing.T) {
	m := running(t, image("1"))
	for _, env := range []map[string]string{{deployIDEnv: "a"}, nil} { // The second deploy has no files.
		next, err := withRelease(m, sandbox.Deploy{Upload: rand.Text(), Service: sandbox.Service{Name: "web", Cmd: "x", Cwd: "/app/", Env: env}})
		must(t, err)
		m = next
	}
	p, err := planUpgrade(m, sandbox.Upgrade{Volumes: []string{}}, image("2"), nil)
	if err != nil || !slices.Contains(p.volumes, "/app") || !slices.Contains(p.volumes, agentapi.ReleasesDir) {
		t.Errorf("got %q, %v", p.volumes, err)
	}
}

func TestUpgradeIsRefusedDuringACreateOrIfItWouldDropAllDataUnasked(t *testing.T) {
	m := running(t, image("1"))
	_, unasked := planUpgrade(m, sandbox.Upgrade{}, image("2"), nil)
	m.Record.State = sandbox.Creating
	if _, early := planUpgrade(m, sandbox.Upgrade{}, nil, nil); !sandbox.Is(unasked, sandbox.CodeInvalid) || !sandbox.Is(early, sandbox.CodeNotRunning) {
		t.Errorf("with no volumes: %v; during a create: %v", unasked, early)
	}
}

func TestVolumeOfAnEarlierImageOutlivesLaterUpgrades(t *testing.T) {
	m := deployed(t, running(t, image("1", "/data")), "web", "a")
	for _, next := range []*sandbox.Template{image("2"), {ID: "3", Name: "plain"}, image("4", "/logs")} {
		p, err := planUpgrade(m, sandbox.Upgrade{}, next, nil)
		must(t, err)
		if m = p.over(m); !slices.Contains(p.volumes, "/data") || !slices.Contains(p.volumes, agentapi.ReleasesDir) {
			t.Fatalf("the upgrade to %s keeps %q", next.ID, p.volumes)
		}
	}
}
