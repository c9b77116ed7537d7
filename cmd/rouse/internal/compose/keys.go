package compose

import (
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/tree"
)

// extensionKey holds a port's settings that Compose has no word for.
const extensionKey = "x-rouse"

// honouredKeys lists the keys that have an effect. Any other is refused, and so is one that Compose gains later.
func honouredKeys() (keys []tree.Path) {
	for _, group := range []struct{ under, names string }{
		{"", "name version networks.* volumes.*.driver"},
		{"services.*.", `image pull_policy command entrypoint environment.* user working_dir init restart stop_signal stop_grace_period
			cpus mem_limit deploy.resources.limits.cpus deploy.resources.limits.memory labels.* label_file expose networks.* profiles`},
		{"services.*.env_file.[].", "path required format"},
		{"services.*.ports.[].", "target published host_ip protocol app_protocol mode name"},
		{"services.*.volumes.[].", "type source target volume bind.*"}, // A bind mount is refused once, by its type.
		{"services.*.depends_on.*.", "condition required restart"},
		{"services.*.healthcheck.", "test disable interval timeout retries start_period start_interval"},
	} {
		for name := range strings.FieldsSeq(group.names) {
			keys = append(keys, tree.Path(group.under+name))
		}
	}
	return keys
}

// misplacedKeys finds our extension where it has no effect. Other tools' extensions, which often hold YAML anchors, are left alone.
func misplacedKeys() []loader.UnsupportedAttributePattern {
	return []loader.UnsupportedAttributePattern{{Path: extensionKey}, {Path: "*.*." + extensionKey}}
}

// adviceFor says what to do without a key.
func adviceFor(key string) string {
	switch key {
	case "build":
		return "Rouse builds no images; push one, or add it with `rouse template add`, and name it in image"
	case "container_name", "hostname", "aliases", "links":
		return "a sandbox is named PROJECT-SERVICE, and the others reach it by its service's name"
	case "secrets", "configs":
		return "pass the values in environment or env_file, or put the files in the image"
	case "scale", "replicas":
		return "a service is one sandbox"
	case "external":
		return "a project shares no volume or network"
	case extensionKey:
		return "it belongs in an entry of ports"
	}
	return "Rouse has nothing like it"
}
