package preview

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// crashingHost is a Directory whose first machine ends under a request, and leaves its claim open a moment longer, as a real one can.
type crashingHost struct {
	fakeHost
	app   *httptest.Server
	epoch atomic.Int64
}

func (h *crashingHost) Claim(ctx context.Context, record sandbox.Record, demand sandbox.Demand) (sandbox.Claim, error) {
	record.State, record.Epoch = sandbox.Running, h.epoch.Load()
	if err := demand.Admits(&record); err != nil {
		return nil, err
	}
	claim, err := h.fakeHost.Claim(ctx, record, demand)
	return crashingClaim{claim, h, record.Epoch}, err
}

type crashingClaim struct {
	sandbox.Claim
	host  *crashingHost
	epoch int64
}

func (c crashingClaim) Dial(context.Context, sandbox.Dial) (net.Conn, error) {
	if c.epoch != c.host.epoch.Load() {
		return nil, sandbox.Errorf(sandbox.CodeStaleEpoch, "it has gone")
	}
	return net.Dial("tcp", c.host.app.Listener.Addr().String())
}

func TestRequestThatReachedACrashedMachineIsNotRepeatedOnTheNext(t *testing.T) {
	host := &crashingHost{fakeHost: fakeHost{holders: make(chan sandbox.Holder, 16)}}
	host.epoch.Store(1)
	var arrivals atomic.Int64
	host.app = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" && arrivals.Add(1) == 1 {
			host.epoch.Add(1)
			panic(http.ErrAbortHandler)
		}
	}))
	defer host.app.Close()
	gate := NewGate(Config{Directory: host})
	defer gate.Close()
	get := func(path string) error {
		return gate.Proxy(httptest.NewRecorder(), Request{Request: httptest.NewRequest("GET", path, nil), Target: Target{testID, 80}})
	}
	if err := get("/"); err != nil { // This leaves a connection in the pool.
		t.Fatal(err)
	}
	if err := get("/crash"); sandbox.ProblemFor(err, "").Status != http.StatusBadGateway || arrivals.Load() != 1 {
		t.Fatalf("got %v after %d arrivals", err, arrivals.Load())
	}
	if err := get("/"); err != nil {
		t.Fatal(err)
	}
}
