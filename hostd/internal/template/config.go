package template

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// dockerStopSeconds is the time that an image with a StopSignal of its own expects to be given.
const dockerStopSeconds = 10

// readConfig returns the template that an image's configuration describes, with a list of the parts that it leaves out.
func readConfig(config v1.Config) (sandbox.Template, error) {
	image := &sandbox.ImageConfig{Cmd: config.Cmd, ServiceSettings: sandbox.ServiceSettings{User: config.User, StopSignal: config.StopSignal}}
	t := sandbox.Template{Env: map[string]string{}, Cwd: config.WorkingDir, Entrypoint: slices.Concat(config.Entrypoint, config.Cmd), Image: image}
	for _, pair := range config.Env {
		key, value, _ := strings.Cut(pair, "=")
		t.Env[key] = value
	}
	var dropped omissions
	if image.User = strings.TrimSuffix(image.User, ":"); strings.HasPrefix(image.User, ":") {
		image.User = "0" + image.User
	}
	if _, err := sandbox.ParseSignal(image.StopSignal); err == nil {
		image.StopTimeoutSeconds = dockerStopSeconds
	} else if image.StopSignal != "" {
		dropped.add("STOPSIGNAL, which is not a known signal", image.StopSignal)
		image.StopSignal = ""
	}
	if check := config.Healthcheck; check != nil && len(check.Test) > 1 {
		if image.ReadyCmd = sandbox.ExecLine(check.Test[1:]); check.Test[0] == "CMD-SHELL" {
			image.ReadyCmd = check.Test[1]
		}
	}
	for _, exposed := range slices.Sorted(maps.Keys(config.ExposedPorts)) {
		if port, _ := strconv.Atoi(strings.TrimSuffix(strings.ToLower(exposed), "/tcp")); sandbox.CheckPort("", port) == nil && len(image.Ports) < 64 {
			image.Ports = append(image.Ports, port)
		} else {
			dropped.add("exposed ports that are not TCP, or that a sandbox cannot have", exposed)
		}
	}
	slices.Sort(image.Ports)
	image.Ports = slices.Compact(image.Ports)
	for _, volume := range slices.Sorted(maps.Keys(config.Volumes)) {
		if folder := path.Join("/", volume); sandbox.CheckVolume(folder) == nil && len(image.Volumes) < 32 {
			image.Volumes = append(image.Volumes, folder)
		} else {
			dropped.add("VOLUMEs that an upgrade cannot keep", volume)
		}
	}
	t.Dropped = dropped.describe()
	// The configuration goes into every sandbox's manifest, so it has the same limits as a user's command.
	return t, cmp.Or((&sandbox.Exec{Cmd: ": " + strings.Join(t.Entrypoint, " "), Cwd: t.Cwd, Env: t.Env}).Check(), image.Check(""))
}
