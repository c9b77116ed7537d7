package api

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const overview = "Send an API key as a bearer token, or as X-API-Key. Bodies are JSON whatever their Content-Type, " +
	"and an empty body means {}. Every error is an RFC 9457 problem; one that is retryable had no effect, and has Retry-After. " +
	"A call that succeeds and does less than it seems to says so in a Rouse-Warning header."

func newDocument() *huma.OpenAPI {
	return &huma.OpenAPI{
		OpenAPI: "3.1.0", Info: &huma.Info{Title: "Rouse", Version: "1", Description: overview},
		Security: []map[string][]string{{"bearer": {}}, {"apiKey": {}}},
		Components: &huma.Components{
			Schemas: huma.NewMapRegistry("#/components/schemas/", schemaName),
			SecuritySchemes: map[string]*huma.SecurityScheme{
				"bearer": {Type: "http", Scheme: "bearer"}, "apiKey": {Type: "apiKey", In: "header", Name: "X-API-Key"},
			},
		},
	}
}

// schemaName gives the names that generated clients use for their types.
func schemaName(t reflect.Type, hint string) string {
	name := strings.NewReplacer("View", "", "InputBody", "Request").Replace(huma.DefaultSchemaNamer(t, hint))
	if item, isPage := strings.CutPrefix(name, "Page"); isPage {
		return item + "Page"
	}
	if name == "Request" {
		return "SandboxRequest"
	}
	return name
}

func (a *api) schemaOf(value any) *huma.Schema {
	return a.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeOf(value), true, "")
}

func (a *api) problemResponse() *huma.Response {
	return &huma.Response{Description: "A problem", Content: map[string]*huma.MediaType{"application/problem+json": {Schema: a.schemaOf(sandbox.Problem{})}}}
}

// document adds what huma cannot see in the types. It runs once, after every route is there.
func (a *api) document() *huma.OpenAPI {
	doc := a.huma.OpenAPI()
	for _, op := range a.operations {
		if op.access != anyone {
			a.describe(op)
		}
	}
	schemas := doc.Components.Schemas.Map()
	describeSettings(schemas["Lifecycle"], schemas["ClockChange"])
	describeBounds(schemas["SandboxRequest"])
	describeBounds(schemas["RunRequest"])
	delete(schemas, "ErrorModel")
	delete(schemas, "ErrorDetail")
	for name, schema := range schemas {
		t := doc.Components.Schemas.TypeFromRef("#/components/schemas/" + name)
		for _, field := range reflect.VisibleFields(t) {
			key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if property := schema.Properties[key]; property == nil {
				continue
			} else if property.Type == huma.TypeArray {
				property.Nullable = false
			} else if property.Ref != "" && field.Type.Kind() == reflect.Pointer && options == "" {
				schema.Properties[key] = &huma.Schema{Description: property.Description, OneOf: []*huma.Schema{{Ref: property.Ref}, {Type: "null"}}}
			}
		}
	}
	return doc
}

func (a *api) described(op operation) *huma.Operation {
	method, path, _ := strings.Cut(op.pattern, " ")
	item := a.huma.OpenAPI().Paths[path]
	return map[string]*huma.Operation{"GET": item.Get, "POST": item.Post, "PUT": item.Put, "PATCH": item.Patch, "DELETE": item.Delete}[method]
}

func (a *api) describe(op operation) {
	out := a.described(op)
	out.Description = strings.TrimSpace(out.Description + map[access]string{operators: " It needs an operator's key.", keysAndTokens: " It also takes a sandbox token."}[op.access])
	if op.creates != nothing {
		out.Parameters = append(out.Parameters, &huma.Param{
			Name: idempotencyHeader, In: "header", Description: "For 24 hours, a repeat with the same key gets the first result.",
			Schema: &huma.Schema{Type: huma.TypeString, MinLength: new(1), MaxLength: new(maxIdempotencyKey)},
		})
	}
	if op.hasBody {
		body := a.huma.OpenAPI().Components.Schemas.SchemaFromRef(out.RequestBody.Content["application/json"].Schema.Ref)
		if out.RequestBody.Required = len(body.Required) > 0; examples[op.id] != "" {
			out.RequestBody.Content["application/json"].Example = json.RawMessage(examples[op.id])
		}
	}
	if op.upload != "" {
		out.RequestBody = &huma.RequestBody{Description: op.upload, Content: map[string]*huma.MediaType{"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}}
	}
	for mediaType, example := range op.answers {
		success := out.Responses[strconv.Itoa(op.status)]
		if success.Content == nil {
			success.Content = map[string]*huma.MediaType{}
		}
		if success.Content[mediaType] = new(huma.MediaType); example != nil {
			success.Content[mediaType].Schema = a.schemaOf(example)
		}
		if mediaType == eventStream && op.events != nil {
			schemas := map[string]*huma.Schema{}
			for name, example := range op.events {
				schemas[name] = a.schemaOf(example)
			}
			success.Content[mediaType].Extensions = map[string]any{"x-events": schemas}
		}
	}
}

func addReference(a *api) {
	doc := a.document()
	asJSON := sync.OnceValues(func() ([]byte, error) { return json.MarshalIndent(doc, "", "  ") })
	a.open("GET /v1/openapi.json", func(w http.ResponseWriter, _ *http.Request) error {
		data, err := asJSON()
		if err == nil {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(append(data[:len(data):len(data)], '\n')) // Fails only if the client has gone.
		}
		return err
	})
	a.open("GET /v1/docs", a.serveReference)
}
