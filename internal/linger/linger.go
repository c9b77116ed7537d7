// Package linger lets a refusal reach a client that is still sending its request.
package linger

import (
	"io"
	"net/http"
	"time"
)

const limit = time.Second

// Discard reads what is left of a body, for a second at most. Call it after writing the answer. Closing a connection that
// has unread bytes resets it, and the client then sees the reset in place of the answer.
func Discard(w http.ResponseWriter, r *http.Request) {
	// There is no need with HTTP/2 or HTTP/3, which end only the stream, or with a client that sent
	// Expect and so is already reading.
	if r.ProtoMajor > 1 || r.ContentLength == 0 || r.Header["Expect"] != nil {
		return
	}
	connection := http.NewResponseController(w)
	if connection.SetReadDeadline(time.Now().Add(limit)) != nil {
		return
	}
	if _, err := io.Copy(io.Discard, r.Body); err == nil {
		_ = connection.SetReadDeadline(time.Time{})
	}
}
