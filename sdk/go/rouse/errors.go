package rouse

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// The kinds of Error, for errors.Is. Error.Code is more exact.
var (
	ErrUnauthorized = errors.New("rouse: the key or token is refused")
	ErrNotFound     = errors.New("rouse: not found")
	ErrConflict     = errors.New("rouse: conflict")
	ErrInvalid      = errors.New("rouse: invalid request")
	ErrUnavailable  = errors.New("rouse: unavailable for now")
)

// ErrDisconnected means that the server was not reached, or that its answer was cut short. The call may have had its effect.
var ErrDisconnected = errors.New("no answer from Rouse")

var statuses = map[error][]int{ErrUnauthorized: {401, 403}, ErrNotFound: {404}, ErrConflict: {409}, ErrInvalid: {413, 422}, ErrUnavailable: {429, 503}}

// Error is a refusal by the server.
type Error struct {
	Problem
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Detail }

// Is matches the error's kind.
func (e *Error) Is(kind error) bool { return slices.Contains(statuses[kind], e.Status) }

func refusalIn(resp *http.Response) *Error {
	defer resp.Body.Close()
	var e Error
	if json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&e.Problem) != nil || e.Code == "" {
		e.Problem = Problem{Status: resp.StatusCode, Detail: fmt.Sprintf("%s answered %s, and not as Rouse does", resp.Request.URL.Host, resp.Status)}
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	e.RetryAfter = time.Duration(seconds) * time.Second
	return &e
}

func disconnected(cause error) error { return fmt.Errorf("%w: %w", ErrDisconnected, cause) }
