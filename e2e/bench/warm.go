package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/e2e/internal/rig"
)

const guestAddress = "192.0.0.2:3000"

func hostOf(app *rig.Sandbox) string { return strings.TrimPrefix(app.URL(3000, ""), "http://") }

func bundleOf(b *bench, up *rig.Up, app *rig.Sandbox) string {
	return filepath.Join(rig.RunDir(b, filepath.Join(up.Dir, "host")), app.ID)
}

func measureWarm(b *bench, up *rig.Up, app *rig.Sandbox, rounds int, length time.Duration) []row {
	stock := startStockProxy(b, filepath.Join(bundleOf(b, up, app), "gateway.net"))
	var rows []row
	var served atomic.Int64
	loadOn := func(address string, conns int, count *atomic.Int64) func() float64 {
		return func() float64 {
			n, err := load(address, hostOf(app), conns, length)
			rig.Must(b, err)
			count.Add(n)
			return float64(n) / length.Seconds()
		}
	}
	for _, conns := range []int{32, 256} {
		b.Logf("warm requests, %d connections", conns)
		ours, theirs := interleave(rounds, loadOn(up.Address, conns, &served), loadOn(stock, conns, new(atomic.Int64)))
		rows = append(rows, row{
			fmt.Sprintf("Warm requests, %d connections", conns), fmt.Sprintf("%.0f/s", ours),
			"Caddy's reverse_proxy, same guest", fmt.Sprintf("%.0f/s", theirs),
			fmt.Sprintf("%.2fx", ours/theirs), "at least 0.9x", ours >= 0.9*theirs,
		})
	}

	// Sweeps and batches of activity run on timers, so one request a batch causes as many calls as thousands do.
	b.Logf("Redis calls")
	served.Store(0)
	loaded := redisCalls(b, up, func() { loadOn(up.Address, 32, &served)() })
	trickle := redisCalls(b, up, func() {
		for began := time.Now(); time.Since(began) < length; time.Sleep(50 * time.Millisecond) {
			app.Get("/hello").Want(http.StatusOK)
		}
	})
	each := float64(loaded-trickle) / float64(served.Load())
	return append(rows, row{
		fmt.Sprintf("Redis calls during %d warm requests", served.Load()), fmt.Sprint(loaded),
		"the same time at 20 requests/s", fmt.Sprint(trickle), fmt.Sprintf("%.3f a request", max(each, 0)), "none", loaded <= trickle+trickle/4,
	})
}

func redisCalls(b *bench, up *rig.Up, during func()) int {
	read := func() (reads int) {
		_, rest, _ := strings.Cut(rig.Run(b, "redis-cli", "-s", up.RedisSocket(), "info", "stats"), "total_reads_processed:")
		_, err := fmt.Sscan(rest, &reads)
		rig.Must(b, err)
		return reads
	}
	before := read()
	during()
	return read() - before
}

// startStockProxy runs the same Caddy build with a plain reverse_proxy, inside
// the sandbox's namespace so that it reaches the guest as directly as Rouse does.
func startStockProxy(b *bench, namespace string) string {
	address := rig.Address()
	listener, err := net.Listen("tcp", address)
	rig.Must(b, err)
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	rig.Must(b, err)
	defer socket.Close()

	dir := b.TempDir()
	config := filepath.Join(dir, "stock.json")
	rig.Must(b, os.WriteFile(config, fmt.Appendf(nil, `{"admin": {"disabled": true}, "apps": {"http": {"servers": {"stock": {
		"listen": ["fd/3"], "protocols": ["h1"], "automatic_https": {"disable": true},
		"routes": [{"handle": [{"handler": "reverse_proxy", "upstreams": [{"dial": %q}]}]}]}}}}}`, guestAddress), 0o600))
	cmd := exec.Command("nsenter", "--net="+namespace, rig.Path("bin/rouse"), "run", "--config", config)
	cmd.Env, cmd.ExtraFiles = []string{"HOME=" + dir}, []*os.File{socket}
	rig.Must(b, cmd.Start())
	b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	rig.Must(b, firstAnswer(address, "stock"))
	return address
}

// load keeps one request in flight on each connection, and returns how many were answered in time.
func load(address, host string, conns int, length time.Duration) (int64, error) {
	var answered atomic.Int64
	var clients errgroup.Group
	end := time.Now().Add(length)
	for range conns {
		clients.Go(func() error {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			defer conn.Close()
			for reader := bufio.NewReader(conn); ; answered.Add(1) {
				if err := hello(conn, reader, host); err != nil || time.Now().After(end) {
					return err
				}
			}
		})
	}
	err := clients.Wait()
	return answered.Load(), err
}

func hello(conn net.Conn, reader *bufio.Reader, host string) error {
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := io.WriteString(conn, "GET /hello HTTP/1.1\r\nHost: "+host+"\r\n\r\n"); err != nil {
		return err
	}
	resp, err := http.ReadResponse(reader, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err != nil || string(body) != "hello" {
		return fmt.Errorf("the answer was %s %q: %w", resp.Status, body, err)
	}
	return nil
}

// firstAnswer makes one request on a new connection.
func firstAnswer(address, host string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return hello(conn, bufio.NewReader(conn), host)
}
