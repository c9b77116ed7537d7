package caddymodule

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// metrics belong to an edge and so outlast a reload, at which Caddy makes a new registry. No label names a sandbox.
type metrics struct {
	edge                  *edge
	wakes                 *prometheus.HistogramVec
	refusals, tcpRefusals *prometheus.CounterVec

	held, lag, redisUp, sandboxes, hosts *prometheus.Desc
}

func newMetrics(e *edge) *metrics {
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("rouse_"+name, help, labels, nil)
	}
	return &metrics{
		edge: e,
		wakes: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "rouse_wake_seconds", Help: "How long this edge waited for a sandbox to wake, by the state that it woke from.",
			Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
		}, []string{"from"}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rouse_preview_refusals_total", Help: "Requests for an app that this edge answered with a problem.",
		}, []string{"code"}),
		tcpRefusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "rouse_tcp_refusals_total", Help: "TCP connections that this edge closed without reaching an app.",
		}, []string{"code"}),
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

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	m.wakes.Describe(out)
	m.refusals.Describe(out)
	m.tcpRefusals.Describe(out)
	for _, desc := range []*prometheus.Desc{m.held, m.lag, m.redisUp, m.sandboxes, m.hosts} {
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
	m.wakes.Collect(out)
	m.refusals.Collect(out)
	m.tcpRefusals.Collect(out)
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
}
