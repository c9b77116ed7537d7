package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// connect connects the host to an app from inside the guest. The host asks for this when it needs a relay, when the port
// is not listening yet, and when the app listens on loopback alone.
func (a *agent) connect(w http.ResponseWriter, r *http.Request) error {
	port, _ := strconv.Atoi(r.PathValue("port"))
	if err := sandbox.CheckPort("port", port); err != nil {
		return err
	}
	query := r.URL.Query()
	wait, _ := strconv.Atoi(query.Get("wait"))
	app, err := a.awaitPort(r.Context(), port, time.Duration(wait)*time.Millisecond, query.Get("refuse_loopback") == "true")
	if err != nil {
		return err
	}
	if query.Has("relay") {
		a.relay(w, r, app)
	} else {
		_ = tunnel.Forward(w, app) // The connection is hijacked, so there is nobody to tell.
	}
	return nil
}

// awaitPort connects as soon as port accepts. No kernel reports a new listener, so awaitPort polls: often at first,
// and less often as the wait grows.
func (a *agent) awaitPort(ctx context.Context, port int, wait time.Duration, refuseLoopback bool) (net.Conn, error) {
	for started := time.Now(); ; {
		all := listeners()
		conn, loopbackOnly := a.dialApp(ctx, all, port, refuseLoopback)
		if conn != nil {
			return conn, nil
		}
		switch waited := time.Since(started); {
		case waited < wait && ctx.Err() == nil:
			time.Sleep(min(2*time.Millisecond+waited/16, 20*time.Millisecond))
		case loopbackOnly && refuseLoopback:
			return nil, agentapi.LoopbackRefused(port)
		default:
			return nil, notListening(port, portsOf(all))
		}
	}
}

// dialApp returns nil if the port takes no connection. It uses loopback only for an app that has no other way in. Simply
// trying one address after another would reach a starting app over loopback, if it began to listen in between.
func (a *agent) dialApp(ctx context.Context, all []netip.AddrPort, port int, refuseLoopback bool) (_ net.Conn, loopbackOnly bool) {
	own := onPort(all, port)
	var local []netip.AddrPort
	for _, listener := range own {
		if listener.Addr().IsLoopback() {
			local = append(local, listener)
		} else if conn, err := a.visitor(ctx, listener); err == nil {
			return conn, false
		} else if listener.Addr() == netip.IPv6Unspecified() && errors.Is(err, syscall.ECONNREFUSED) {
			local = append(local, orAt(listener, netip.IPv6Loopback())) // The listener takes only IPv6, which a guest has only on loopback.
		}
	}
	if len(local) == 0 || len(local) < len(own) || !slices.Equal(own, onPort(listeners(), port)) {
		return nil, false
	}
	for _, listener := range local {
		if refuseLoopback {
			break
		} else if conn, err := dialPlainly(ctx, listener); err == nil {
			return conn, true
		}
	}
	return nil, true
}

// onPort returns the listeners of one port, with IPv4 first.
func onPort(all []netip.AddrPort, port int) []netip.AddrPort {
	own := slices.DeleteFunc(slices.Clone(all), func(listener netip.AddrPort) bool { return int(listener.Port()) != port })
	slices.SortFunc(own, netip.AddrPort.Compare)
	return own
}

func notListening(port int, ports []int) error {
	others := "nor is any other port"
	if len(ports) > 0 {
		others = "ports that are listening: " + strings.ReplaceAll(strings.Trim(fmt.Sprint(ports[:min(len(ports), 32)]), "[]"), " ", ", ")
	}
	return sandbox.Errorf(sandbox.CodeNotListening, "port %d of the sandbox is not listening; %s", port, others)
}
