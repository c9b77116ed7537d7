// Package up wires an edge, a host daemon and a private Redis together on one machine.
package up

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/backup"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/local"
	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/hostd"
	"github.com/rouse-proxy/rouse/internal/rundir"
	"github.com/rouse-proxy/rouse/internal/secret"
	"github.com/rouse-proxy/rouse/preview"
)

// DefaultDir is the data folder unless --dir names another.
const DefaultDir = "/var/lib/rouse"

// Options are the flags of `rouse up`.
type Options struct {
	dir, listen, domain, redis, pages string
	hold                              time.Duration
	demo                              bool
	allowedHeaders                    []string
	host                              hostd.Config
	sites                             sites
	subdomains, tcpListen, edgePorts  string
	webhookAllow                      string
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.dir, "dir", DefaultDir, "folder for all data")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "address for previews and the API")
	flags.StringVar(&o.domain, "domain", "localhost", "previews are served as PORT-ID.DOMAIN")
	flags.StringVar(&o.redis, "redis", "", "URL of a Redis server to use in place of a private one")
	flags.DurationVar(&o.hold, "hold", 10*time.Second, "how long a request waits for its sandbox")
	flags.StringVar(&o.pages, "pages", "", "an html/template file for the pages shown in place of an app")
	flags.Func("allow-header", "request `headers` with _ or . in their names to pass to apps, separated by commas; app_* is a prefix (default: none)", func(value string) error {
		for name := range strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")) {
			if o.allowedHeaders = append(o.allowedHeaders, name); !strings.ContainsAny(name, "_.") {
				return fmt.Errorf("%q has no _ or dot, and so reaches apps without this flag", name)
			}
		}
		return nil
	})
	flags.StringVar(&o.subdomains, "subdomains", "", "`patterns` of the names under the domain that users may choose, separated by commas (default pr-*)")
	flags.StringVar(&o.tcpListen, "tcp-listen", "", "`addresses` at which TLS clients reach tcp ports by server name, separated by commas, such as :5432")
	flags.StringVar(&o.edgePorts, "edge-ports", "", "a `range` from which tcp ports get ports of their own, such as :20000-20099")
	flags.StringVar(&o.webhookAllow, "webhook-allow", "", "private `ranges` that webhooks may reach, separated by commas (default: none)")
	o.sites.addFlags(flags)
	flags.BoolVar(&o.demo, "demo", false, "create a demo app that hibernates after 10 idle seconds")
	o.host.AddFlags(flags)
}

// Run serves until a signal, then hibernates every sandbox and cleans up.
func Run(o Options, out io.Writer) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Ctrl-C also ends whatever reads our output through a pipe, and the shutdown has to outlive that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	if _, err := preview.ParseDomain(o.domain); err != nil {
		return err
	}
	if o.domain, err = o.sites.check(o.domain); err != nil {
		return err
	} else if o.tcpListen != "" && !o.sites.areGiven() {
		return errors.New("--tcp-listen needs certificates, from --https or --caddyfile")
	}
	// A mistake in the Caddyfile is reported before anything is started.
	if _, err := o.sites.adapt(o.app("a key that is made later", "a secret that is made later")); err != nil {
		return err
	}
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGUSR1)
	edge, err := listen(o.listen)
	if err != nil {
		return err
	}
	o.host.Dir, o.host.ControlURL = o.dir, edge.url
	if err := o.host.Check(); err != nil {
		return err
	}
	dir, err := rundir.Open(o.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	key, err := operatorKey(dir.Data)
	if err != nil {
		return err
	}
	if o.host.Secret, err = secret.Keep(filepath.Join(dir.Data, "host-secret"), rand.Text()); err != nil {
		return err
	}

	// Caddy takes over the default logger when it starts.
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if o.redis == "" {
		private, err := startRedis(ctx, dir, log)
		if err != nil {
			return err
		}
		defer private.stop()
		o.redis = private.url
	} else if err := control.PingRedis(ctx, o.redis); err != nil {
		return fmt.Errorf("--redis: %w", err)
	}

	if err := backup.FinishRestore(ctx, dir.Data, o.redis); err != nil {
		return err
	}
	o.host.Dir, o.host.Logger = filepath.Join(dir.Data, "host"), log
	daemon, err := hostd.Start(context.WithoutCancel(ctx), o.host)
	if err != nil {
		return err
	}
	// The edge stops after the daemon, because the edge has to give back its claims and store the daemon's last reports.
	defer func() { err = errors.Join(err, daemon.HibernateAndClose(), edge.stop()) }()
	edge.hostMetrics = daemon.Metrics()
	if err := edge.start(o, key.secret); err != nil {
		return err
	}
	stopBackups, err := backup.Serve(backup.Source{Dir: dir, RedisURL: o.redis, Daemon: daemon})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopBackups()) }()
	unpublish, err := local.Publish(dir.Run, local.Server{URL: edge.url, Key: key.secret})
	if err != nil {
		return err
	}
	defer unpublish()
	if err := announce(ctx, out, o, client{edge.url, key}); err != nil && ctx.Err() == nil {
		return err
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-reloads:
			if err := edge.start(o, key.secret); err != nil {
				log.Error("could not reload the Caddyfile; the old one stays", "error", err)
			} else {
				log.Info("reloaded the Caddyfile")
			}
		}
	}
	log.Info("shutting down; hibernating the sandboxes that run")
	return nil
}

// apiKey is the operator's key, and how to write it in a shell command.
type apiKey struct{ secret, shown string }

func operatorKey(dir string) (apiKey, error) {
	if given := secret.Clean(os.Getenv("ROUSE_API_KEY")); given != "" {
		return apiKey{given, "$ROUSE_API_KEY"}, control.CheckKeySecret(given)
	}
	kept, err := secret.Keep(filepath.Join(dir, "api-key"), control.NewKeySecret())
	if err != nil {
		return apiKey{}, err
	}
	return apiKey{kept, kept}, control.CheckKeySecret(kept)
}
