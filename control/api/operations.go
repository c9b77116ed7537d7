package api

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

// operation describes a route, both for serving it and for the OpenAPI document.
type operation struct {
	id, pattern, tag, summary string
	// details are for what a schema cannot say, such as the events of a stream.
	details string
	status  int // of a success; 200 unless set
	access  access
	creates creation
	// upload says what the body is, for a route that reads it as a stream.
	upload string
	// answers maps each media type that a stream may have to a value whose type gives its schema, or to nil for text or bytes.
	answers map[string]any
	// events maps the names of a stream's events to values whose types give their schemas.
	events map[string]any

	hasBody bool
	order   int
}

// creation says whether a route takes an idempotency key, and what a repeat does after an edge died in the first request.
type creation int

const (
	nothing creation = iota
	again            // the repeat does the work again, which finishes it and has no second effect
	never            // the repeat reports the interruption
)

// register adds a route to huma. It leaves the checking of bodies to package sandbox and not to the schema, so that the
// rules and their messages stand in one place.
func register[In, Out any](a *api, op operation, serve func(context.Context, *In) (*Out, error)) {
	_, op.hasBody = reflect.TypeFor[In]().FieldByName("Body")
	op.status, op.order = cmp.Or(op.status, http.StatusOK), len(a.operations)
	a.operations[op.pattern] = op
	method, path, _ := strings.Cut(op.pattern, " ")
	huma.Register(a.huma, huma.Operation{
		OperationID: op.id, Method: method, Path: path, DefaultStatus: op.status, Tags: []string{op.tag}, Summary: op.summary, Description: op.details,
		SkipValidateBody: true, MaxBodyBytes: -1, BodyReadTimeout: -1, RejectUnknownQueryParameters: true,
		Responses: map[string]*huma.Response{strconv.Itoa(op.status): {Description: http.StatusText(op.status)}, "default": a.problemResponse()},
	}, serve)
}

// route adds a route that answers with JSON, or with nothing.
func route[In, Out any](a *api, op operation, serve func(context.Context, *In) (*Out, error)) {
	register(a, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := serve(ctx, in)
		if err != nil {
			return nil, refusal{problemFor(ctx, err)}
		}
		return out, nil
	})
}

// stream adds a route that writes its own answer. serve may return an error only if it has written nothing.
func stream[In any](a *api, op operation, serve func(http.ResponseWriter, *http.Request, *In) error) {
	register(a, op, func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			if err := serve(w, r, in); err != nil {
				problemFor(r.Context(), err).Write(w)
			}
		}}, nil
	})
}

// open adds a route that needs no API key, and is not in the document.
func (a *api) open(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
	a.operations[pattern] = operation{access: anyone}
	a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			problemFor(r.Context(), err).Write(w)
		}
	})
}
