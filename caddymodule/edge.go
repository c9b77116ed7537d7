package caddymodule

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rouse-proxy/rouse/caddymodule/internal/tcpgate"
	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/api"
	"github.com/rouse-proxy/rouse/control/e2b"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/peerapi"
	"github.com/rouse-proxy/rouse/preview"
)

// edge is the running part of an App.
type edge struct {
	domain  preview.Domain
	service *control.Service
	gate    *preview.Gate
	api     http.Handler
	e2b     *e2b.Handler
	metrics *metrics
	tcp     *tcpListeners
	// peers serves hosts beside the API. It is nil in a cluster, whose hosts call over mutual TLS.
	peers http.Handler
	// targets has where each address, and each name from a placeholder, led last time. The gate refuses one that is out of date.
	targets sync.Map

	// running is the App of the config that was started last.
	running atomic.Pointer[App]

	start func() error
	stop  func()
	// users counts the requests being served, plus one until Destruct. Caddy
	// does not wait for held requests at a reload, so the last user closes the edge.
	users atomic.Int64
}

func newEdge(s settings, log *slog.Logger) (*edge, error) {
	cluster, err := newClusterListener(s, log)
	if err != nil {
		return nil, err
	}
	e := &edge{domain: s.domain}
	if e.tcp, err = newTCPListeners(s); err != nil {
		return nil, err
	}
	e.metrics = newMetrics(e)
	service, err := control.New(control.Config{
		RedisURL: s.redis, HostSecret: s.hostSecret, OperatorKey: s.apiKey, Identity: cluster.identity, HostLease: s.hostLease, OnWake: e.metrics.noteWake, Logger: log,
		WebhookAllow: s.webhookAllow, Subdomains: strings.Fields(s.subdomains), FirstEdgePort: int(e.tcp.edgePorts.StartPort), LastEdgePort: int(e.tcp.edgePorts.EndPort),
	})
	if err != nil {
		return nil, err
	}
	e.service = service
	signer := preview.NewSigner(s.hostSecret)
	e.gate = preview.NewGate(preview.Config{
		Directory: service, Signer: signer, Domain: s.domain, Hold: s.hold, MaxHeldPerSandbox: s.maxHeldPerSandbox, MaxHeld: s.maxHeld, Logger: log,
		ClientConn: clientConn,
	})
	previews := struct {
		preview.Domain
		preview.Signer
	}{s.domain, signer}
	e.api = api.New(api.Config{Service: service, Gate: e.gate, Previews: previews, Domains: e, Addresses: e, Metrics: e.metrics, Logger: log})
	e.e2b = e2b.New(e2b.Config{Service: service, Gate: e.gate, Previews: previews, Logger: log})
	e.tcp.gate = &tcpgate.Gate{Edge: tcpEdge{e}, Domain: s.domain, Refused: e.metrics.noteTCPRefusal, Log: log}
	tokens, _ := hostapi.NewTokens(s.hostSecret) // control.New has checked the secret.
	forHosts := http.NewServeMux()
	forHosts.Handle("/", service.Heartbeats())
	if forHosts.Handle(peerapi.Path, e.tcp.peers(tokens)); cluster.identity == nil {
		e.peers = e.tcp.peers(tokens)
	}
	e.users.Store(1)

	var sweeper sync.WaitGroup
	sweeping, stop := context.WithCancel(context.Background())
	e.start = sync.OnceValue(func() error {
		if err := service.CheckRedis(sweeping); err != nil {
			return err
		}
		sweeper.Go(func() { service.Sweep(sweeping) })
		return cmp.Or(cluster.serve(forHosts), e.tcp.serve())
	})
	e.stop = func() { cluster.close(); e.tcp.close(); stop(); sweeper.Wait() }
	return e, nil
}

// ServesDomains tells the API whether this edge serves custom domains.
func (e *edge) ServesDomains() bool {
	app := e.running.Load()
	return app != nil && app.hasDomains
}

// Destruct implements caddy.Destructor.
func (e *edge) Destruct() error {
	e.stop()
	e.leave()
	return nil
}

// join counts a new user of the edge, who must then call leave. It returns false if the edge has closed.
func (e *edge) join() bool {
	for users := e.users.Load(); users > 0; users = e.users.Load() {
		if e.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
	return false
}

func shuttingDown() error {
	return sandbox.Errorf(sandbox.CodeShuttingDown, "this edge is shutting down")
}

// enter is join for a request. If the edge has closed, it answers the request with an error.
func (e *edge) enter(w http.ResponseWriter) bool {
	joined := e.join()
	if !joined {
		sandbox.ProblemFor(shuttingDown(), "").Write(w)
	}
	return joined
}

func (e *edge) leave() {
	if e.users.Add(-1) == 0 {
		e.gate.Close()
		_ = e.service.Close() // Nothing is left to tell.
	}
}
