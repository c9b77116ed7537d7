package preview

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// fakeHost is a Directory with one kind of sandbox, whose app is a handler behind in-memory pipes.
type fakeHost struct {
	wake      time.Duration
	listensAt atomic.Pointer[time.Time]
	app       http.Handler
	calls     atomic.Int64 // of Locate and Claim
	holders   chan sandbox.Holder
}

func (h *fakeHost) record(id uuid.UUID) sandbox.Record {
	return sandbox.Record{ID: id, Spec: sandbox.Spec{Ports: []sandbox.Port{{Port: 80, PortSettings: sandbox.PortSettings{Visibility: sandbox.Public}}}}}
}

func (h *fakeHost) Locate(_ context.Context, id uuid.UUID) (sandbox.Record, error) {
	h.calls.Add(1)
	return h.record(id), nil
}

func (h *fakeHost) Claim(ctx context.Context, record sandbox.Record, _ sandbox.Demand) (sandbox.Claim, error) {
	h.calls.Add(1)
	select {
	case <-time.After(h.wake):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	claim := &fakeClaim{host: h, record: record}
	claim.life, claim.end = context.WithCancel(context.Background())
	return claim, nil
}

func (h *fakeHost) Touch(context.Context, map[uuid.UUID]time.Duration) error { return nil }

type fakeClaim struct {
	sandbox.Claim
	host   *fakeHost
	record sandbox.Record
	life   context.Context
	end    context.CancelFunc
}

func (c *fakeClaim) Grant() (sandbox.Record, sandbox.State) { return c.record, sandbox.Hibernated }

func (c *fakeClaim) Serve(holder sandbox.Holder) {
	c.host.holders <- holder
	<-c.life.Done()
}

func (c *fakeClaim) Close() error { c.end(); return nil }

func (c *fakeClaim) Dial(_ context.Context, dial sandbox.Dial) (net.Conn, error) {
	if at := c.host.listensAt.Load(); at != nil {
		if time.Sleep(min(time.Until(*at), dial.Wait)); time.Now().Before(*at) {
			return nil, sandbox.Errorf(sandbox.CodeNotListening, "listening: <b>81</b>")
		}
	}
	near, far := net.Pipe()
	go func() { _ = http.Serve(&oneConn{conn: far}, c.host.app) }()
	return near, nil
}

type oneConn struct {
	net.Listener
	conn net.Conn
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		err = io.EOF
	}
	return conn, err
}

func (l *oneConn) Close() error { return nil }

// inBubble runs a test on a fake clock. The app echoes the body after the duration in the query.
func inBubble(t *testing.T, config Config, test func(*testing.T, *Gate, *fakeHost)) {
	synctest.Test(t, func(t *testing.T) {
		host := &fakeHost{holders: make(chan sandbox.Holder, 16), app: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			delay, _ := time.ParseDuration(r.URL.RawQuery)
			select {
			case <-time.After(delay):
			case <-r.Context().Done():
			}
			w.Header().Set("Connection", "close")
			w.Header().Set("Seen-For", r.Header.Get("X-Forwarded-For"))
			_, _ = w.Write(body)
		})}
		config.Directory = host
		gate := NewGate(config)
		test(t, gate, host)
		gate.Close()
		time.Sleep(time.Minute) // Lets the timers of spare connections fire.
	})
}

// send starts a request, and returns a function that waits for its answer.
func send(gate *Gate, id uuid.UUID, port int, query string, header ...string) func() *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "/?"+query, strings.NewReader("body"))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	var served sync.WaitGroup
	served.Go(func() {
		if err := gate.Proxy(w, Request{Request: r, Target: Target{id, port}, FromTrustedProxy: r.Header.Get("Trusted") != ""}); err != nil {
			Pages{}.Refuse(w, r, gate.Describe(r, err))
		}
	})
	synctest.Wait()
	return func() *httptest.ResponseRecorder { served.Wait(); return w }
}

func want(t *testing.T, w *httptest.ResponseRecorder, status int, text string) {
	t.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		t.Fatalf("got %d %q; want %d with %q", w.Code, w.Body, status, text)
	}
}

func TestHoldEndsAtTenSecondsAndTheWakeGoesOn(t *testing.T) {
	inBubble(t, Config{}, func(t *testing.T, gate *Gate, host *fakeHost) {
		host.wake = 15 * time.Second
		began := time.Now()
		want(t, send(gate, testID, 80, "")(), 503, "SANDBOX_WAKING")
		if held := time.Since(began); held != 10*time.Second {
			t.Fatalf("held for %v", held)
		}
		w := send(gate, testID, 80, "1h")()
		want(t, w, 200, "body")
		if timing := w.Header().Get("Server-Timing"); timing != "wake;dur=5000.0;desc=hibernated" {
			t.Fatalf("Server-Timing is %q", timing)
		}
	})
}

func TestWarmRequestsLeaveTheDirectoryAlone(t *testing.T) {
	inBubble(t, Config{}, func(t *testing.T, gate *Gate, host *fakeHost) {
		for range 100 {
			want(t, send(gate, testID, 80, "")(), 200, "body")
			want(t, send(gate, testID, 81, "")(), 401, "private")
		}
		if calls := host.calls.Load(); calls != 2 {
			t.Fatalf("%d calls; want one look-up and one claim", calls)
		}
	})
}

func TestEdgeWideCap(t *testing.T) {
	inBubble(t, Config{MaxHeld: 2}, func(t *testing.T, gate *Gate, host *fakeHost) {
		host.wake = time.Second
		first, second := send(gate, uuid.New(), 80, ""), send(gate, uuid.New(), 80, "")
		want(t, send(gate, testID, 80, "")(), 503, "for this edge")
		want(t, first(), 200, "body")
		want(t, second(), 200, "body")
		want(t, send(gate, testID, 80, "")(), 200, "body")
	})
}

func TestRecallIsRefusedUntilTheSandboxIsIdle(t *testing.T) {
	inBubble(t, Config{}, func(t *testing.T, gate *Gate, host *fakeHost) {
		slow := send(gate, testID, 80, "1m")
		holder := <-host.holders
		recall := func(wantIdle time.Duration, wantReleased bool) {
			t.Helper()
			if idle, released := holder.Recall(sandbox.Recall{IfIdle: 5 * time.Second}); idle != wantIdle || released != wantReleased {
				t.Fatalf("idle %v, released %v", idle, released)
			}
		}
		time.Sleep(30 * time.Second)
		recall(0, false)
		want(t, slow(), 200, "body")
		time.Sleep(4 * time.Second)
		want(t, send(gate, testID, 81, "")(), 401, "private") // A refused request is no activity.
		recall(4*time.Second, false)
		time.Sleep(time.Second)
		recall(5*time.Second, true)
	})
}

func TestBodySurvivesADialThatFails(t *testing.T) {
	inBubble(t, Config{}, func(t *testing.T, gate *Gate, host *fakeHost) {
		want(t, send(gate, testID, 80, "")(), 200, "body")
		host.listensAt.Store(new(time.Now().Add(3 * time.Second)))
		want(t, send(gate, testID, 80, "")(), 200, "body")
	})
}

func TestGuestTextStaysTextOnThePage(t *testing.T) {
	inBubble(t, Config{}, func(t *testing.T, gate *Gate, host *fakeHost) {
		host.listensAt.Store(new(time.Now().Add(time.Hour)))
		want(t, send(gate, testID, 80, "", "Accept", "text/html")(), 503, "listening: &lt;b&gt;81")
	})
}

func TestOnlyATrustedProxyNamesTheClient(t *testing.T) {
	inBubble(t, Config{}, func(t *testing.T, gate *Gate, _ *fakeHost) {
		for trusted, seen := range map[string]string{"": "192.0.2.1", "yes": "198.51.100.7, 192.0.2.1"} {
			if got := send(gate, testID, 80, "", "X-Forwarded-For", "198.51.100.7", "Trusted", trusted)().Header().Get("Seen-For"); got != seen {
				t.Errorf("trusted %q: the app saw %q", trusted, got)
			}
		}
	})
}

func TestLobbyCountsAgainstBothCaps(t *testing.T) {
	inBubble(t, Config{MaxHeld: 2, MaxHeldPerSandbox: 1}, func(t *testing.T, gate *Gate, host *fakeHost) {
		host.wake = time.Second
		lobby := gate.NewLobby()
		leave, _ := lobby.Enter()
		if _, err := lobby.Enter(); !sandbox.Is(err, sandbox.CodeTooManyHeld) {
			t.Fatalf("a second for one sandbox: %v", err)
		}
		first := send(gate, uuid.New(), 80, "")
		want(t, send(gate, testID, 80, "")(), 503, "for this edge")
		leave()
		want(t, send(gate, testID, 80, "")(), 200, "body")
		want(t, first(), 200, "body")
	})
}
