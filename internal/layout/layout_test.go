// Package layout holds the test of which folder may import which.
package layout

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

// list prints a line for each package of the module, whose own paths then start with @.
func list(t *testing.T, format string) string {
	out, err := exec.Command("go", "list", "-f", format, module+"...").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	return strings.ReplaceAll(string(out), module, "@")
}

func TestImportsPointOneWay(t *testing.T) {
	// What each part may depend on, directly or not. The first match counts.
	parts := [][]string{
		{"control/sandbox", "internal/setting"},
		{"internal/", "internal/", "control/sandbox"},
		{"preview/", "preview/", "control/sandbox", "internal/"},
		{"hostd/", "hostd/", "control/sandbox", "internal/"},
		{"control/", "control/", "hostd/hostapi", "internal/"},
		{"caddymodule/", "caddymodule/", "preview/", "control/", "hostd/hostapi", "internal/"},
		{"sdk/"},
		{"e2e/bench", "e2e/", "internal/", "control/sandbox", "hostd/hostapi"}, // It simulates hosts.
		{"e2e/", "e2e/", "internal/", "sdk/"},
	}
	importers := map[string][]string{
		"github.com/caddyserver/caddy/":    {"caddymodule/", "cmd/rouse/"},
		"gocloud.dev/":                     {"hostd/"},
		"github.com/redis/":                {"control/internal/store"},
		"github.com/danielgtaylor/":        {"control/api"},
		"github.com/modelcontextprotocol/": {"control/internal/mcptools", "cmd/rouse/internal/mcpstdio"},
	}

	for line := range strings.Lines(list(t, `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`)) {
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

func TestPackagesImportOnlyTheLayersBelowThem(t *testing.T) {
	// Each folder's packages, from the top layer down.
	layers := map[string][]string{
		"@hostd/internal/host/": {"backups", "lifecycle compaction rollouts", "connections replication schedules", "transition", "library", "instance", "peers", "budget pace claims relays"},
		"@control/internal/": {
			"mcptools", "session dashboard", "declare sweeper", "lifecycle library hosts", "moves", "directory", "fleet", "placement", "access idempotency webhooks", "store",
		},
	}
	forbidden := map[string][]string{
		"@internal/activator":        {"net/http/", "net/url"},
		"@control/e2b":               {"@control/internal/store", "@control/internal/directory", "@control/internal/lifecycle", "@control/internal/library"},
		"@control/api":               {"@control/internal/store", "@control/internal/directory", "@control/internal/lifecycle", "@control/internal/library"},
		"@control/internal/mcptools": {"@control/internal/store", "@control/internal/directory", "@control/internal/lifecycle", "@control/internal/library"},
	}
	for line := range strings.Lines(list(t, `{{.ImportPath}} {{join .Imports " "}}`)) {
		name, imports := strings.Fields(line)[0], strings.Fields(line)[1:]
		for _, imported := range imports {
			if under(imported, forbidden[name]...) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
		for folder, order := range layers {
			layerOf := func(path string) int {
				return slices.IndexFunc(order, func(layer string) bool {
					return slices.Contains(strings.Fields(layer), strings.TrimPrefix(path, folder))
				})
			}
			if !strings.HasPrefix(name, folder) {
				continue
			} else if layerOf(name) < 0 {
				t.Errorf("%s is in no layer", name)
			}
			for _, imported := range imports {
				if strings.HasPrefix(imported, folder) && layerOf(imported) <= layerOf(name) {
					t.Errorf("%s imports %s, which is not below it", name, imported)
				}
			}
		}
	}
}

func TestNoTypeHasTooManyMethods(t *testing.T) {
	const most = 30
	// The SDK's handle has one method for each route. Embedded parts could not see its exported ID, which callers may change in a copy.
	const exempt = "@sdk/go/rouse.Sandbox"
	method := regexp.MustCompile(`(?m)^func \((?:\w+ )?\*?(\w+)`)
	counts := map[string]int{}
	for line := range strings.Lines(list(t, `{{.ImportPath}} {{join .GoFiles " "}}`)) {
		name := strings.Fields(line)[0]
		for _, file := range strings.Fields(line)[1:] {
			source, err := os.ReadFile(filepath.Join("../..", name[1:], file))
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range method.FindAllSubmatch(source, -1) {
				counts[name+"."+string(match[1])]++
			}
		}
	}
	for name, count := range counts {
		if count > most && name != exempt {
			t.Errorf("%s declares %d methods; split it by job", name, count)
		}
	}
}
