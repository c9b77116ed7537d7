package compose

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// templates has a root filesystem, and an image that says as much as an image can.
func templates() map[string]sandbox.Template {
	return map[string]sandbox.Template{
		"plain": {ID: "1", Name: "plain"},
		"app":   {ID: "2", Name: "app", Entrypoint: []string{"serve"}, Image: &sandbox.ImageConfig{}},
		"full": {ID: "3", Name: "full", Entrypoint: []string{"init", "run", "-x"}, Image: &sandbox.ImageConfig{
			Cmd: []string{"run", "-x"}, Ports: []int{5432}, Volumes: []string{"/image"},
			ServiceSettings: sandbox.ServiceSettings{User: "db", StopSignal: "INT", ReadyCmd: "check"},
		}},
	}
}

// sourceOf writes a project's files, whose names and contents alternate.
func sourceOf(t *testing.T, files ...string) Source {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Source{Name: "shop", Files: []string{filepath.Join(dir, files[0])}}
}

func translate(t *testing.T, source Source, existing stack, o Options) ([]plan, error) {
	project, err := source.load(t.Context())
	if err != nil {
		return nil, err
	}
	return planProject(project, templates(), existing, o)
}

func plansOf(t *testing.T, file string, existing stack, o Options) []plan {
	t.Helper()
	plans, err := translate(t, sourceOf(t, "compose.yaml", file), existing, o)
	if err != nil {
		t.Fatal(err)
	}
	return plans
}

func equal[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error that mentions %q; got %v", part, err)
		}
	}
}

func TestFilesSavedOnWindowsMeanTheSame(t *testing.T) {
	const file = "services:\n  web:\n    image: ${IMAGE}\n    env_file: web.env\n    command:\n      - |\n        one\n        two\n    environment:\n      - B=file\n      - UNSET\n"
	for name, save := range map[string]func(string) string{
		"plain": func(text string) string { return text },
		"CRLF":  func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":   func(text string) string { return "\ufeff" + text },
	} {
		source := sourceOf(t, "compose.yaml", save(file), ".env", save("IMAGE=app\n"), "web.env", save("A=1\nB=2\nC=\"a b\"\n"))
		plans, err := translate(t, source, stack{}, Options{})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		equal(t, name, plans[0].entrypoint().Env, map[string]string{"A": "1", "B": "file", "C": "a b"})
		equal(t, name, plans[0].entrypoint().Cmd, "exec serve 'one\ntwo\n'")
	}
}

func TestDownNeedsOnlyAName(t *testing.T) {
	name, err := Source{Name: "pr-1", Files: []string{"/gone"}}.projectName(t.Context())
	equal(t, "a given name", []any{name, err}, []any{"pr-1", nil})
	source := sourceOf(t, "compose.yaml", "{name: named, services: {web: {build: ., env_file: gone.env}}}")
	source.Name = ""
	name, err = source.projectName(t.Context())
	equal(t, "the name in a file that cannot come up", []any{name, err}, []any{"named", nil})
}
