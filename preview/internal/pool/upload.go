package pool

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// upload writes a request that has a body. It has a goroutine of its own, because the app may answer as it reads.
type upload struct {
	io.ReadCloser
	// hold is how long the body still waits for the app's 100 Continue or its answer.
	hold     time.Duration
	wanted   chan bool
	withheld atomic.Bool
	ended    chan struct{}
	err      error // set before ended is closed
}

var errUnwanted = errors.New("the app has answered without asking for the body")

// startUpload writes the request in a goroutine, which ends with the body or with the connection.
func startUpload(c *conn, req *http.Request, continueWait time.Duration) *upload {
	u := &upload{ReadCloser: req.Body, wanted: make(chan bool, 1), ended: make(chan struct{})}
	if httpguts.HeaderValuesContainsToken(req.Header["Expect"], "100-continue") {
		u.hold = continueWait
	}
	out := *req
	out.Body = u
	go func() {
		defer close(u.ended)
		// If the write to the app failed, the connection stays open, because the app may still have answered. If the
		// client's body broke off, the connection is closed, so that the app does not wait for the rest.
		if u.err = send(c, &out); u.err != nil && c.writeErr == nil && !u.withheld.Load() {
			c.close()
		}
	}()
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	if u.hold > 0 {
		select {
		case wanted := <-u.wanted:
			u.withheld.Store(!wanted)
		case <-time.After(u.hold):
		}
		u.hold = 0
	}
	if u.withheld.Load() {
		return 0, errUnwanted
	}
	return u.ReadCloser.Read(p)
}

// decide lets a held body go, or drops it. The first call counts.
func (u *upload) decide(wanted bool) {
	select {
	case u.wanted <- wanted:
	default:
	}
}

// isThrough reports whether the whole request is written, or gets written within wait.
func (u *upload) isThrough(wait time.Duration) bool {
	select {
	case <-u.ended:
		return u.err == nil
	default:
	}
	select {
	case <-u.ended:
		return u.err == nil
	case <-time.After(wait):
		return false
	}
}
