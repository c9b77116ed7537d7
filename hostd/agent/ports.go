package agent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// connect serves both a port that is not listening yet and one that listens on loopback only.
func (a *agent) connect(w http.ResponseWriter, r *http.Request) error {
	port, _ := strconv.Atoi(r.PathValue("port"))
	if err := sandbox.CheckPort("port", port); err != nil {
		return err
	}
	wait, _ := strconv.Atoi(r.URL.Query().Get("wait"))
	own, loopback := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).IP, []net.IP{{127, 0, 0, 1}, net.IPv6loopback}
	addresses := append([]net.IP{own}, loopback...)
	if r.URL.Query().Has("relay") && !a.inVM {
		// gVisor can lose one end of a connection to its own address in a restore, and does not tell the other.
		addresses = append(loopback, own)
	}
	app, err := awaitPort(r.Context(), port, time.Duration(wait)*time.Millisecond, addresses)
	if err != nil {
		return err
	}
	if r.URL.Query().Has("relay") {
		a.relay(w, r, app)
	} else {
		_ = tunnel.Forward(w, app) // The connection is hijacked, so there is nobody to tell.
	}
	return nil
}

// awaitPort connects as soon as port accepts. No kernel reports a new
// listener, so it has to try: often at first, and less so the longer it takes.
func awaitPort(ctx context.Context, port int, wait time.Duration, addresses []net.IP) (net.Conn, error) {
	var dialer net.Dialer
	for started := time.Now(); ctx.Err() == nil; {
		for _, ip := range addresses {
			conn, err := dialer.DialContext(ctx, "tcp", (&net.TCPAddr{IP: ip, Port: port}).String())
			if err == nil {
				return conn, nil
			}
		}
		waited := time.Since(started)
		if waited >= wait {
			break
		}
		time.Sleep(min(2*time.Millisecond+waited/16, 20*time.Millisecond))
	}
	others := "no port is"
	if ports := listeningPorts(); len(ports) > 0 {
		others = "ports that are listening: " + strings.ReplaceAll(strings.Trim(fmt.Sprint(ports[:min(len(ports), 32)]), "[]"), " ", ", ")
	}
	return nil, sandbox.Errorf(sandbox.CodeNotListening, "port %d of the sandbox is not listening; %s", port, others)
}

func listeningPorts() []int {
	v4, _ := os.ReadFile("/proc/net/tcp")
	v6, _ := os.ReadFile("/proc/net/tcp6") // Absent in a kernel without IPv6.
	return parseListening(string(v4) + string(v6))
}

// parseListening reads the format of /proc/net/tcp, and leaves out the agent's own port.
func parseListening(table string) []int {
	const listenState = "0A"
	var ports []int
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] == listenState {
			_, hex, _ := strings.Cut(fields[1], ":")
			if port, err := strconv.ParseUint(hex, 16, 16); err == nil && sandbox.CheckPort("", int(port)) == nil {
				ports = append(ports, int(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
