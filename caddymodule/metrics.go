package caddymodule

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// metrics belong to an edge and so outlast a reload, at which Caddy makes a new registry. Only the
// operator's own rouse_app sites are told apart by a label, so tenants cannot add to the number of series.
type metrics struct {
	edge                  *edge
	wakes                 *prometheus.HistogramVec
	refusals, tcpRefusals *prometheus.CounterVec

	appWakes                 *prometheus.HistogramVec
	appRequests, appRefusals *prometheus.CounterVec

	held, lag, redisUp, sandboxes, hosts, appState *prometheus.Desc
}

var wakeBuckets = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

func newMetrics(e *edge) *metrics {
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("rouse_"+name, help, labels, nil)
	}
	return &metrics{
		edge: e,
		wakes: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "rouse_wake_seconds", Help: "How long this edge waited for a sandbox to wake, by the state that it woke from.",
			Buckets: wakeBuckets,
		}, []string{"from"}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rouse_preview_refusals_total", Help: "Requests for an app that this edge answered with a problem.",
		}, []string{"code"}),
		tcpRefusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rouse_tcp_refusals_total", Help: "TCP connections that this edge closed without reaching an app.",
		}, []string{"code"}),
		appWakes: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "rouse_app_wake_seconds", Help: "How long each request for a site waited for a wake.", Buckets: wakeBuckets,
		}, []string{"workspace", "app", "from"}),
		appRequests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "rouse_app_requests_total", Help: "Requests for a site."}, []string{"workspace", "app"}),
		appRefusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rouse_app_refusals_total", Help: "Those that this edge answered with a problem.",
		}, []string{"workspace", "app", "code"}),
		appState:  gauge("app_state", "1 for the state of each declared sandbox.", "workspace", "app", "state"),
		held:      gauge("held_requests", "Requests that are waiting on this edge."),
		lag:       gauge("sweeper_lag_seconds", "How overdue the first clock was at this edge's last sweep."),
		redisUp:   gauge("redis_up", "Whether Redis answered this scrape."),
		sandboxes: gauge("sandboxes", "Sandboxes in the whole cluster.", "state"),
		hosts:     gauge("hosts", "Hosts in the whole cluster.", "state"),
	}
}

func (m *metrics) noteWake(from sandbox.State, took time.Duration) {
	m.wakes.WithLabelValues(string(from)).Observe(took.Seconds())
}

func (m *metrics) noteTCPRefusal(err error) {
	m.tcpRefusals.WithLabelValues(string(sandbox.ProblemFor(err, "").Code)).Inc()
}

// noteOutcome counts how a request has ended. site is nil unless it was for a rouse_app.
func (m *metrics) noteOutcome(site *Site, v *values) {
	if code := string(v.problem.Code); code != "" {
		if m.refusals.WithLabelValues(code).Inc(); site != nil {
			m.appRefusals.WithLabelValues(site.Workspace, site.Name, code).Inc()
		}
	}
	if site != nil && v.trace.WokeFrom != "" {
		m.appWakes.WithLabelValues(site.Workspace, site.Name, string(v.trace.WokeFrom)).Observe(v.trace.Wake.Seconds())
	}
}

// ServeHTTP serves all the metrics of the running config, Caddy's own among them.
func (m *metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if app := m.edge.running.Load(); app != nil {
		promhttp.HandlerFor(app.registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	}
}

func (m *metrics) vectors() []prometheus.Collector {
	return []prometheus.Collector{m.wakes, m.refusals, m.tcpRefusals, m.appWakes, m.appRequests, m.appRefusals}
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, vector := range m.vectors() {
		vector.Describe(out)
	}
	for _, desc := range []*prometheus.Desc{m.held, m.lag, m.redisUp, m.sandboxes, m.hosts, m.appState} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	if !m.edge.join() {
		return
	}
	defer m.edge.leave()
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for _, vector := range m.vectors() {
		vector.Collect(out)
	}
	set(m.held, float64(m.edge.gate.Held()))
	set(m.lag, m.edge.service.SweeperLag().Seconds())

	census, censusErr := m.edge.service.Census(context.Background())
	hosts, hostsErr := m.edge.service.Hosts(context.Background())
	if censusErr != nil || hostsErr != nil {
		set(m.redisUp, 0)
		return
	}
	set(m.redisUp, 1)
	for state, count := range census {
		set(m.sandboxes, float64(count), string(state))
	}
	counts := map[string]float64{"alive": 0, "draining": 0, "drained": 0, "lost": 0}
	for _, host := range hosts {
		counts[host.State]++
	}
	for state, count := range counts {
		set(m.hosts, count, state)
	}
	seen := map[[2]string]bool{} // Two sites may declare the same sandbox.
	for _, site := range cmp.Or(m.edge.running.Load(), new(App)).sites {
		key := [2]string{site.Workspace, site.Name}
		if record, err := m.edge.service.Live(context.Background(), site.Workspace, site.Name); err == nil && !seen[key] {
			seen[key] = true
			set(m.appState, 1, site.Workspace, site.Name, string(record.State))
		}
	}
}
