package tunnel

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTunnelKeepsTheFirstBytesAndHalfCloses(t *testing.T) {
	app := must(net.Listen("tcp", "127.0.0.1:0"))
	defer app.Close()
	go func() {
		for conn, err := app.Accept(); err == nil; conn, err = app.Accept() {
			_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("greeting "), conn))
			_ = conn.Close()
		}
	}()
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "s")} {
		listener := must(net.Listen(network, address))
		defer listener.Close()
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/refused" {
					sandbox.ProblemFor(sandbox.NotFound(), "").Write(w)
					return
				}
				_ = Forward(w, must(net.Dial("tcp", app.Addr().String())))
			}))
		}()
		dial := func() net.Conn { return must(net.Dial(network, listener.Addr().String())) }

		conn := must(Open(t.Context(), dial(), "/app", "token"))
		must(io.WriteString(conn, "request"))
		CloseWrite(conn)
		if got := string(must(io.ReadAll(conn))); got != "greeting request" {
			t.Errorf("%s: got %q", network, got)
		}
		if direct := conn.RemoteAddr().String() == app.Addr().String(); direct != (network == "unix") {
			t.Errorf("%s: handed over is %v", network, direct)
		}
		if _, err := Open(t.Context(), dial(), "/refused", "token"); !sandbox.Is(err, sandbox.CodeNotFound) {
			t.Errorf("%s: the refusal came as %v", network, err)
		}
	}
}

type scripted struct {
	net.Conn
	answer io.Reader
}

func (s scripted) Read(p []byte) (int, error)  { return s.answer.Read(p) }
func (s scripted) Write(p []byte) (int, error) { return len(p), nil }

func FuzzHandshake(f *testing.F) {
	f.Add([]byte(established + "data"))
	f.Add([]byte("HTTP/1.1 404 Not Found\r\n\r\n{\"code\":\"X\"}"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		_, err := handshake(scripted{answer: bytes.NewReader(answer)}, "/", "")
		if (err == nil) != bytes.HasPrefix(answer, []byte(established)) {
			t.Errorf("%q gave %v", answer, err)
		}
	})
}
