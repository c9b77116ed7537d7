package preview

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// asUpgrade turns the CONNECT that opens a WebSocket over HTTP/2 or HTTP/3 (RFC 8441 and 9220) into the handshake that an
// HTTP/1.1 app expects. Any other CONNECT asks for a tunnel, which previews do not offer.
func asUpgrade(w http.ResponseWriter, r *http.Request) (http.ResponseWriter, *http.Request, error) {
	if protocol := cmp.Or(r.Header.Get(":protocol"), r.Proto); !strings.EqualFold(protocol, "websocket") {
		w.Header().Set("Allow", "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS")
		return w, r, sandbox.Errorf(sandbox.CodeMethodNotAllowed, "a preview takes CONNECT only to open a WebSocket")
	}
	key := make([]byte, 16)
	_, _ = rand.Read(key) // It never fails.
	handshake := r.Clone(r.Context())
	handshake.Method, handshake.Body, handshake.ContentLength = http.MethodGet, http.NoBody, 0
	delete(handshake.Header, ":protocol")
	handshake.Header.Set("Connection", "Upgrade")
	handshake.Header.Set("Upgrade", "websocket")
	handshake.Header.Set("Sec-WebSocket-Key", base64.StdEncoding.EncodeToString(key))
	return &streamUpgrade{w, r.Body}, handshake, nil
}

// streamUpgrade lets httputil.ReverseProxy take over one stream of a connection as it would a whole connection.
type streamUpgrade struct {
	http.ResponseWriter
	body io.ReadCloser
}

func (u *streamUpgrade) Unwrap() http.ResponseWriter { return u.ResponseWriter }

// WriteHeader turns an app's 2xx answer into a 502. The app has not switched protocols, but the client would take any
// 2xx for an accepted WebSocket.
func (u *streamUpgrade) WriteHeader(status int) {
	if status/100 == 2 {
		status = http.StatusBadGateway
	}
	u.ResponseWriter.WriteHeader(status)
}

// Hijack returns the stream as a connection. Its caller puts the app's headers in u.Header, writes the app's 101 to the
// buffer and flushes it. The client gets a 200 in its place.
func (u *streamUpgrade) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	accept := sync.OnceValue(func() error {
		dropHopHeaders(u.Header())
		u.Header().Del("Sec-WebSocket-Accept")
		u.ResponseWriter.WriteHeader(http.StatusOK)
		return http.NewResponseController(u.ResponseWriter).Flush()
	})
	head := writerFunc(func(data []byte) (int, error) { return len(data), accept() })
	return &streamConn{upgrade: u}, bufio.NewReadWriter(bufio.NewReader(u.body), bufio.NewWriter(head)), nil
}

type writerFunc func([]byte) (int, error)

func (fn writerFunc) Write(data []byte) (int, error) { return fn(data) }

// streamConn has the methods of a net.Conn that ReverseProxy calls.
type streamConn struct {
	net.Conn
	upgrade *streamUpgrade

	mu     sync.Mutex // guards closed, and is held during a write, so that no write outlasts the handler
	closed bool
}

func (c *streamConn) Read(p []byte) (int, error) { return c.upgrade.body.Read(p) }

func (c *streamConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	n, err := c.upgrade.Write(p)
	return n, cmp.Or(err, http.NewResponseController(c.upgrade.ResponseWriter).Flush())
}

func (c *streamConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.upgrade.body.Close()
}
