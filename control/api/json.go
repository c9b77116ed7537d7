package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	maxJSONBody     = 1 << 20
	jsonBodyTimeout = 30 * time.Second
)

func humaConfig() huma.Config {
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: decodeStrictly}
	return huma.Config{
		OpenAPI:       &huma.OpenAPI{OpenAPI: "3.1.0", Info: &huma.Info{Title: "Rouse", Version: "1"}},
		Formats:       map[string]huma.Format{"application/json": format, "json": format},
		DefaultFormat: "application/json",
		Transformers:  []huma.Transformer{asProblem},
	}
}

// route adds a JSON route. Values are checked by package sandbox and not
// against the schema, so that the rules and their messages stand in one place.
func route[In, Out any](a *api, id, pattern string, status int, serve func(context.Context, *In) (*Out, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	huma.Register(a.huma, huma.Operation{
		OperationID: id, Method: method, Path: path, DefaultStatus: status,
		SkipValidateBody: true, MaxBodyBytes: -1, BodyReadTimeout: -1, RejectUnknownQueryParameters: true,
		Middlewares: huma.Middlewares{a.readJSON(hasBody[In]())},
	}, func(ctx context.Context, in *In) (*Out, error) {
		out, err := serve(ctx, in)
		if err != nil {
			return nil, refusal{a.problem(ctx, err)}
		}
		return out, nil
	})
}

func hasBody[In any]() bool {
	_, ok := reflect.TypeFor[In]().FieldByName("Body")
	return ok
}

// readJSON takes any body as JSON, and an empty one as {}.
func (a *api) readJSON(wanted bool) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		body, err := readBody(w, r)
		if err == nil && !wanted {
			if err = decodeStrictly(body, &struct{}{}); err != nil {
				err = sandbox.Errorf(sandbox.CodeInvalid, "%v", err)
			}
		}
		if err != nil {
			a.problem(r.Context(), err).Write(w)
			return
		}
		r.Header.Set("Content-Type", "application/json")
		r.Body = io.NopCloser(bytes.NewReader(body))
		next(ctx)
	}
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	tooLarge := sandbox.Errorf(sandbox.CodeTooLarge, "a JSON body is limited to 1 MiB; send larger data as a file")
	if r.ContentLength > maxJSONBody {
		return nil, tooLarge
	}
	if r.ContentLength != 0 {
		deadlines := http.NewResponseController(w)
		_ = deadlines.SetReadDeadline(time.Now().Add(jsonBodyTimeout))
		defer func() { _ = deadlines.SetReadDeadline(time.Time{}) }()
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxJSONBody+1))
	switch {
	case err != nil:
		return nil, sandbox.Invalid("the body", "did not arrive whole")
	case len(body) > maxJSONBody:
		return nil, tooLarge
	case !utf8.Valid(body):
		// encoding/json would replace the bytes that it cannot read, and say nothing.
		return nil, sandbox.Invalid("the body", "is not UTF-8; save it in that encoding")
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		body = []byte("{}")
	}
	return body, nil
}

// decodeStrictly refuses unknown fields and trailing text, in words that name the field.
func decodeStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return errors.New("the body must be a JSON object")
		}
		// Programs that compute with floats write 60 as 60.0, and a round trip through float64 writes it back.
		var generic any
		if strings.HasPrefix(mismatch.Value, "number") && json.Unmarshal(data, &generic) == nil {
			if plain, _ := json.Marshal(generic); !bytes.Equal(plain, data) {
				return decodeStrictly(plain, into)
			}
		}
		field := strings.TrimPrefix(mismatch.Field, "ClockChange.")
		return fmt.Errorf("%s must be %s, not %.40s", field, jsonKinds[mismatch.Type.Kind()], mismatch.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("the body is not valid JSON: line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the body is not valid JSON: it ends too soon")
	case err != nil:
		return fmt.Errorf("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	case decoder.InputOffset() < int64(len(data)):
		return errors.New("the body is not valid JSON: text follows the object")
	}
	return nil
}

var jsonKinds = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Int64: "a whole number", reflect.Float64: "a number",
	reflect.String: "a string", reflect.Slice: "an array", reflect.Map: "an object", reflect.Struct: "an object",
}

// refusal carries a problem through huma.
type refusal struct{ problem sandbox.Problem }

func (r refusal) Error() string { return r.problem.Detail }

func (r refusal) GetStatus() int { return r.problem.Status }

func (r refusal) GetHeaders() http.Header {
	header := http.Header{}
	r.problem.SetHeaders(header)
	header.Del("Cache-Control") // huma appends, and ServeHTTP has set it.
	return header
}

func (r refusal) ContentType(string) string { return "application/problem+json" }

// asProblem gives huma's own errors, and ours, the one form.
func asProblem(ctx huma.Context, _ string, value any) (any, error) {
	switch value := value.(type) {
	case refusal:
		return value.problem, nil
	case *huma.ErrorModel:
		var details []string
		for _, detail := range value.Errors {
			text := detail.Message
			if detail.Location != "body" {
				text = strings.TrimPrefix(strings.TrimPrefix(detail.Location, "query."), "path.") + ": " + text
			}
			details = append(details, text)
		}
		return sandbox.ProblemFor(sandbox.Errorf(sandbox.CodeInvalid, "%.1000s", strings.Join(details, "; ")), callOf(ctx.Context()).id), nil
	}
	return value, nil
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // Fails only if the client has gone.
}

// answer is a response with a JSON body.
type answer[T any] struct{ Body T }

// page is the body of every list.
type page[T any] struct {
	Items      []T     `json:"items"`
	NextCursor *string `json:"next_cursor"`
}

func pageOf[T any](items []T, next string) *answer[page[T]] {
	body := page[T]{Items: append([]T{}, items...)}
	if next != "" {
		body.NextCursor = &next
	}
	return &answer[page[T]]{body}
}
