package pool

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// app is the far side of a Pool, which a test works by hand.
type app struct {
	*Pool
	t        *testing.T
	accepted chan *peer
	end      func()
}

type peer struct {
	net.Conn
	reader *bufio.Reader
}

func newApp(t *testing.T, secure bool, idleLife time.Duration) *app {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	a := &app{t: t, accepted: make(chan *peer, 100)}
	dial := func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) }
	wrap := func(conn net.Conn) net.Conn { return conn }
	if secure {
		certs := httptest.NewTLSServer(nil)
		certs.Close()
		certs.TLS.DynamicRecordSizingDisabled, certs.TLS.SessionTicketsDisabled = true, true
		dial = func() (net.Conn, error) {
			return tls.Dial("tcp", listener.Addr().String(), certs.Client().Transport.(*http.Transport).TLSClientConfig)
		}
		wrap = func(conn net.Conn) net.Conn { return tls.Server(conn, certs.TLS) }
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			context.AfterFunc(t.Context(), func() { _ = conn.Close() })
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			conn := wrap(conn)
			a.accepted <- &peer{conn, bufio.NewReader(conn)}
		}
	}()
	life, end := context.WithCancel(t.Context())
	a.end = end
	a.Pool = New(life, dial, Limits{IdleConns: 4, IdleLife: idleLife, HeaderBytes: 1 << 16, ContinueWait: time.Hour})
	t.Cleanup(func() { _ = listener.Close() })
	return a
}

// send returns a function that waits for the answer's body, or the error.
func (a *app) send(ctx context.Context, method string, body io.Reader, header ...string) func() string {
	req, _ := http.NewRequestWithContext(ctx, method, "http://app/", body)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	done := make(chan string, 1)
	go func() {
		var data []byte
		resp, err := a.RoundTrip(req)
		if err == nil {
			defer resp.Body.Close()
			data = make([]byte, 1<<16) // Large reads go past the reader's buffer.
			n, _ := io.ReadFull(resp.Body, data)
			data = data[:n]
		} else {
			data = fmt.Append(nil, "error: ", err)
		}
		done <- string(data)
	}()
	return func() string { return <-done }
}

func (a *app) request(p *peer) *http.Request {
	a.t.Helper()
	req, err := http.ReadRequest(p.reader)
	if err != nil {
		a.t.Fatal(err)
	}
	return req
}

// answer reads a whole request first.
func (a *app) answer(p *peer, text string) *peer {
	a.t.Helper()
	_, _ = io.Copy(io.Discard, a.request(p).Body)
	fmt.Fprint(p, text)
	return p
}

// warm leaves one connection in the pool.
func (a *app) warm() *peer {
	got := a.send(a.t.Context(), "GET", nil)
	p := a.answer(<-a.accepted, ok)
	a.want(got(), "ok")
	return p
}

func (a *app) want(got, prefix string) {
	a.t.Helper()
	if !strings.HasPrefix(got, prefix) {
		a.t.Fatalf("got %.80q, want %q", got, prefix)
	}
}

func (a *app) wantClosed(p *peer) {
	a.t.Helper()
	if rest, err := io.ReadAll(p.reader); len(rest) > 0 || errors.Is(err, context.DeadlineExceeded) || err != nil && !strings.Contains(err.Error(), "reset") {
		a.t.Fatalf("the connection has %q, %v", rest, err)
	}
}

func TestOnlyAHarmlessRequestIsRepeatedAndOnlyOnce(t *testing.T) {
	for _, c := range []struct {
		method, body string
		header       []string
		repeated     bool
	}{
		{"GET", "", nil, true}, {"POST", "", []string{"Idempotency-Key", "a"}, true},
		{"POST", "", nil, false}, {"GET", "body", nil, false}, {"POST", "body", []string{"Idempotency-Key", "a"}, false},
	} {
		a := newApp(t, false, time.Hour)
		kept := a.warm()
		var body io.Reader
		if c.body != "" {
			body = strings.NewReader(c.body)
		}
		got := a.send(t.Context(), c.method, body, c.header...)
		if _ = a.answer(kept, "").Close(); c.repeated {
			_ = a.answer(<-a.accepted, "").Close()
		}
		a.want(got(), "error")
		if len(a.accepted) > 0 {
			t.Errorf("%+v was sent once too often", c)
		}
	}
}

func TestConnectionThatSpokeOrClosedWhileIdleIsNotUsed(t *testing.T) {
	for _, secure := range []bool{false, true} {
		for _, spoil := range []func(*peer){func(p *peer) { fmt.Fprint(p, ok) }, func(p *peer) { _ = p.Close() }} {
			a := newApp(t, secure, time.Hour)
			kept := a.warm()
			got := a.send(t.Context(), "GET", nil)
			a.answer(kept, ok) // Unspoiled, it serves again.
			a.want(got(), "ok")

			spoil(kept) // On loopback it has arrived when this returns.
			got = a.send(t.Context(), "POST", strings.NewReader("body"))
			a.answer(<-a.accepted, "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nnew")
			a.want(got(), "new")
		}
	}
}

func TestSurplusInsideTLSIsFound(t *testing.T) {
	a := newApp(t, true, time.Hour)
	got := a.send(t.Context(), "GET", nil)
	a.answer(<-a.accepted, "HTTP/1.1 200 OK\r\nContent-Length: 12000\r\n\r\n"+strings.Repeat("x", 12000)+ok)
	a.want(got(), "xxx")
	got = a.send(t.Context(), "POST", nil)
	a.answer(<-a.accepted, "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nnew")
	a.want(got(), "new")
}

type watchedBody struct {
	io.Reader
	read atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.read.Store(true)
	return b.Reader.Read(p)
}

func TestExpectedBodyIsReadOnlyIfTheAppAsksForIt(t *testing.T) {
	a := newApp(t, false, time.Hour)
	body := &watchedBody{Reader: strings.NewReader("body")}
	got := a.send(t.Context(), "PUT", body, "Expect", "100-continue")
	p := <-a.accepted
	a.request(p)
	fmt.Fprint(p, "HTTP/1.1 413 Large\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno")
	a.want(got(), "no")
	if a.wantClosed(p); body.read.Load() {
		t.Fatal("the refused body was read")
	}

	got = a.send(t.Context(), "PUT", body, "Expect", "100-continue")
	p = <-a.accepted
	req := a.request(p)
	fmt.Fprint(p, "HTTP/1.1 100 Continue\r\n\r\n")
	sent, _ := io.ReadAll(req.Body)
	a.want(string(sent), "body")
	fmt.Fprint(p, ok)
	a.want(got(), "ok")
}

func TestAppSeesAClientThatHasGone(t *testing.T) {
	a := newApp(t, false, time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	got := a.send(ctx, "GET", nil)
	p := a.answer(<-a.accepted, "")
	cancel()
	a.want(got(), "error: context canceled")
	a.wantClosed(p)

	body, client := io.Pipe()
	got = a.send(t.Context(), "POST", body)
	req := a.request(<-a.accepted)
	client.CloseWithError(errors.New("gone"))
	if _, err := io.ReadAll(req.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("the broken body ended in %v", err)
	}
	a.want(got(), "error")
}

func TestIdleConnectionsEndWithTheirLifeOrThePool(t *testing.T) {
	a := newApp(t, false, time.Millisecond)
	a.wantClosed(a.warm())
	a = newApp(t, false, time.Hour)
	kept := a.warm()
	a.end()
	a.wantClosed(kept)
}

func TestRequestThatEndsWithThePoolIsNotRepeated(t *testing.T) {
	a := newApp(t, false, time.Hour)
	kept := a.warm()
	a.dial = func() (net.Conn, error) { return nil, errors.New("it dialled again") }
	got := a.send(t.Context(), "GET", nil)
	a.request(kept)
	a.end()
	a.want(got(), "error: context canceled")
	a.wantClosed(kept)
}

func TestFreedConnectionServesARequestWhoseDialHangs(t *testing.T) {
	a := newApp(t, false, time.Hour)
	kept := a.warm()
	dialling := make(chan struct{})
	a.dial = func() (net.Conn, error) {
		close(dialling)
		<-t.Context().Done()
		return nil, t.Context().Err()
	}
	first := a.send(t.Context(), "GET", nil)
	a.request(kept)
	second := a.send(t.Context(), "GET", nil)
	<-dialling
	fmt.Fprint(kept, ok)
	a.answer(kept, ok)
	a.want(first()+second(), "okok")
}

func TestEachOfManyRequestsGetsItsOwnAnswer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Header.Get("Name"), string(body), ".")
	}))
	defer server.Close()
	a := newApp(t, false, 5*time.Millisecond)
	a.dial = func() (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) }
	var clients sync.WaitGroup
	for client := range 16 {
		clients.Go(func() {
			for i := range 50 {
				name := fmt.Sprint(client, "-", i)
				want, body := name+".", io.Reader(nil)
				if i%2 == 0 {
					want, body = name+name+".", strings.NewReader(name)
				}
				if got := a.send(t.Context(), "POST", body, "Name", name)(); got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			}
		})
	}
	clients.Wait()
}
