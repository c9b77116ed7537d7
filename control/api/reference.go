package api

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

//go:embed reference.html
var referenceSource string

var reference = template.Must(template.New("reference").Funcs(template.FuncMap{
	"kind": kindOf, "link": linkOf, "slug": strings.NewReplacer(" ", "-").Replace,
	"fields": fieldsOf, "problem": problemOf, "number": func(n *float64) float64 { return *n },
	"segments": func(path string) []string { return strings.Split(path, "/")[1:] },
	"options": func(all []*huma.Param) []*huma.Param {
		return slices.DeleteFunc(slices.Clone(all), func(p *huma.Param) bool { return p.In == "path" })
	},
}).Parse(referenceSource))

// entry is one route on the page.
type entry struct {
	*huma.Operation
	// Body is the schema of a JSON body, and Example a command that sends one.
	Body     *huma.Schema
	Example  string
	Refusals []sandbox.Code
}

// serveReference shows the OpenAPI document as one page, with no script.
func (a *api) serveReference(w http.ResponseWriter, _ *http.Request) error {
	type group struct {
		Name    string
		Entries []entry
	}
	var groups []group
	for _, op := range slices.SortedFunc(maps.Values(a.operations), func(a, b operation) int { return cmp.Compare(a.order, b.order) }) {
		if op.access == anyone {
			continue
		}
		at := slices.IndexFunc(groups, func(g group) bool { return g.Name == op.tag })
		if at < 0 {
			at, groups = len(groups), append(groups, group{Name: op.tag})
		}
		groups[at].Entries = append(groups[at].Entries, a.entryFor(op))
	}
	codes := slices.SortedFunc(maps.Keys(meanings), func(a, b sandbox.Code) int {
		return cmp.Or(cmp.Compare(problemOf(a).Status, problemOf(b).Status), cmp.Compare(a, b))
	})
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
	doc := a.huma.OpenAPI()
	return reference.Execute(w, map[string]any{"Info": doc.Info, "Groups": groups, "Codes": codes, "Schemas": doc.Components.Schemas.Map()})
}

var examplePath = strings.NewReplacer("{id}", "first", "{port}", "3000", "{name}", "files", "{workspace}", "shop")

func (a *api) entryFor(op operation) entry {
	e := entry{Operation: a.described(op), Refusals: refusals[op.id]}
	if op.hasBody {
		e.Body = a.huma.OpenAPI().Components.Schemas.SchemaFromRef(e.RequestBody.Content["application/json"].Schema.Ref)
	}
	if body := examples[op.id]; body != "" {
		e.Example = fmt.Sprintf("curl -X %s -H \"X-API-Key: $ROUSE_API_KEY\" \\\n  \"$ROUSE_URL%s\" -d '%s'", e.Method, examplePath.Replace(e.Path), body)
	}
	return e
}

// problemOf returns a problem with a code, whose detail is what the code means.
func problemOf(code sandbox.Code) sandbox.Problem {
	return sandbox.ProblemFor(sandbox.Errorf(code, "%s", meanings[code]), "")
}

// field is one property of a schema.
type field struct {
	Name     string
	Required bool
	*huma.Schema
}

// firstFields lead a schema's fields, since a reader needs them first. The others follow by name.
var firstFields = strings.Fields("id name template from_snapshot state cmd port visibility ports services persistent idle_timeout_seconds idle_action ttl_seconds cpu memory_mb disk_gb env secrets metadata")

func fieldsOf(s *huma.Schema) (all []field) {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Properties)), func(name string) bool { return slices.Contains(firstFields, name) })
	for _, name := range slices.Concat(firstFields, others) {
		if property := s.Properties[name]; property != nil {
			all = append(all, field{name, slices.Contains(s.Required, name), property})
		}
	}
	return all
}

// linkOf returns the name of the schema that s is, or is made of.
func linkOf(s *huma.Schema) string {
	switch {
	case s == nil:
		return ""
	case s.Ref != "":
		return path.Base(s.Ref)
	case len(s.OneOf) > 0:
		return linkOf(s.OneOf[0])
	}
	return linkOf(s.Items)
}

func kindOf(s *huma.Schema) string {
	var kind string
	switch values, isMap := s.AdditionalProperties.(*huma.Schema); {
	case s.Items != nil:
		kind = "list of " + kindOf(s.Items)
	case linkOf(s) != "":
		kind = linkOf(s)
	case isMap:
		kind = "map of " + kindOf(values)
	case len(s.Enum) > 0:
		kind = strings.TrimSpace(strings.ReplaceAll(fmt.Sprintln(s.Enum...), " ", " | "))
	default:
		kind = cmp.Or(s.Format, s.Type)
	}
	if s.Nullable || len(s.OneOf) > 0 {
		kind += " or null"
	}
	return kind
}
