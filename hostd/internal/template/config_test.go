package template

import (
	"encoding/json"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func TestImageConfiguration(t *testing.T) {
	for config, want := range map[string]string{
		`{"Entrypoint": ["a"], "Cmd": ["b"], "User": "web:www"}`:              `{"cmd":["b"],"user":"web:www"} null`,
		`{"StopSignal": "SIGINT", "User": "7:"}`:                              `{"user":"7","stop_signal":"SIGINT","stop_timeout_seconds":10} null`,
		`{"Healthcheck": {"Test": ["CMD", "check", "a b"]}}`:                  `{"ready_cmd":"exec check 'a b'"} null`,
		`{"Healthcheck": {"Test": ["CMD-SHELL", "check || exit 1"]}}`:         `{"ready_cmd":"check || exit 1"} null`,
		`{"Healthcheck": {"Test": ["NONE"]}}`:                                 `{} null`,
		`{"ExposedPorts": {"80/tcp": {}, "80": {}, "443": {}, "53/udp": {}}}`: `{"ports":[80,443]} ["exposed ports that are not TCP, or that a sandbox cannot have: \"53/udp\""]`,
		`{"Volumes": {"/a": {}, "/b": {}}, "StopSignal": "SIGNOPE"}`:          `{"volumes":["/a","/b"]} ["STOPSIGNAL, which is not a known signal: \"SIGNOPE\""]`,
		`{"User": "a b"}`: `user must be a name or a UID, with an optional :GROUP, not "a b"`,
	} {
		var parsed v1.Config
		if err := json.Unmarshal([]byte(config), &parsed); err != nil {
			t.Fatal(err)
		}
		template, err := readConfig(parsed)
		image, _ := json.Marshal(template.Image)
		dropped, _ := json.Marshal(template.Dropped)
		got := string(image) + " " + string(dropped)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %s, want %s", config, got, want)
		}
	}
}
