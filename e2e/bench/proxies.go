package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// nativePort is the port of a guest behind which a process of the host answers.
const nativePort = 3001

// beside runs a program in the namespace from which the host daemon dials the guest, so that it has the same way there.
// If the program is to listen, socket is its descriptor 3.
func beside(g guest, socket *os.File, env string, args ...string) {
	run(g.b, socket, env, append([]string{"nsenter", "--net=" + g.runFile("gateway.net")}, args...)...)
}

func run(b *bench, socket *os.File, env string, args ...string) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.ExtraFiles = []string{"PATH=" + os.Getenv("PATH"), env}, []*os.File{socket}
	rig.Must(b, cmd.Start())
	b.Cleanup(func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() })
}

// listen returns a listening socket, for a program to inherit.
func listen(b *bench, address string) *os.File {
	listener, err := net.Listen("tcp", address)
	rig.Must(b, err)
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	rig.Must(b, err)
	return socket
}

// startNativeServer takes the guest out of the measure and leaves the rest of the path real.
func startNativeServer(g guest) {
	// Caddy opens so many connections that the closed ones would use up the ports, and the measure would be of the search for a free one.
	rig.Run(g.b, "nsenter", "--net="+g.runFile("gateway.net"), "sh", "-ec",
		`echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets; ip link set lo up; iptables -t nat -A OUTPUT -p tcp --dport "$0" -j REDIRECT`, fmt.Sprint(nativePort))
	beside(g, nil, "NAME=", rig.Path(".tools/guestapp"), "-listen", fmt.Sprint(":", nativePort))
	rig.Eventually(g.b, "the native server answers", func() bool { return g.port(nativePort).answer() == nil })
}

// startProxy gives start a socket in the benchmark's own namespace.
func startProxy(g guest, start func(socket *os.File, address string)) site {
	proxy := site{rig.Address(), g.host}
	socket := listen(g.b, proxy.address)
	defer socket.Close()
	start(socket, proxy.address)
	rig.Must(g.b, proxy.answer())
	return proxy
}

// idleConns is the pool of idle connections that Rouse keeps for a sandbox's port, and that each baseline gets too.
const idleConns = 256

// caddyConfig returns the path of a configuration that proxies from descriptor 3. The last three are fields for their objects, each with a comma.
func caddyConfig(b *bench, upstream, apps, server, transport string) string {
	return b.write("stock.json", fmt.Sprintf(`{"admin": {"disabled": true}, "apps": {%s "http": {"servers": {"stock": {%s
		"listen": ["fd/3"], "protocols": ["h1"], "automatic_https": {"disable": true},
		"routes": [{"handle": [{"handler": "reverse_proxy", "upstreams": [{"dial": %q}],
			"transport": {%s "protocol": "http", "versions": ["1.1"], "keep_alive": {"max_idle_conns_per_host": %d}}}]}]}}}}}`, apps, server, upstream, transport, idleConns))
}

// startCaddy runs the same build as Rouse's edge, and so with the same settings of the Go runtime.
func startCaddy(g guest, port int) site {
	return startProxy(g, func(socket *os.File, _ string) {
		config := caddyConfig(g.b, fmt.Sprint(guestIP, ":", port), "", "", "")
		beside(g, socket, "HOME="+filepath.Dir(config), rig.Path("bin/rouse"), "run", "--config", config)
	})
}

// startCaddyHops runs two Caddies with TLS between them, as there is between an edge and a host.
func startCaddyHops(g guest, port int) site {
	dir, inner := g.b.TempDir(), rig.Address()
	rig.Run(g.b, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=inner",
		"-addext", "subjectAltName=DNS:inner", "-keyout", dir+"/key", "-out", dir+"/cert")
	socket := listen(g.b, inner)
	defer socket.Close()
	config := caddyConfig(g.b, fmt.Sprint(guestIP, ":", port),
		fmt.Sprintf(`"tls": {"certificates": {"load_files": [{"certificate": %q, "key": %q}]}},`, dir+"/cert", dir+"/key"), `"tls_connection_policies": [{}],`, "")
	beside(g, socket, "HOME="+dir, rig.Path("bin/rouse"), "run", "--config", config)
	return startProxy(g, func(socket *os.File, _ string) {
		config := caddyConfig(g.b, inner, "", "", fmt.Sprintf(`"tls": {"server_name": "inner", "ca": {"provider": "file", "pem_files": [%q]}},`, dir+"/cert"))
		run(g.b, socket, "HOME="+dir, rig.Path("bin/rouse"), "run", "--config", config)
	})
}

func startNginx(g guest, port int) site {
	return startProxy(g, func(socket *os.File, address string) {
		runNginx(g, socket, "", fmt.Sprintf(`http {
				access_log off; keepalive_requests 1000000;
				client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
				upstream app { server %s:%d; keepalive 256; keepalive_requests 1000000; }
				server { listen %s; location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; } }
			}`, guestIP, port, address))
	})
}

// startNginxStream returns the address of a TCP proxy, whose buffers are as large as Rouse's.
func startNginxStream(g guest, port int) string {
	address := rig.Address()
	socket := listen(g.b, address)
	defer socket.Close()
	runNginx(g, socket, fmt.Sprintf("load_module %s;", rig.Path(".tools/ngx_stream_module.so")),
		fmt.Sprintf("stream { server { listen %s; proxy_pass %s:%d; proxy_buffer_size 256k; } }", address, guestIP, port))
	return address
}

func runNginx(g guest, socket *os.File, modules, servers string) {
	config := g.b.write("nginx.conf", modules+"daemon off; user root; worker_processes auto; pid nginx.pid; events { worker_connections 1000; }"+servers)
	// nginx takes over the sockets that this variable lists, and does not make them non-blocking.
	defer func(fd int) { rig.Must(g.b, syscall.SetNonblock(fd, true)) }(int(socket.Fd()))
	beside(g, socket, "NGINX=3;", rig.Path(".tools/nginx"), "-e", "stderr", "-p", filepath.Dir(config), "-c", config)
}
