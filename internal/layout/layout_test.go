// Package layout holds the test of which folder may import which.
package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/rouse-proxy/rouse/"

// under reports whether path is one of the prefixes or, for a prefix that ends in a slash, also below it.
func under(path string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		return path == prefix || strings.HasSuffix(prefix, "/") && strings.HasPrefix(path+"/", prefix)
	})
}

func TestImportsPointOneWay(t *testing.T) {
	// What each part may depend on, directly or not. The first match counts.
	parts := [][]string{
		{"control/sandbox"},
		{"internal/", "internal/", "control/sandbox"},
		{"preview/", "preview/", "control/sandbox", "internal/linger", "internal/client"},
		{"hostd/", "hostd/", "control/sandbox", "internal/"},
		{"control/", "control/", "hostd/hostapi", "internal/"},
		{"caddymodule/", "preview/", "control/", "hostd/hostapi", "internal/"},
		{"sdk/"},
		{"e2e/bench", "e2e/", "internal/", "control/sandbox", "hostd/hostapi"}, // It simulates hosts.
		{"e2e/", "e2e/", "internal/", "sdk/"},
	}
	importers := map[string][]string{
		"github.com/caddyserver/caddy/": {"caddymodule/", "cmd/rouse/"},
		"gocloud.dev/":                  {"hostd/"},
		"github.com/redis/":             {"control/internal/store"},
		"github.com/danielgtaylor/":     {"control/api"},
	}

	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`, module+"...").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "@")) {
		fields := strings.Split(line, ";")
		name := fields[0][1:]
		for imported := range strings.FieldsSeq(fields[1]) {
			for library, allowed := range importers {
				if under(imported, library) && !under(name, allowed...) {
					t.Errorf("%s imports %s, which is for %v only", name, imported, allowed)
				}
			}
		}
		part := slices.IndexFunc(parts, func(part []string) bool { return under(name, part[0]) })
		if part < 0 && !under(name, "cmd/") {
			t.Errorf("%s is in no part", name)
		}
		for dep := range strings.FieldsSeq(fields[2]) {
			if own, ok := strings.CutPrefix(dep, "@"); ok && part >= 0 && !under(own, parts[part][1:]...) {
				t.Errorf("%s depends on %s", name, own)
			}
		}
	}
}
