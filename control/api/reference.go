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
)

//go:embed reference.html
var referenceSource string

var reference = template.Must(template.New("reference").Funcs(template.FuncMap{
	"kind": kindOf, "link": linkOf, "has": slices.Contains[[]string], "slug": strings.NewReplacer(" ", "-").Replace,
}).Parse(referenceSource))

// serveReference shows the OpenAPI document as one page, with no script.
func (a *api) serveReference(w http.ResponseWriter, _ *http.Request) error {
	type group struct {
		Name       string
		Operations []*huma.Operation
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
		groups[at].Operations = append(groups[at].Operations, a.described(op))
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	doc := a.huma.OpenAPI()
	return reference.Execute(w, map[string]any{"Info": doc.Info, "Groups": groups, "Schemas": doc.Components.Schemas.Map()})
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
