package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

const visitorIP = "192.0.0.1"

// addresses returns the two ends of a request's connection as the app sees them.
func addresses(s *rig.Sandbox, header ...string) string {
	var seen struct{ From, To string }
	s.Get("/request", header...).Want(200).Decode(&seen)
	return seen.From + " to " + seen.To
}

var upgradeHeaders = []string{"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ=="}

func TestVisitorNeverLooksLocal(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t).CreateApp()
	const want = visitorIP + " to 192.0.0.2"
	// The delays put the app's start in each phase of the wait for its port.
	for i, listen := range []string{":3000", "0.0.0.0:3000", "192.0.0.2:3000", ":3000", ":3000", ":3000"} {
		s.Serve(fmt.Sprintf("exec /app -listen %s -delay %dms", listen, 61*i))
		for _, header := range [][]string{nil, upgradeHeaders} {
			s.Act("stop")
			equal(t, "the first request to "+listen, addresses(s, header...), want)
			equal(t, "the next one", addresses(s, header...), want)
		}
	}
	s.Act("hibernate")
	equal(t, "an upgrade that wakes it", addresses(s, upgradeHeaders...), want)
}

func TestPortCanRefuseAnAppOnLoopback(t *testing.T) {
	t.Parallel()
	s := rig.StartUp(t, "--hold", isolated.Stretch(3*time.Second).String()).Create(`"memory_mb": 128, "ports": [{"port": 3000, "visibility": "public"}]`)
	serve := func(address string) {
		s.Serve("echo -n page >/home/index.html; exec httpd -f -h /home -p " + address)
	}
	serve("127.0.0.1:3000")
	rig.Eventually(t, "the app answers", func() bool { return s.Get("/").Body == "page" })
	s.API("PUT", "/ports/3000", `{"visibility": "public", "refuse_loopback": true}`).Want(200)
	for _, header := range [][]string{nil, upgradeHeaders} {
		s.Get("/", header...).WantProblem(503, "PORT_NOT_LISTENING", "refuse_loopback", "0.0.0.0")
	}
	serve("3000")
	rig.Eventually(t, "the app answers again", func() bool { return s.Get("/").Body == "page" })
}

func TestRequestWhoseClientLeftDuringTheHoldIsNotDelivered(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t, "--hold", "2m")
	s := up.CreateApp()
	s.Clocks(`"after_wake": {"cmd": "sleep 2"}`)
	s.Act("hibernate")
	host := strings.TrimPrefix(s.URL(3000, ""), "http://")
	for _, request := range []string{
		"POST /once?id=small HTTP/1.1\r\nHost: " + host + "\r\nContent-Length: 1\r\n\r\nx",
		"POST /once?whole=large HTTP/1.1\r\nHost: " + host + "\r\nContent-Length: 400000\r\n\r\n" + strings.Repeat("x", 400000),
		"PUT /v1/sandboxes/" + s.ID + "/fs?path=/abandoned HTTP/1.1\r\nHost: api\r\nX-API-Key: " + rig.Key + "\r\nContent-Length: 1\r\n\r\nx",
		"POST /v1/sandboxes/" + s.ID + "/processes HTTP/1.1\r\nHost: api\r\nX-API-Key: " + rig.Key + "\r\nIdempotency-Key: k\r\nContent-Length: 15\r\n\r\n" + `{"cmd": "true"}`,
	} {
		conn, err := net.Dial("tcp", up.Address)
		rig.Must(t, err)
		_, err = io.WriteString(conn, request)
		rig.Must(t, errors.Join(err, conn.Close()))
	}
	s.Post("/once?id=patient", "x").Want(200)
	rig.Eventually(t, "no request is left", func() bool { return !strings.Contains(awakeBecause(s), "in_flight") })
	seen := seenBy(s)
	equal(t, "the arrivals of small, large and patient", fmt.Sprint(seen["small"], seen["large"], seen["patient"]), "0 0 1")
	s.Read("/abandoned").Want(404)
	// A client with an idempotency key comes back for the result.
	s.API("POST", "/processes", `{"cmd": "true"}`, "Idempotency-Key", "k").Want(201)
}

func TestLapsedAccessEndsEveryStream(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	open := func(query string) (wantEnd func()) {
		ctx, cancel := context.WithTimeout(t.Context(), isolated.Stretch(time.Minute))
		t.Cleanup(cancel)
		resp, err := up.HTTP.Do(up.Request("GET", s.URL(3000, "/stream?n=100000&ms=20"+query), nil).WithContext(ctx)) //nolint:bodyclose // The context closes it.
		rig.Must(t, err)
		equal(t, "the status", resp.StatusCode, 200)
		return func() {
			t.Helper()
			_, err := io.Copy(io.Discard, resp.Body)
			equal(t, "how the stream ends", err, io.ErrUnexpectedEOF)
		}
	}
	anonymous := open("")
	s.API("DELETE", "/ports/3000", "").Want(200)
	anonymous()

	first, second := share(s, `{"port": 3000}`), share(s, `{"port": 3000}`)
	revoked, kept := open("&rouse_token="+first.Token), open("&rouse_token="+second.Token)
	s.API("DELETE", "/preview-token/"+first.ID, "").Want(204)
	revoked()
	open("&rouse_token=" + share(s, `{"port": 3000, "ttl_seconds": 3}`).Token)()
	rig.Eventually(t, "only the other token's stream goes on", func() bool { return strings.Contains(awakeBecause(s), "1 in flight") })
	s.API("DELETE", "/preview-token", "").Want(204)
	kept()
}

func TestStalledUploadGets408AndAClose(t *testing.T) {
	t.Parallel()
	e := startStockEdge(t, "}\nservers {\ntimeouts {\nread_body_idle 2s\n}", "")
	s := e.CreateApp()
	for _, head := range []string{
		"POST /once HTTP/1.1\r\nHost: 3000-" + s.ID + ".localhost",
		"PUT /v1/sandboxes/" + s.ID + "/fs?path=/file HTTP/1.1\r\nHost: 127.0.0.1\r\nX-API-Key: " + rig.Key,
	} {
		conn, err := net.Dial("tcp", e.Address)
		rig.Must(t, err)
		defer conn.Close()
		rig.Must(t, conn.SetDeadline(time.Now().Add(isolated.Stretch(time.Minute))))
		fmt.Fprint(conn, head, "\r\nContent-Length: 10\r\n\r\nhalf")
		answer, err := io.ReadAll(conn)
		if err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 408") || !strings.Contains(string(answer), "REQUEST_TIMEOUT") {
			t.Fatalf("%s\ngot %v after:\n%s", head, err, answer)
		}
	}
}

func TestHeadersWithUnderscoresPassOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	var seen request
	rig.StartUp(t, "--allow-header", "app_id,x.y", "--allow-header", "more_*").CreateApp().Get("/request", "app_id", "1", "x.y", "2", "more_a", "3", "app_key", "4").Want(200).Decode(&seen)
	equal(t, "what arrives", seen.Header.Get("app_id")+seen.Header.Get("x.y")+seen.Header.Get("more_a")+seen.Header.Get("app_key"), "123")
}
