package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// These tests hold the edge to what RFC 9110, 9112, 8470 and 9220 ask of a gateway.

func TestEdgeBehavesAsAGateway(t *testing.T) {
	t.Parallel()
	w := startScripted(t)
	arrives := func(request, mention string) {
		t.Helper()
		w.exchange(t, request, okAnswer)
		if _, seen, _ := w.exchange(t, followUp, ""); !strings.Contains(seen, mention) {
			t.Errorf("%q: want %q in:\n%s", request, mention, seen)
		}
	}
	arrives("GET / HTTP/1.1\r\nVia: 1.0 other\r\n\r\n", "Via: 1.0 other\r\nVia: 1.1 rouse")
	arrives("OPTIONS / HTTP/1.1\r\nMax-Forwards: 3\r\n\r\n", "Max-Forwards: 2")
	arrives("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n1\r\nx\r\n0\r\nSum: 7\r\n\r\n", "trailer: map[Sum:[7]]")
	arrives("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nSum: 7\r\n\r\n", "body: 1 ")

	const hints = "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\nConnection: X-Hop\r\nX-Hop: 1\r\n\r\n"
	for _, c := range []struct{ request, script, want, never string }{
		{"OPTIONS / HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n", okAnswer, "204", "200"},
		{"TRACE / HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n", okAnswer, "405", "200 OK"},
		{"CONNECT HOST HTTP/1.1\r\n\r\n", okAnswer, "405", "200 OK"},
		{"GET / HTTP/1.1\r\nEarly-Data: 1\r\n\r\n", okAnswer, "425", "200 OK"},
		{plainGet, hints + okAnswer, "103", "X-Hop"},
		{"GET / HTTP/1.0\r\n\r\n", hints + okAnswer, "200 OK", "103 Early"},
		{"GET / HTTP/1.0\r\nConnection: Upgrade\r\nUpgrade: a\r\n\r\n", "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: a\r\n\r\n|$", "502", "101 Sw"},
	} {
		if got, _, _ := w.exchange(t, c.request, c.script); !strings.Contains(got, c.want) || strings.Contains(got, c.never) {
			t.Errorf("%q: want %s and no %s in:\n%s", c.request, c.want, c.never, got)
		}
	}
}

func TestAnnouncedTrailersArriveOverHTTP1And2(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t)
	s := e.CreateApp()
	for version := 1; version <= 2; version++ {
		c := e.over(version)
		req := c.Request("POST", e.url("3000-"+s.ID+".preview.test", "/request"), io.MultiReader(strings.NewReader("body")))
		req.Trailer = http.Header{"Sum": {"7"}}
		var seen struct{ Trailer http.Header }
		c.Do(req).Want(200).Decode(&seen)
		equal(t, fmt.Sprint("the trailer over HTTP/", version), seen.Trailer.Get("Sum"), "7")
	}
}

func TestWebSocketOverHTTP3OutlivesSleep(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t, "}\nservers {\ntimeouts {\nread_body_idle 1s\n}")
	s := e.CreateApp()
	fromUs, toApp := io.Pipe()
	defer toApp.Close()
	req := e.Request("CONNECT", e.url("3000-"+s.ID+".preview.test", "/ws"), fromUs, "Sec-WebSocket-Version", "13")
	req.Proto = "websocket"
	resp, err := e.over(3).HTTP.Transport.RoundTrip(req)
	rig.Must(t, err)
	defer resp.Body.Close()
	equal(t, "the status", resp.StatusCode, 200)
	for _, want := range []string{"\x81\x041 hi", "\x81\x042 hi"} {
		fmt.Fprint(toApp, "\x81\x82\x00\x00\x00\x00hi") // A text frame with a mask of zeros.
		echo := make([]byte, len(want))
		_, err := io.ReadFull(resp.Body, echo)
		rig.Must(t, err)
		equal(t, "the echo", string(echo), want)
		s.Act("hibernate")
		time.Sleep(1500 * time.Millisecond) // A silence longer than an upload may have.
	}
}

func TestGetOverHTTP3IsRepeatedOnAConnectionThatTheAppClosed(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t)
	s, c := e.CreateApp(), e.over(3)
	s.Serve("exec /app -scripted")
	get := func(script string) rig.Reply {
		return c.Do(c.Request("GET", e.url("3000-"+s.ID+".preview.test", "/"), nil, "Script", script))
	}
	rig.Eventually(t, "the scripted app answers", func() bool { return get("").Header.Get("Served-Before") != "" })
	// The app takes the next request on this connection, and hangs up with no answer.
	get(strconv.Quote(okAnswer + "|?|$")).WantBody("ok")
	get("").Want(200)
}

// firstFlightOnly loses all that the server sends, so the handshake never completes. That is as far as a replay gets.
type firstFlightOnly struct{ net.PacketConn }

func (c firstFlightOnly) ReadFrom(p []byte) (int, net.Addr, error) {
	for {
		if _, _, err := c.PacketConn.ReadFrom(p); err != nil {
			return 0, nil, err
		}
	}
}

func TestEarlyDataWakesNothingAndReachesNoApp(t *testing.T) {
	t.Parallel()
	e := startTLSEdge(t)
	s := e.CreateApp()
	config := &tls.Config{InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	server, err := net.ResolveUDPAddr("udp", e.tlsAddress)
	rig.Must(t, err)
	send := func(ctx context.Context, method, path string, wrap func(net.PacketConn) net.PacketConn) rig.Reply {
		socket, err := net.ListenPacket("udp", "127.0.0.1:0")
		rig.Must(t, err)
		defer socket.Close()
		transport := &http3.Transport{TLSClientConfig: config, Dial: func(ctx context.Context, _ string, config *tls.Config, options *quic.Config) (*quic.Conn, error) {
			return quic.DialEarly(ctx, wrap(socket), server, config, options)
		}}
		defer transport.Close()
		c := *e.Client
		c.HTTP = &http.Client{Transport: transport}
		return c.Do(c.Request(method, e.url("3000-"+s.ID+".preview.test", path), nil).WithContext(ctx))
	}
	send(t.Context(), "GET", "/slow?ms=100", func(c net.PacketConn) net.PacketConn { return c }).Want(200) // This brings a session ticket.
	s.Act("hibernate")
	ctx, cancel := context.WithTimeout(t.Context(), isolated.Stretch(2*time.Second))
	defer cancel()
	if reply := send(ctx, http3.MethodGet0RTT, "/once?id=replayed", func(c net.PacketConn) net.PacketConn { return firstFlightOnly{c} }); reply.Err == nil {
		t.Fatalf("a client that hears nothing got %v", reply)
	}
	rig.Eventually(t, "the edge has refused it", func() bool {
		metrics := rig.NewClient(t, "")
		metrics.HTTP.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(filepath.Dir(e.config), "admin.sock"))
		}
		return s.Record().State != "hibernated" || strings.Contains(metrics.Do(metrics.Request("GET", "http://127.0.0.1/metrics", nil)).Body, `code="TOO_EARLY"`)
	})
	s.WantState("hibernated")
	equal(t, "its arrivals", seenBy(s)["replayed"], 0)
}
