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
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/rouse-proxy/rouse/caddymodule"
)

// edge is the Caddy server of `rouse up`.
type edge struct {
	socket *os.File
	url    string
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
			json.RawMessage(`{"handler":"rouse_preview"}`), json.RawMessage(`{"handler":"rouse_api"}`),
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
	app := caddymodule.App{Domain: o.domain, Redis: literal(o.redis), APIKey: literal(key), HostSecret: literal(o.host.Secret), Hold: caddy.Duration(o.hold), Pages: literal(o.pages)}
	return caddy.Run(&caddy.Config{
		Admin: &caddy.AdminConfig{Disabled: true, Config: &caddy.ConfigSettings{Persist: new(false)}},
		// Caddy's own notes on starting up would bury the few lines that a newcomer needs.
		Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{
			"default": {BaseLog: caddy.BaseLog{Level: "ERROR"}, Exclude: []string{"rouse"}},
			"rouse":   {Include: []string{"rouse"}},
		}},
		StorageRaw: caddyconfig.JSON(map[string]string{"module": "file_system", "root": o.dir + "/caddy"}, nil),
		AppsRaw: caddy.ModuleMap{
			"rouse": caddyconfig.JSON(app, nil),
			"http":  caddyconfig.JSON(caddyhttp.App{GracePeriod: caddy.Duration(time.Second), Servers: map[string]*caddyhttp.Server{"rouse": server}}, nil),
		},
	})
}

func (e *edge) stop() error { return errors.Join(caddy.Stop(), e.socket.Close()) }
