package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/ranges"
	"github.com/rouse-proxy/rouse/preview"
)

func init() {
	httpcaddyfile.RegisterGlobalOption("rouse", parseApp)
	registerBare("rouse_e2b", func() caddyhttp.MiddlewareHandler { return new(E2B) }) // It must run before rouse_preview.
	registerBare("rouse_preview", func() caddyhttp.MiddlewareHandler { return new(Preview) })
	registerBare("rouse_api", func() caddyhttp.MiddlewareHandler { return new(API) })
	registerBare("rouse_domains", func() caddyhttp.MiddlewareHandler { return new(Domains) })
	register("rouse_app", func(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		site := new(Site)
		return site, site.UnmarshalCaddyfile(h.Dispenser)
	})
}

func register(name string, parse httpcaddyfile.UnmarshalHandlerFunc) {
	httpcaddyfile.RegisterHandlerDirective(name, func(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		if h.Option("rouse") == nil {
			h.Next()
			return nil, h.Errf("%s needs a rouse block in the global options", name)
		}
		return parse(h)
	})
	// This order puts the directive after forward_auth, basic_auth and encode.
	httpcaddyfile.RegisterDirectiveOrder(name, httpcaddyfile.Before, "reverse_proxy")
}

// registerBare registers a directive that takes a matcher and nothing else.
func registerBare(name string, handler func() caddyhttp.MiddlewareHandler) {
	register(name, func(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		if h.Next(); h.NextArg() || h.NextBlock(0) {
			return nil, h.Errf("%s takes no options; they go in the global rouse block", name)
		}
		return handler(), nil
	})
}

func parseApp(d *caddyfile.Dispenser, earlier any) (any, error) {
	// `rouse up` passes an App with its own settings, which the block adds to.
	app, isPreset := earlier.(*App)
	if !isPreset {
		app = new(App)
	}
	if earlier != nil && !isPreset {
		d.Next()
		return nil, d.Err("there is already a rouse block")
	}
	if err := app.UnmarshalCaddyfile(d); err != nil {
		return nil, err
	}
	return httpcaddyfile.App{Name: "rouse", Value: caddyconfig.JSON(app, nil)}, nil
}

// UnmarshalCaddyfile reads the global option:
//
//	rouse {
//		domain               <name or URL>
//		redis                <URL>
//		api_key              <key>
//		host_secret          <secret>
//		hold                 <duration>
//		max_held_per_sandbox <count>
//		max_held             <count>
//		pages                <file>
//		cluster_tls          <folder>
//		cluster_listen       <address>
//		host_lease           <duration>
//		subdomains           <pattern>...
//		tcp_listen           <address>...
//		edge_ports           <range>
//		webhook_allow        <range>...
//		app                  <name> <port> { ...as in rouse_app }
//	}
func (a *App) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	options := map[string]func(value string) error{
		"domain":               text(&a.Domain, func(v string) error { _, err := preview.ParseDomain(v); return err }),
		"redis":                text(&a.Redis, control.CheckRedisURL),
		"api_key":              text(&a.APIKey, control.CheckKeySecret),
		"host_secret":          text(&a.HostSecret, func(v string) error { _, err := hostapi.NewTokens(v); return err }),
		"hold":                 duration(&a.Hold),
		"max_held_per_sandbox": count(&a.MaxHeldPerSandbox),
		"max_held":             count(&a.MaxHeld),
		"pages":                text(&a.Pages, func(v string) error { _, err := readPages(v); return err }),
		"cluster_tls":          text(&a.ClusterTLS, func(v string) error { _, err := hostapi.LoadIdentity(v, hostapi.EdgeRole); return err }),
		"cluster_listen":       text(&a.ClusterListen, func(v string) error { _, err := parseClusterAddress(v); return err }),
		"host_lease":           duration(&a.HostLease),
		"edge_ports":           text(&a.EdgePorts, func(v string) error { _, err := parseTCPAddress(v, maxEdgePorts); return err }),
		"subdomains":           list(&a.Subdomains, checkSubdomains),
		"tcp_listen":           list(&a.TCPListen, func(v string) error { _, err := parseTCPAddress(v, 1); return err }),
		"webhook_allow":        list(&a.WebhookAllow, func(v string) error { _, err := ranges.Parse(v); return err }),
		"app":                  nil,
	}
	d.Next()
	block := d.Token()
	if d.NextArg() {
		return d.ArgErr()
	}
	seen := map[string]bool{}
	for d.NextBlock(0) {
		name := strings.ToLower(d.Val())
		var value string
		switch set := options[name]; {
		case name == "app":
			a.Apps = append(a.Apps, new(Site))
			if err := a.Apps[len(a.Apps)-1].UnmarshalCaddyfile(d.NewFromNextSegment()); err != nil {
				return err
			}
		case set == nil:
			return d.Errf("unknown rouse option %q; the options are %s", d.Val(), strings.Join(slices.Sorted(maps.Keys(options)), ", "))
		case seen[name]:
			return d.Errf("%s is given twice", name)
		case slices.Contains([]string{"subdomains", "tcp_listen", "webhook_allow"}, name) && d.CountRemainingArgs() > 0:
			if err := set(strings.Join(d.RemainingArgs(), " ")); err != nil {
				return d.Errf("%s: %v", name, err)
			}
		case !d.AllArgs(&value):
			return d.Errf("%s takes exactly one value", name)
		default:
			if err := set(value); err != nil {
				return d.Errf("%s: %v", name, err)
			}
		}
		seen[name] = true
	}
	for at, name := range []string{"api_key", "host_secret"} {
		if []string{a.APIKey, a.HostSecret}[at] == "" {
			return fmt.Errorf("the rouse block needs %s, at %s:%d", name, block.File, block.Line)
		}
	}
	return nil
}

// text returns a setter for a text option. The setter checks the value at once, while its line is known, unless the value
// has a placeholder to be filled in later.
func text(field *string, check func(string) error) func(string) error {
	return func(value string) error {
		if *field = value; strings.Contains(value, "{") {
			return nil
		}
		return check(value)
	}
}

// list is like text, for an option with several values, separated by spaces.
func list(field *[]string, check func(string) error) func(string) error {
	return func(values string) (err error) {
		*field = strings.Fields(values)
		for i := range *field {
			err = cmp.Or(err, text(&(*field)[i], check)((*field)[i]))
		}
		return err
	}
}

func duration(field *caddy.Duration) func(string) error {
	return func(value string) error {
		parsed, err := caddy.ParseDuration(strings.ToLower(value))
		if err != nil || parsed < time.Millisecond {
			return errors.New("must be a duration such as 10s or 500ms")
		}
		*field = caddy.Duration(parsed)
		return nil
	}
}

func count(field *int) func(string) error {
	return func(value string) (err error) {
		if *field, err = strconv.Atoi(value); err != nil || *field < 1 {
			return errors.New("must be a whole number above 0")
		}
		return nil
	}
}

var _ caddyfile.Unmarshaler = (*App)(nil)
