package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	maxJSONBody     = 1 << 20
	jsonBodyTimeout = 30 * time.Second
)

func humaConfig() huma.Config {
	format := huma.Format{Marshal: marshal, Unmarshal: decodeStrictly}
	return huma.Config{
		OpenAPI:       newDocument(),
		Formats:       map[string]huma.Format{"application/json": format, "json": format},
		DefaultFormat: "application/json",
		Transformers:  []huma.Transformer{asProblem},
	}
}

// bufferJSON takes any body as JSON, and an empty one as {}. It returns the body, and leaves it for the route to read.
func bufferJSON(w http.ResponseWriter, r *http.Request, wanted bool) ([]byte, error) {
	body, err := readBody(w, r)
	if err == nil && !wanted {
		if err = decodeStrictly(body, &struct{}{}); err != nil {
			err = sandbox.Errorf(sandbox.CodeInvalid, "%v", err)
		}
	}
	r.Header.Set("Content-Type", "application/json")
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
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
		field := embeddedName.ReplaceAllString(mismatch.Field, "")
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

// embeddedName matches the Go names that encoding/json puts in a path for embedded structs.
var embeddedName = regexp.MustCompile(`\b[A-Z]\w*\.`)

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

// asProblem turns both huma's own errors and ours into a sandbox.Problem.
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

func answerWith[T any](body T, err error) (*answer[T], error) { return &answer[T]{body}, err }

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
