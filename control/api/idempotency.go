package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	idempotencyHeader = "Idempotency-Key"
	maxIdempotencyKey = 255
)

// serveOnce serves a request that has an idempotency key.
func (a *api) serveOnce(w http.ResponseWriter, r *http.Request, op operation, body []byte) error {
	c, key := callOf(r.Context()), r.Header.Get(idempotencyHeader)
	if key == "" || len(key) > maxIdempotencyKey {
		return sandbox.Invalid(idempotencyHeader, "must have 1 to %d bytes", maxIdempotencyKey)
	}
	// A repeat may have its fields in another order.
	var fields any
	if json.Unmarshal(body, &fields) == nil {
		body, _ = json.Marshal(fields)
	}
	// Redis keeps a hash of the request, against which a password could be guessed. It does not have the key.
	if object, _ := fields.(map[string]any); object["credentials"] != nil {
		body = append(body, key...)
	}
	call := control.Repeatable{Key: key, Request: fmt.Appendf(nil, "%q %s", r.URL.Path, body), Resumable: op.creates == again}
	first, err := c.session.Once(r.Context(), call, func(ctx context.Context) control.Outcome {
		kept := &recorder{ResponseWriter: w, call: c, outcome: control.Outcome{Status: http.StatusOK}}
		a.mux.ServeHTTP(kept, r.WithContext(ctx))
		kept.outcome.ContentType, kept.outcome.Warnings = w.Header().Get("Content-Type"), w.Header().Values(warningHeader)
		if c.forRepeats != nil {
			kept.outcome.Body, _ = json.Marshal(c.forRepeats) // It is a plain struct.
		}
		return kept.outcome
	})
	if err == nil && first != nil {
		w.Header().Set("Content-Type", first.ContentType)
		w.Header().Set("Idempotent-Replayed", "true")
		w.Header()[warningHeader] = first.Warnings
		w.WriteHeader(first.Status)
		_, _ = w.Write(first.Body) // Fails only if the client has gone.
	}
	return err
}

// recorder keeps a copy of an answer, also of one whose client has gone.
type recorder struct {
	http.ResponseWriter
	call    *call
	outcome control.Outcome
}

func (r *recorder) WriteHeader(status int) {
	r.outcome.Status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(data []byte) (int, error) {
	if r.call.forRepeats == nil {
		r.outcome.Body = append(r.outcome.Body, data...)
	}
	_, _ = r.ResponseWriter.Write(data)
	return len(data), nil
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
