package sandbox

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// EntrypointService is the name of the service that runs an image's entry point.
const EntrypointService = "entrypoint"

// ImageConfig is what an image says about running its entry point, beyond the command line.
type ImageConfig struct {
	Cmd     []string `json:"cmd,omitempty" doc:"The image's CMD, which is the end of entrypoint."`
	Ports   []int    `json:"ports,omitempty" doc:"The TCP ports that it exposes."`
	Volumes []string `json:"volumes,omitempty" doc:"Its VOLUMEs, which an upgrade keeps."`
	ServiceSettings
}

// Overrides replace parts of an image's configuration, as the flags of `docker run` do.
type Overrides struct {
	Entrypoint []string `json:"entrypoint,omitempty" doc:"In place of ENTRYPOINT. The image's CMD is then not used."`
	Cmd        []string `json:"cmd,omitempty" doc:"In place of CMD."`
	ServiceSettings
}

// IsZero reports whether nothing is overridden.
func (o Overrides) IsZero() bool {
	return !o.HasCommand() && o.ServiceSettings == ServiceSettings{}
}

// HasCommand reports whether the overrides change the command line.
func (o Overrides) HasCommand() bool { return len(o.Entrypoint)+len(o.Cmd) > 0 }

// EntrypointLine returns the entry point as a shell line.
func (t Template) EntrypointLine() string { return ExecLine(t.Entrypoint) }

// ExecLine returns the shell line that runs a program with these arguments. The agent runs such a line itself, so it also
// works in an image with no shell.
func ExecLine(words []string) string {
	line := "exec"
	for _, word := range words {
		if word == "" || strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789_-./:=@,+") != "" {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		line += " " + word
	}
	return line
}

// With returns the template with the overrides as part of its configuration.
func (t Template) With(o Overrides) (Template, error) {
	if o.IsZero() {
		return t, nil
	}
	image := valueOr(t.Image, ImageConfig{Cmd: t.Entrypoint})
	switch {
	case len(o.Entrypoint) > 0:
		t.Entrypoint, image.Cmd = slices.Concat(o.Entrypoint, o.Cmd), o.Cmd
	case len(o.Cmd) > 0 && t.Image == nil && len(t.Entrypoint) > 0:
		return t, Invalid("overrides.cmd", "needs the template %s to be added again, because the release that added it did not record where its CMD starts", t.Name)
	case len(o.Cmd) > 0:
		t.Entrypoint, image.Cmd = slices.Concat(t.Entrypoint[:max(0, len(t.Entrypoint)-len(image.Cmd))], o.Cmd), o.Cmd
	}
	image.ServiceSettings, t.Image = o.Over(image.ServiceSettings), &image
	return t, cmp.Or(o.Check("overrides."), checkText("the entry point", t.EntrypointLine(), maxCommandBytes))
}

// Service returns the service that runs the template's entry point. It is process 1, unless the settings say otherwise or the
// command line is one that the first release recorded, which keeps running as it did.
func (t Template) Service(o Overrides) (Service, error) {
	var usual ServiceSettings
	if t.Image != nil || len(o.Entrypoint) > 0 {
		usual.PIDNamespace = PIDsPrivate
	}
	t, err := t.With(o)
	if err == nil && len(t.Entrypoint) == 0 {
		err = Invalid("entrypoint", "is set, but the template %s has none", t.Name)
	}
	settings := valueOr(t.Image, ImageConfig{}).Over(usual)
	if !settings.IsProcessOne() {
		settings.PIDNamespace = ""
	}
	return Service{Name: EntrypointService, Cmd: t.EntrypointLine(), ServiceSettings: settings}, err
}

// WithEntrypoint returns s with the template's entry point as a service, which takes the environment of a listed service
// of the same name. If s declares no port, it gets the ports that the image exposes, as private ports.
func (s Spec) WithEntrypoint(t Template, o Overrides) (Spec, error) {
	service, err := t.Service(o)
	if err != nil {
		return s, err
	}
	if at := slices.IndexFunc(s.Services, func(given Service) bool { return given.Name == service.Name }); at >= 0 {
		service.Env = s.Services[at].Env
	}
	if len(s.Ports) == 0 && t.Image != nil {
		for _, port := range t.Image.Ports[:min(len(t.Image.Ports), maxPorts)] {
			s.Ports = append(s.Ports, Port{port, PortSettings{Visibility: Private}})
		}
	}
	return s.With(Change{PutService: &service}, time.Now())
}
