package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// refusal is an error as the SDKs expect it. They choose their exception by its status or, in an RPC, by its code.
type refusal struct {
	status  int
	code    string
	message string
}

func (r refusal) Error() string { return r.message }

func notServed(format string, args ...any) error {
	return refusal{http.StatusNotImplemented, "unimplemented", fmt.Sprintf(format, args...)}
}

// gone is the answer for a sandbox that is deleted or paused. The SDKs look for the words "was not found".
var gone = refusal{http.StatusBadGateway, "unavailable", "The sandbox was not found, or is paused"}

// interrupted ends a stream that has lost its guest. The SDKs then ask whether the sandbox is running.
var interrupted = refusal{http.StatusBadGateway, "unavailable", "The stream has ended, because the sandbox was killed or reached its end of life, was paused, or is out of reach"}

var timedOut = refusal{http.StatusGatewayTimeout, "deadline_exceeded", "the call's timeout has passed"}

// statuses has the kinds of failure to which E2B gives another status than Rouse does. A 409 would mean "already paused".
var statuses = map[sandbox.Code]int{
	sandbox.CodeInvalid:      http.StatusBadRequest,
	sandbox.CodeUnsupported:  http.StatusBadRequest,
	sandbox.CodeCannotResize: http.StatusBadRequest,
	sandbox.CodeNoTemplate:   http.StatusNotFound,
	sandbox.CodeQuota:        http.StatusTooManyRequests,
}

// rpcCodes gives the code of each status. Any other is "internal".
var rpcCodes = map[int]string{
	http.StatusBadRequest:            "invalid_argument",
	http.StatusUnauthorized:          "unauthenticated",
	http.StatusForbidden:             "permission_denied",
	http.StatusNotFound:              "not_found",
	http.StatusRequestTimeout:        "deadline_exceeded",
	http.StatusConflict:              "failed_precondition",
	http.StatusRequestEntityTooLarge: "invalid_argument",
	http.StatusTooManyRequests:       "resource_exhausted",
	http.StatusBadGateway:            "unavailable",
	http.StatusServiceUnavailable:    "unavailable",
}

// explain translates err, sets the headers that say whether to repeat the call, and logs the cause that the caller is not shown.
func (c *call) explain(err error) refusal {
	problem := sandbox.ProblemFor(cmp.Or(c.body.Stalled(), err), c.requestID)
	if problem.Retryable {
		problem.SetHeaders(c.w.Header())
	} else {
		c.w.Header().Set("Should-Retry", "false") // The SDKs would repeat even a create that may have had its effect.
	}
	switch known, ok := errors.AsType[refusal](err); {
	case ok:
		return known
	case errors.Is(c.ctx.Err(), context.DeadlineExceeded):
		return timedOut
	case c.id != uuid.Nil && (problem.Code == sandbox.CodeNotFound || problem.Code == sandbox.CodeNotRunning):
		return gone
	case c.ctx.Err() == nil && (problem.Code == sandbox.CodeInternal || errors.Unwrap(err) != nil):
		c.handler.config.Logger.Error("a call of E2B's API failed", "request_id", c.requestID, "method", c.r.Method, "path", c.r.URL.Path, "error", err)
	}
	status := cmp.Or(statuses[problem.Code], problem.Status)
	return refusal{status, cmp.Or(rpcCodes[status], "internal"), problem.Detail}
}

// forREST is the body of a refusal outside an RPC.
func (r refusal) forREST() object { return object{"code": r.status, "message": r.message} }

func (r refusal) forRPC() object { return object{"code": r.code, "message": r.message} }

func (c *call) refuse(err error) {
	refused := c.explain(err)
	_ = c.answer(refused.status, refused.forREST(), nil) // It has no error to return.
}
