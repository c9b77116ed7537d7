// Package hostd is the host daemon, which owns the sandboxes of one machine.
// It knows neither Caddy nor Redis.
package hostd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/klauspost/cpuid/v2"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/heartbeat"
	"github.com/rouse-proxy/rouse/hostd/internal/host"
	"github.com/rouse-proxy/rouse/hostd/internal/metrics"
	"github.com/rouse-proxy/rouse/hostd/internal/server"
	"github.com/rouse-proxy/rouse/hostd/internal/template"
	"github.com/rouse-proxy/rouse/internal/peerapi"
	"github.com/rouse-proxy/rouse/internal/rundir"
)

// Daemon is a running host daemon.
type Daemon struct {
	dir       *rundir.Dir
	host      *host.Host
	server    *http.Server
	heartbeat *heartbeat.Sender
	// stopHeartbeat returns once the heartbeat has ended.
	stopHeartbeat func()
}

// Start recovers the sandboxes in config.Dir and serves edges until Close.
func Start(ctx context.Context, config Config) (_ *Daemon, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	tokens, err := hostapi.NewTokens(config.Secret)
	if err != nil {
		return nil, err
	}
	dir, err := rundir.Open(config.Dir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = dir.Close()
		}
	}()
	templates, err := template.Open(filepath.Join(dir.Data, "templates"), cmp.Or(config.BusyBox, "busybox"))
	if err != nil {
		return nil, err
	}
	sender := &heartbeat.Sender{Tokens: tokens, Transport: new(http.Transport)}
	sender.ControlURLs, _ = config.controlURLs() // Check has validated the URLs.
	var listener net.Listener
	if config.TLS == "" {
		listener, sender.Address, err = listen(cmp.Or(config.Listen, "unix:"+filepath.Join(dir.Run, "hostd.sock")))
	} else if identity, loadErr := hostapi.LoadIdentity(config.TLS, hostapi.HostRole); loadErr != nil {
		err = loadErr
	} else {
		sender.Transport.TLSClientConfig = identity.Client()
		listener, sender.Address, err = listenTLS(config, identity)
	}
	if err != nil {
		return nil, err
	}
	h, err := openHost(ctx, config, dir, templates, peerapi.NewClient(sender.ControlURLs, tokens.Host, sender.Transport))
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}

	sender.Host, sender.Log = h, h.Log
	d := &Daemon{dir: dir, host: h, heartbeat: sender}
	routes := server.New(server.Config{Host: h, Templates: templates, Registries: config.Registries, Tokens: tokens, Reporter: sender})
	d.server = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(h.Log.Handler(), slog.LevelWarn)}
	go func() { _ = d.server.Serve(listener) }() // Ends with Close.
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	d.stopHeartbeat = func() { stop(); <-done }
	go func() {
		defer close(done)
		d.heartbeat.Run(beating)
	}()
	return d, nil
}

func openHost(ctx context.Context, config Config, dir *rundir.Dir, templates *template.Store, edges *peerapi.Client) (*host.Host, error) {
	log := cmp.Or(config.Logger, slog.Default())
	agent, err := findProgram(config.Agent, "rouse-agent", buildHint)
	if err != nil {
		return nil, err
	}
	if err := template.RequireStatic(agent); err != nil {
		return nil, fmt.Errorf("build the agent with CGO_ENABLED=0, as `make build` does: %w", err)
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return nil, err
	}
	bucket, err := openBucket(ctx, config.Storage)
	if err != nil {
		return nil, err
	}
	storageKey, err := config.storageKey()
	if err != nil {
		return nil, err
	}
	runtime, err := openRuntime(ctx, config, dir.Run)
	if err != nil {
		return nil, err
	}
	log.Info("using runtime "+runtime.Name(), "version", runtime.Version())
	h, err := host.Open(ctx, host.Config{
		Dir: dir.Data, Runtime: runtime, Templates: templates, Agent: agent, Edges: edges, Secret: config.Secret, Log: log, ColdBoot: config.ColdBoot,
		CPUFeatures: instructionSets(cpuid.CPU.FeatureSet()),
		Bucket:      bucket, CPU: config.CPU, DiskGB: config.DiskGB, Ceilings: config.Rates,
		StorageKey: storageKey, ArchiveBelowMB: int64(cmp.Or(config.ArchiveBelowMB, defaultArchiveBelowMB)),
		CompactAfter: cmp.Or(config.CompactAfter, defaultCompactAfter),
		MemoryMB:     cmp.Or(config.MemoryMB, 2*int(system.Totalram*uint64(system.Unit)>>20)),
		PauseLimit:   cmp.Or(config.PauseLimit, defaultPauseLimit),
		CallTimeout:  cmp.Or(config.RuntimeTimeout, defaultRuntimeTimeout),
	})
	if err != nil {
		return nil, errors.Join(err, runtime.Close())
	}
	return h, nil
}

// Ready returns nil once an edge has all the host's records.
func (d *Daemon) Ready() error { return d.heartbeat.Ready() }

// Metrics returns the host's gauges.
func (d *Daemon) Metrics() prometheus.Collector { return metrics.Collector{Host: d.host} }

// Backup writes the host's folder under the given name, as tar archives one after another, while the sandboxes run.
func (d *Daemon) Backup(ctx context.Context, archive io.Writer, name string) error {
	return d.host.Backups.Backup(ctx, archive, name)
}

// Close stops the daemon and leaves its sandboxes running for the next one.
func (d *Daemon) Close() error {
	// The server is closed first. Edges retry a host that does not answer, so their held requests then survive a quick restart.
	err := d.server.Close()
	d.host.Close(false)
	d.stopHeartbeat()
	d.host.Edges.Close()
	return errors.Join(err, d.host.Runtime.Close(), d.dir.Close())
}

// HibernateAndClose hibernates every sandbox that has a machine, and stops the daemon. The next start resumes the
// sandboxes that were running, unless a request can wake them later.
func (d *Daemon) HibernateAndClose() error {
	d.host.Close(true)
	d.stopHeartbeat()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = d.heartbeat.Flush(ctx) // The next start sends every record anyway.
	return d.Close()
}
