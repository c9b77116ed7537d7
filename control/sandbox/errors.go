package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

// Code names a kind of failure for programs.
type Code string

// The kinds of failure. The table below gives each its HTTP status.
const (
	CodeUnauthorized     Code = "UNAUTHORIZED"
	CodeTokenVoid        Code = "TOKEN_VOID"
	CodeForbidden        Code = "FORBIDDEN"
	CodeNoRoute          Code = "NOT_FOUND"
	CodeNotFound         Code = "SANDBOX_NOT_FOUND"
	CodeFileNotFound     Code = "FILE_NOT_FOUND"
	CodeNoProcess        Code = "PROCESS_NOT_FOUND"
	CodeNoSnapshot       Code = "SNAPSHOT_NOT_FOUND"
	CodeFileExists       Code = "FILE_EXISTS"
	CodeDomainTaken      Code = "DOMAIN_TAKEN"
	CodeAsleep           Code = "SANDBOX_ASLEEP"
	CodeNotAFork         Code = "NOT_A_FORK"
	CodeKeyReused        Code = "IDEMPOTENCY_KEY_REUSED"
	CodeQuota            Code = "QUOTA_EXCEEDED"
	CodeRateLimited      Code = "RATE_LIMITED"
	CodeMethodNotAllowed Code = "METHOD_NOT_ALLOWED"
	CodeNotRunning       Code = "SANDBOX_NOT_RUNNING"
	CodeNameTaken        Code = "NAME_TAKEN"
	CodeCannotResize     Code = "DISK_CANNOT_RESIZE"
	CodeTemplateInUse    Code = "TEMPLATE_IN_USE"
	CodeTooLarge         Code = "BODY_TOO_LARGE"
	CodeInvalid          Code = "INVALID_REQUEST"
	CodeNoTemplate       Code = "TEMPLATE_NOT_FOUND"
	CodeInternal         Code = "INTERNAL"
	CodeSleepFailed      Code = "SLEEP_FAILED"
	CodeBadGateway       Code = "BAD_GATEWAY"
	CodeInterrupted      Code = "SANDBOX_INTERRUPTED"
	CodeSnapshotFailed   Code = "SNAPSHOT_FAILED"
	CodeWaking           Code = "SANDBOX_WAKING"
	CodeFailed           Code = "SANDBOX_FAILED"
	CodeStaleEpoch       Code = "STALE_EPOCH"
	CodeNotListening     Code = "PORT_NOT_LISTENING"
	CodeTooManyHeld      Code = "TOO_MANY_HELD"
	CodeHostFull         Code = "HOST_FULL"
	CodeHostLost         Code = "HOST_LOST"
	CodeHostUnavailable  Code = "HOST_UNAVAILABLE"
	CodeShuttingDown     Code = "SHUTTING_DOWN"
	CodeNoHost           Code = "NO_HOST"
	CodeStoreUnavailable Code = "STORE_UNAVAILABLE"
	CodeDiskFull         Code = "DISK_FULL"
	CodeMoving           Code = "SANDBOX_MOVING"
	CodeNoStorage        Code = "STORAGE_UNAVAILABLE"
	CodeReplicaDamaged   Code = "REPLICA_DAMAGED"
	CodeNeedsRollback    Code = "ROLLBACK_REQUIRED"
	CodeHostAlive        Code = "HOST_ALIVE"
	CodeUnsupported      Code = "FEATURE_UNSUPPORTED"
	CodeRequestTimeout   Code = "REQUEST_TIMEOUT"
	CodeNotReady         Code = "RELEASE_NOT_READY"
	CodeNoRelease        Code = "NO_EARLIER_RELEASE"
	CodeTooEarly         Code = "TOO_EARLY"
)

// answers maps each code to its status. A code with a Retry-After is one whose
// request had no effect and may succeed if it is sent again.
var answers = map[Code]struct{ status, retryAfter int }{
	CodeUnauthorized:     {http.StatusUnauthorized, 0},
	CodeTokenVoid:        {http.StatusUnauthorized, 0},
	CodeForbidden:        {http.StatusForbidden, 0},
	CodeNoRoute:          {http.StatusNotFound, 0},
	CodeNotFound:         {http.StatusNotFound, 0},
	CodeFileNotFound:     {http.StatusNotFound, 0},
	CodeNoProcess:        {http.StatusNotFound, 0},
	CodeNoSnapshot:       {http.StatusNotFound, 0},
	CodeFileExists:       {http.StatusConflict, 0},
	CodeDomainTaken:      {http.StatusConflict, 0},
	CodeAsleep:           {http.StatusServiceUnavailable, 60},
	CodeNotReady:         {http.StatusConflict, 0},
	CodeNoRelease:        {http.StatusConflict, 0},
	CodeNotAFork:         {http.StatusConflict, 0},
	CodeKeyReused:        {http.StatusConflict, 0},
	CodeQuota:            {http.StatusConflict, 0},
	CodeRateLimited:      {http.StatusTooManyRequests, 10},
	CodeMethodNotAllowed: {http.StatusMethodNotAllowed, 0},
	CodeNotRunning:       {http.StatusConflict, 0},
	CodeNameTaken:        {http.StatusConflict, 0},
	CodeCannotResize:     {http.StatusConflict, 0},
	CodeTemplateInUse:    {http.StatusConflict, 0},
	CodeTooLarge:         {http.StatusRequestEntityTooLarge, 0},
	CodeInvalid:          {http.StatusUnprocessableEntity, 0},
	CodeNoTemplate:       {http.StatusUnprocessableEntity, 0},
	CodeInternal:         {http.StatusInternalServerError, 0},
	CodeBadGateway:       {http.StatusBadGateway, 0},
	CodeInterrupted:      {http.StatusBadGateway, 0},
	CodeSleepFailed:      {http.StatusServiceUnavailable, 10},
	CodeSnapshotFailed:   {http.StatusServiceUnavailable, 10},
	CodeWaking:           {http.StatusServiceUnavailable, 1},
	CodeFailed:           {http.StatusServiceUnavailable, 2},
	CodeStaleEpoch:       {http.StatusServiceUnavailable, 1},
	CodeNotListening:     {http.StatusServiceUnavailable, 2},
	CodeTooManyHeld:      {http.StatusServiceUnavailable, 1},
	CodeHostFull:         {http.StatusServiceUnavailable, 10},
	CodeHostLost:         {http.StatusServiceUnavailable, 10},
	CodeHostUnavailable:  {http.StatusServiceUnavailable, 2},
	CodeShuttingDown:     {http.StatusServiceUnavailable, 5},
	CodeNoHost:           {http.StatusServiceUnavailable, 5},
	CodeStoreUnavailable: {http.StatusServiceUnavailable, 2},
	CodeDiskFull:         {http.StatusInsufficientStorage, 0},
	CodeMoving:           {http.StatusServiceUnavailable, 1},
	CodeNoStorage:        {http.StatusServiceUnavailable, 2},
	CodeReplicaDamaged:   {http.StatusServiceUnavailable, 60},
	CodeNeedsRollback:    {http.StatusConflict, 0},
	CodeHostAlive:        {http.StatusConflict, 0},
	CodeUnsupported:      {http.StatusConflict, 0},
	CodeRequestTimeout:   {http.StatusRequestTimeout, 0},
	CodeTooEarly:         {http.StatusTooEarly, 1},
}

// Error is a failure with a message for the client. The cause is for the log only.
type Error struct {
	Code   Code
	Detail string
	Cause  error
}

// Errorf returns an Error whose formatted message is safe to show to a client.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Invalid returns the error for a bad value of field.
func Invalid(field, format string, args ...any) error {
	return Errorf(CodeInvalid, "%s %s", field, fmt.Sprintf(format, args...))
}

// NotFound returns the one error for a sandbox that is unknown, deleted or another workspace's.
func NotFound() error { return Errorf(CodeNotFound, "there is no such sandbox") }

// Because returns a copy of e with a cause.
func (e *Error) Because(cause error) *Error {
	return &Error{Code: e.Code, Detail: e.Detail, Cause: cause}
}

func (e *Error) Error() string {
	if e.Cause != nil {
		return e.Detail + ": " + e.Cause.Error()
	}
	return e.Detail
}

func (e *Error) Unwrap() error { return e.Cause }

// Is reports whether the outermost Error in err's chain has the given code.
func Is(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// Problem is an error as an RFC 9457 document.
type Problem struct {
	Type      string `json:"type" doc:"Always about:blank."`
	Title     string `json:"title" doc:"The name of the status."`
	Status    int    `json:"status" doc:"The HTTP status."`
	Detail    string `json:"detail" doc:"What was wrong, for a person."`
	Code      Code   `json:"code" doc:"The kind of failure, for a program."`
	Retryable bool   `json:"retryable" doc:"The request had no effect, and can be sent again after Retry-After."`
	RequestID string `json:"request_id" doc:"Finds the request in the server's log."`
}

// ProblemFor describes err for a client. An error that is not an Error shows none of its text.
func ProblemFor(err error, requestID string) Problem {
	e, ok := errors.AsType[*Error](err)
	if !ok || answers[e.Code].status == 0 {
		e = Errorf(CodeInternal, "something went wrong on the server; its log has the cause")
	}
	answer := answers[e.Code]
	return Problem{
		Type: "about:blank", Title: http.StatusText(answer.status), Status: answer.status,
		Detail: e.Detail, Code: e.Code, Retryable: answer.retryAfter > 0, RequestID: requestID,
	}
}

// Err returns the error that p describes.
func (p Problem) Err() error { return &Error{Code: p.Code, Detail: p.Detail} }

// SetHeaders sets the headers that go with p.
func (p Problem) SetHeaders(header http.Header) {
	header.Set("Content-Type", "application/problem+json; charset=utf-8")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if p.Retryable {
		header.Set("Retry-After", strconv.Itoa(answers[p.Code].retryAfter))
	}
	if p.Status == http.StatusRequestTimeout {
		header.Set("Connection", "close") // The rest of the request must not be read as the next one.
	}
	if p.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", `Bearer realm="rouse"`)
	}
}

// Write sends p as the whole response.
func (p Problem) Write(w http.ResponseWriter) {
	p.SetHeaders(w.Header())
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // Fails only if the client has gone.
}

// ErrorFrom reads the problem in a failed response. It reads a bounded amount,
// because the sender may be a guest.
func ErrorFrom(resp *http.Response) error {
	var p Problem
	err := json.NewDecoder(io.LimitReader(resp.Body, 16<<10)).Decode(&p)
	if err != nil || p.Code == "" {
		return Errorf(CodeBadGateway, "unexpected answer with status %d", resp.StatusCode).Because(err)
	}
	return p.Err()
}
