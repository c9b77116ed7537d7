package sandbox

import (
	"fmt"
	"strings"
	"testing"
)

func TestOverridesWorkAsInDocker(t *testing.T) {
	image := Template{Entrypoint: []string{"server", "--port", "80"}, Image: &ImageConfig{Cmd: []string{"--port", "80"}, ServiceSettings: ServiceSettings{User: "web", StopSignal: "INT"}}}
	released := Template{Entrypoint: image.Entrypoint}
	for _, c := range []struct {
		template  Template
		overrides Overrides
		want      string
	}{
		{image, Overrides{}, "exec server --port 80 as web, INT"},
		{image, Overrides{Cmd: []string{"a b"}}, "exec server 'a b' as web, INT"},
		{image, Overrides{Entrypoint: []string{"sh"}, ServiceSettings: ServiceSettings{User: "root"}}, "exec sh as root, INT"},
		{released, Overrides{}, "exec server --port 80 as , "},
		{released, Overrides{Cmd: []string{"x"}}, "to be added again"},
		{Template{}, Overrides{Cmd: []string{"x"}}, "exec x as , "},
		{Template{}, Overrides{}, "has none"},
	} {
		service, err := c.template.Service(c.overrides)
		if got := fmt.Sprintf("%s as %s, %s: %v", service.Cmd, service.User, service.StopSignal, err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.overrides, got, c.want)
		}
	}
}

func TestAnOldAgentIsNeverGivenAUser(t *testing.T) {
	for _, change := range []Change{
		{PutService: &Service{ServiceSettings: ServiceSettings{User: "web"}}},
		{PutService: &Service{ServiceSettings: ServiceSettings{StopTimeoutSeconds: 9}}},
		{PutService: &Service{ServiceSettings: ServiceSettings{ReadyCmd: "true"}}},
		{PutService: &Service{ServiceSettings: ServiceSettings{PIDNamespace: "Private"}}},
		{PutPort: &Port{PortSettings: PortSettings{ReadyPath: "/"}}},
		{Clocks: ClockChange{IdlenessChange: IdlenessChange{AfterWake: &Hook{User: "web"}}}},
	} {
		old, current := Status{}, Status{AgentFeatures: AgentFeatures}
		if !Is(old.RequireOfAgent(change.Needs()), CodeUnsupported) || current.RequireOfAgent(change.Needs()) != nil || !HostFeatures.Has(change.Needs()) {
			t.Errorf("%+v needs %q", change, change.Needs())
		}
	}
	if err := new(Status).RequireOfAgent(FeatureRefuseLoopback); err != nil {
		t.Errorf("a host's feature was asked of the agent: %v", err)
	}
}
