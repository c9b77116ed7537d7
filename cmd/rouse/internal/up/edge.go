package up

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/rouse-proxy/rouse/caddymodule"
)

// edge is the Caddy server of `rouse up`.
type edge struct {
	socket *os.File
	url    string
	// hostMetrics are served with the edge's own.
	hostMetrics prometheus.Collector
}

// listen takes the port before anything else is started. Caddy would bind it
// with SO_REUSEPORT, and silently share it with another Rouse.
func listen(address string) (*edge, error) {
	if _, err := strconv.Atoi(address); err == nil {
		address = "127.0.0.1:" + address
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use; stop the program that has it, or choose another address with --listen (for `make run`, LISTEN=127.0.0.1:8081)", address)
	} else if err != nil {
		return nil, fmt.Errorf("--listen must be an address of this machine, such as 127.0.0.1:8080: %w", err)
	}
	defer listener.Close()
	local := *listener.Addr().(*net.TCPAddr)
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	socket, err := listener.(*net.TCPListener).File()
	return &edge{socket: socket, url: "http://" + local.String()}, err
}

// literal keeps Caddy from reading braces in text as a placeholder.
var literal = strings.NewReplacer("{", `\{`, "}", `\}`).Replace

func (e *edge) start(o Options, key string) error {
	server := &caddyhttp.Server{
		Listen:    []string{fmt.Sprintf("fd/%d", e.socket.Fd())},
		Protocols: []string{"h1", "h2c"},
		AutoHTTPS: &caddyhttp.AutoHTTPSConfig{Disabled: true},
		Routes: caddyhttp.RouteList{{HandlersRaw: []json.RawMessage{
			json.RawMessage(`{"handler":"rouse_e2b"}`), json.RawMessage(`{"handler":"rouse_preview"}`), json.RawMessage(`{"handler":"rouse_api"}`),
		}}},
	}
	// Caddy drops these headers unless they are listed, because CGI apps would take X_User for X-User.
	for _, name := range o.allowedHeaders {
		if strings.Contains(name, "_") {
			server.ExpectedUnderscoreHeaders = append(server.ExpectedUnderscoreHeaders, name)
		} else {
			server.ExpectedDotHeaders = append(server.ExpectedDotHeaders, name)
		}
	}
	config, err := o.sites.adapt(o.app(key, o.host.Secret))
	if err != nil {
		return err
	}
	// The API stays on loopback beside any sites, for the host daemon and the command line.
	web := map[string]json.RawMessage{"grace_period": json.RawMessage(`"1s"`)}
	servers := map[string]any{}
	if err := errors.Join(unmarshalIfSet(config.AppsRaw["http"], &web), unmarshalIfSet(web["servers"], &servers)); err != nil {
		return err
	}
	servers["rouse"] = server
	web["servers"] = caddyconfig.JSON(servers, nil)
	config.AppsRaw["http"] = caddyconfig.JSON(web, nil)
	if config.Admin == nil {
		config.Admin = &caddy.AdminConfig{Disabled: true}
	}
	config.Admin.Config = &caddy.ConfigSettings{Persist: new(false)} // The config has secrets.
	if config.Logging == nil {
		// Caddy's own notes on starting up would bury the few lines that a newcomer needs.
		config.Logging = &caddy.Logging{Logs: map[string]*caddy.CustomLog{
			"default": {BaseLog: caddy.BaseLog{Level: "ERROR"}, Exclude: []string{"rouse", "tls.obtain", "tls.renew"}},
			"rouse":   {Include: []string{"rouse", "tls.obtain", "tls.renew"}},
		}}
	}
	if config.StorageRaw == nil {
		config.StorageRaw = caddyconfig.JSON(map[string]string{"module": "file_system", "root": o.dir + "/caddy"}, nil)
	}
	if err := caddy.Run(config); err != nil {
		return err
	}
	running := caddy.ActiveContext()
	return running.GetMetricsRegistry().Register(e.hostMetrics)
}

func unmarshalIfSet(data json.RawMessage, into any) error {
	if data == nil {
		return nil
	}
	return json.Unmarshal(data, into)
}

// app returns the edge's settings as the flags give them.
func (o Options) app(key, hostSecret string) caddymodule.App {
	words := func(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
	return caddymodule.App{
		Domain: o.domain, Redis: literal(o.redis), APIKey: literal(key), HostSecret: literal(hostSecret), Hold: caddy.Duration(o.hold), Pages: literal(o.pages),
		Subdomains: words(o.subdomains), TCPListen: words(o.tcpListen), EdgePorts: o.edgePorts, WebhookAllow: words(o.webhookAllow),
	}
}

func (e *edge) stop() error { return errors.Join(caddy.Stop(), e.socket.Close()) }
