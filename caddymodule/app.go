// Package caddymodule makes a Caddy server a Rouse edge. It registers the app
// "rouse", the HTTP handlers "rouse_preview", "rouse_api", "rouse_app", "rouse_domains"
// and "rouse_e2b", and the on-demand TLS permission "rouse".
package caddymodule

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/secret"
	"github.com/rouse-proxy/rouse/preview"
)

func init() { caddy.RegisterModule(App{}) }

// App configures the edge that Rouse's handlers share.
//
// Caddy saves its config and serves it on the admin API, so give secrets as
// placeholders: {env.NAME} or {file./PATH}. Every text field takes them.
type App struct {
	// The name that previews are served under, as PORT-ID.DOMAIN. As a URL, such
	// as https://preview.example.com, it also fixes the scheme and port of the
	// preview URLs that the API returns. Default: localhost.
	Domain string `json:"domain,omitempty"`

	// The Redis server: redis://, rediss:// or unix://. With master_name in the query
	// it is a Sentinel, and each addr there names another. Default: redis://127.0.0.1:6379.
	Redis string `json:"redis,omitempty"`

	// The operator's API key, which belongs to the workspace "default". Required.
	APIKey string `json:"api_key,omitempty"`

	// The secret that edges and host daemons share, of at least 16 characters. Required.
	HostSecret string `json:"host_secret,omitempty"`

	// How long a request waits for its sandbox to wake and its port to accept.
	// It does not limit the app's own response time. Default: 10s.
	Hold caddy.Duration `json:"hold,omitempty"`

	// How many requests may wait for one sandbox. Default: 1024.
	MaxHeldPerSandbox int `json:"max_held_per_sandbox,omitempty"`

	// How many requests may wait on this edge. Default: 16384.
	MaxHeld int `json:"max_held,omitempty"`

	// An html/template file for the pages that people see in place of an app, such as while it wakes.
	Pages string `json:"pages,omitempty"`

	// A folder from `rouse certs edge`, for mutual TLS with hosts on other machines. It needs cluster_listen.
	ClusterTLS string `json:"cluster_tls,omitempty"`

	// The address at which hosts report over mutual TLS, such as :7070. The API then takes no heartbeats.
	ClusterListen string `json:"cluster_listen,omitempty"`

	// How long a host may be silent before it is lost. It must be the same on every edge, and at least 3s. Default: 30s.
	HostLease caddy.Duration `json:"host_lease,omitempty"`

	// The names under the domain that users may choose for their ports, in which * stands for any text.
	// No such name reaches the API or a later handler. Default: pr-*.
	Subdomains []string `json:"subdomains,omitempty"`

	// Addresses such as :5432, at which TLS clients reach public tcp ports by server name, with the certificates of the sites.
	TCPListen []string `json:"tcp_listen,omitempty"`

	// A range such as :20000-20099, from which public tcp ports get ports of their own. It must be the same on every edge.
	EdgePorts string `json:"edge_ports,omitempty"`

	// The private ranges that webhooks may reach, such as 10.0.0.0/8. Default: none.
	WebhookAllow []string `json:"webhook_allow,omitempty"`
	// Sandboxes to declare that no site routes to, such as databases.
	Apps []*Site `json:"apps,omitempty"`

	certificates *tls.Config
	settings     settings
	edge         *edge
	pages        preview.Pages
	log          *slog.Logger
	registry     *prometheus.Registry
	// sites are the rouse_app handlers and the Apps that declare a sandbox.
	sites      []*Site
	hasDomains bool
	servers    []*caddyhttp.Server // that have one of our handlers
}

// settings are the App's fields with placeholders and defaults resolved.
type settings struct {
	domain                    preview.Domain
	redis, apiKey, hostSecret string
	clusterTLS, clusterListen string
	// The first three are lists, separated by spaces.
	subdomains, tcpListen, webhookAllow, edgePorts string
	// certificate is the content of the TLS certificate. It is part of the settings so that a reload
	// after a renewal starts a new edge.
	certificate                string
	hold, hostLease            time.Duration
	maxHeldPerSandbox, maxHeld int
}

// edges keeps an edge, with its claims and held requests, through reloads that do not change its settings.
var edges = caddy.NewUsagePool()

// CaddyModule implements caddy.Module.
func (App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "rouse", New: func() caddy.Module { return new(App) }}
}

// Provision implements caddy.Provisioner. It also runs under `validate`, so it dials nothing.
func (a *App) Provision(ctx caddy.Context) error {
	var err error
	if a.settings, err = a.resolve(); err != nil {
		return err
	}
	if a.log = ctx.Slogger(); a.Pages != "" {
		if a.pages, err = readPages(caddy.NewReplacer().ReplaceKnown(a.Pages, "")); err != nil {
			return fmt.Errorf("pages: %w", err)
		}
	}
	shared, _, err := edges.LoadOrNew(a.settings, func() (caddy.Destructor, error) { return newEdge(a.settings, a.log) })
	if err != nil {
		return err
	}
	a.edge = shared.(*edge)
	for _, site := range a.Apps {
		if err := site.Provision(ctx); err != nil {
			return fmt.Errorf("app %s: %w", site.Name, err)
		} else if site.declaration == nil {
			return fmt.Errorf("app %s declares nothing; give it a template or an image", site.Name)
		}
	}
	if a.settings.tcpListen != "" {
		if a.certificates, err = sharedCertificates(ctx); err != nil {
			return err
		}
	}
	a.registry = ctx.GetMetricsRegistry()
	return a.registry.Register(a.edge.metrics)
}

func readPages(path string) (preview.Pages, error) {
	source, err := os.ReadFile(path)
	if err == nil && !utf8.Valid(source) {
		err = fmt.Errorf("%s is not UTF-8; save it in that encoding", path)
	}
	if err != nil {
		return preview.Pages{}, err
	}
	return preview.ParsePages(path, string(source))
}

func (a *App) resolve() (settings, error) {
	var err error
	expand := func(option, text string) string {
		value, expandErr := caddy.NewReplacer().ReplaceOrErr(text, true, false)
		if value = secret.Clean(value); expandErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", option, expandErr))
		} else if value == "" {
			err = errors.Join(err, fmt.Errorf("%s is required", option))
		}
		return value
	}
	s := settings{
		redis:  expand("redis", cmp.Or(a.Redis, "redis://127.0.0.1:6379")),
		apiKey: expand("api_key", a.APIKey), hostSecret: expand("host_secret", a.HostSecret),
		hold: time.Duration(a.Hold), hostLease: time.Duration(a.HostLease), maxHeldPerSandbox: a.MaxHeldPerSandbox, maxHeld: a.MaxHeld,
	}
	domain := expand("domain", cmp.Or(a.Domain, "localhost"))
	s.subdomains = strings.ToLower(expand("subdomains", cmp.Or(strings.Join(a.Subdomains, " "), "pr-*")))
	if len(a.TCPListen) > 0 {
		s.tcpListen = expand("tcp_listen", strings.Join(a.TCPListen, " "))
	}
	if len(a.WebhookAllow) > 0 {
		s.webhookAllow = expand("webhook_allow", strings.Join(a.WebhookAllow, " "))
	}
	if a.EdgePorts != "" {
		s.edgePorts = expand("edge_ports", a.EdgePorts)
	}
	if a.ClusterTLS != "" || a.ClusterListen != "" {
		s.clusterTLS, s.clusterListen = expand("cluster_tls", a.ClusterTLS), expand("cluster_listen", a.ClusterListen)
		certificate, _ := os.ReadFile(filepath.Join(s.clusterTLS, hostapi.CertificateFile)) // newEdge says what is wrong with the folder.
		s.certificate = string(certificate)
	}
	if err != nil {
		return s, err
	}
	if a.HostLease != 0 && s.hostLease < 3*time.Second {
		return s, fmt.Errorf("host_lease must be at least 3s, not %v", s.hostLease)
	}
	if a.Hold < 0 || a.Hold > 0 && s.hold < time.Millisecond {
		return s, fmt.Errorf("hold must be a duration such as \"10s\", not %v", s.hold)
	}
	if a.MaxHeldPerSandbox < 0 || a.MaxHeld < 0 {
		return s, errors.New("max_held_per_sandbox and max_held cannot be negative")
	}
	if err := checkSubdomains(s.subdomains); err != nil {
		return s, fmt.Errorf("subdomains: %w", err)
	}
	s.domain, err = preview.ParseDomain(domain)
	s.domain = s.domain.WithSubdomains(strings.Fields(s.subdomains))
	return s, err
}

func checkSubdomains(patterns string) error {
	if strings.Trim(strings.ToLower(patterns), "abcdefghijklmnopqrstuvwxyz0123456789-* ") != "" {
		return fmt.Errorf("a pattern has only letters, digits, dashes and *, as pr-* does, which %q does not", patterns)
	}
	return nil
}

// Start implements caddy.App.
func (a *App) Start() error {
	a.edge.tcp.certificates.Store(a.certificates)
	if err := a.edge.start(); err != nil {
		return err
	}
	a.edge.running.Store(a)
	for _, site := range a.sites {
		go site.keepDeclaring() // Ends with this config.
	}
	return nil
}

// Stop implements caddy.App. The edge may go on in the next config, so Cleanup releases it, and Stop does not.
func (a *App) Stop() error { return nil }

// Cleanup implements caddy.CleanerUpper.
func (a *App) Cleanup() error {
	if a.edge == nil {
		return nil
	}
	_, err := edges.Delete(a.settings)
	return err
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
