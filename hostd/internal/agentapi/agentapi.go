// Package agentapi is how a host talks to the agent in a guest.
//
// A hibernated guest keeps the agent that it booted with, so this protocol may
// gain routes and fields but never loses or changes one.
package agentapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

// The variables that the agent reads at boot.
const (
	// BootEnv names a descriptor from which to read a Boot. Without it, SecretEnv has the secret.
	BootEnv   = "ROUSE_AGENT_BOOT_FD"
	SecretEnv = "ROUSE_AGENT_SECRET"
	// DiskEnv is set only in a virtual machine, to the gigabytes of its disk.
	DiskEnv = "ROUSE_AGENT_DISK_GB"
)

// ModulesDir is the folder of a virtual machine's initrd that holds the kernel modules to load.
const ModulesDir = "modules"

// The addresses of every guest link. RFC 7335 sets the range aside for links
// that stay inside one machine, so it hides no network that a guest might be allowed to reach.
const (
	GuestIP   = "192.0.0.2"
	GatewayIP = sandbox.VisitorIP
	LinkBits  = 30
)

// An agent keeps up to MaxLogBatch bytes of logs for the host, counting LogLineOverhead more for each line.
const (
	MaxLogBatch     = 512 << 10
	LogLineOverhead = 128
)

// maxAnswer leaves room for logs in which JSON escapes every byte.
const maxAnswer = 8 * MaxLogBatch

// Config is what the guest should be running. Sending it again changes nothing.
type Config struct {
	Env      map[string]string `json:"env"`
	Cwd      string            `json:"cwd,omitempty"`
	Services []sandbox.Service `json:"services"`
	// Releases, unless it is nil, lists the uploads whose files the guest is to have, oldest first. The agent undoes any later one.
	Releases []string `json:"releases,omitzero"`
	// Switching makes it an error if the guest cannot get those files. Otherwise its services start with the files that it has.
	Switching bool `json:"switching,omitempty"`
	// Relays lists the IDs of the relays whose clients are still connected. The agent closes all other relays.
	Relays []string `json:"relays,omitempty"`
	// Farewells has, by relay, the close frames of WebSockets whose clients have left while the guest slept.
	Farewells map[string]relay.Rest `json:"farewells,omitempty"`
	// Now and Entropy refresh the kernel of a virtual machine. Configure sets them.
	Now     time.Time `json:"now,omitzero"`
	Entropy []byte    `json:"entropy,omitempty"`
}

// Boot is what the agent reads as it starts. It lets services start before the host can reach the agent.
type Boot struct {
	Secret string `json:"secret"`
	Config Config `json:"config"`
}

// Dialer opens a connection to a port of one guest.
type Dialer func(ctx context.Context, port int) (net.Conn, error)

// Client calls the agent of one machine. It trusts nothing that comes back.
type Client struct {
	dial      Dialer
	secret    string
	transport *http.Transport
	features  atomic.Pointer[sandbox.Features] // nil until the agent has reported them
}

// NewClient returns a client for the agent that dial leads to.
func NewClient(dial Dialer, secret string) *Client {
	return &Client{dial: dial, secret: secret, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dial(ctx, sandbox.AgentPort)
		},
		DisableCompression:     true,
		MaxResponseHeaderBytes: 16 << 10,
		IdleConnTimeout:        10 * time.Second,
	}}
}

// CloseIdle closes the pooled connections.
func (c *Client) CloseIdle() { c.transport.CloseIdleConnections() }

// Do sends one request. An error answer comes back as a *sandbox.Error.
func (c *Client) Do(ctx context.Context, method, target string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://agent"+target, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.secret)
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, sandbox.ErrorFrom(resp)
	}
	return resp, nil
}

func (c *Client) call(ctx context.Context, method, target string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	resp, err := c.Do(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("call the agent: %w", err)
	}
	defer resp.Body.Close()
	if out == nil {
		return nil
	}
	return json.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(out)
}

// Await returns once an agent that is starting listens.
func (c *Client) Await(ctx context.Context) error { return c.await(ctx, 1.0/8) }

// AwaitRestored is Await for a guest whose kernel is up. It loses a first packet at most, and every dial that is given up costs it time.
func (c *Client) AwaitRestored(ctx context.Context) error { return c.await(ctx, 8) }

// await gives each dial a share of the time that it has waited so far.
func (c *Client) await(ctx context.Context, share float64) error {
	for began := time.Now(); ; {
		patience := 20*time.Millisecond + time.Duration(share*float64(time.Since(began)))
		// A kernel that is still booting drops packets, and TCP would wait a second to send again.
		attempt, cancel := context.WithTimeout(ctx, patience)
		conn, err := c.dial(attempt, sandbox.AgentPort)
		unanswered := attempt.Err() != nil || os.IsTimeout(err)
		cancel()
		if err == nil {
			return conn.Close()
		}
		if !unanswered && !errors.Is(err, syscall.ECONNREFUSED) || ctx.Err() != nil {
			return fmt.Errorf("wait for the agent: %w", cmp.Or(context.Cause(ctx), err))
		}
		time.Sleep(5 * time.Millisecond) // Each refusal takes CPU from the guest.
	}
}

// Configure starts, replaces and ends services until the guest matches config.
func (c *Client) Configure(ctx context.Context, config Config) error {
	const promptly, tries = 500 * time.Millisecond, 3
	config.Entropy = make([]byte, 32)
	_, _ = rand.Read(config.Entropy) // It never fails.
	// The guest's clock ends up behind by as long as the call takes, and the first call after a restore can be slow.
	for try := 1; ; try++ {
		config.Now = time.Now()
		if err := c.call(ctx, http.MethodPut, "/config", config, nil); err != nil || time.Since(config.Now) < promptly || try == tries {
			return err
		}
	}
}

// Rekey makes the agent take only secret from now on.
func (c *Client) Rekey(ctx context.Context, secret string) error {
	defer c.CloseIdle()
	return c.call(ctx, http.MethodPut, "/secret", secret, nil)
}

// Inspect returns what is running and listening.
func (c *Client) Inspect(ctx context.Context) (sandbox.Inside, error) {
	var inside sandbox.Inside
	err := c.call(ctx, http.MethodPost, "/inspect", nil, &inside)
	return inside, err
}

// Features returns what the agent can do. It asks only once, since a machine keeps its agent.
func (c *Client) Features(ctx context.Context) (sandbox.Features, error) {
	if known := c.features.Load(); known != nil {
		return *known, nil
	}
	var features sandbox.Features
	// An agent of the first release answers a ping with nothing.
	if err := c.call(ctx, http.MethodPost, "/ping", nil, &features); err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a broken connection.
		return "", err
	}
	c.features.Store(&features)
	return features, nil
}

// Ping checks that the agent answers.
func (c *Client) Ping(ctx context.Context) error {
	return c.call(ctx, http.MethodPost, "/ping", nil, nil)
}

// Exec runs a command to its end, and drops its standard output.
func (c *Client) Exec(ctx context.Context, exec sandbox.Exec) (result sandbox.ExecResult, err error) {
	exec.Cmd = "exec >/dev/null; " + exec.Cmd
	err = c.call(ctx, http.MethodPost, "/exec", exec, &result)
	return result, err
}

// Process describes a background command.
func (c *Client) Process(ctx context.Context, pid string) (process sandbox.Process, err error) {
	err = c.call(ctx, http.MethodGet, "/processes/"+url.PathEscape(pid), nil, &process)
	return process, err
}

// TakeLogs returns the lines that services have printed since it was last called.
func (c *Client) TakeLogs(ctx context.Context) ([]sandbox.LogLine, error) {
	var lines sandbox.List[sandbox.LogLine]
	err := c.call(ctx, http.MethodPost, "/logs", nil, &lines)
	room := 2 * MaxLogBatch // JSON has replaced each byte that is not UTF-8 with a longer U+FFFD.
	for i, line := range lines {
		if room -= len(line.Service) + len(line.Stream) + len(line.Line); room < 0 {
			return lines[:i:i], err
		}
	}
	return lines, err
}

// Sync flushes the guest's caches to its disk.
func (c *Client) Sync(ctx context.Context) error {
	return c.call(ctx, http.MethodPost, "/sync", nil, nil)
}

// Shutdown asks every process to end, waits for them as long as their services allow, and syncs.
func (c *Client) Shutdown(ctx context.Context) error {
	return c.call(ctx, http.MethodPost, "/shutdown", nil, nil)
}

// AwaitReady returns nil once the services' checks, and a GET of path on the port if path is set, have passed. It needs sandbox.FeatureReadiness.
func (c *Client) AwaitReady(ctx context.Context, port int, path string, wait time.Duration) error {
	resp, err := c.Do(ctx, http.MethodPost, fmt.Sprintf("/ports/%d/ready?wait=%d&path=%s", port, wait.Milliseconds(), url.QueryEscape(path)), nil)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// Connection asks for a connection to an app from inside its guest.
type Connection struct {
	Port int
	// Wait is how long the port has to start listening.
	Wait time.Duration
	// Relay, if set, is the ID of a relay End to put in the agent. The connection is then that relay's first link.
	Relay string
	// RefuseLoopback needs an agent with sandbox.FeatureVisitorAddress.
	RefuseLoopback bool
}

// Connect has the agent connect to an app.
func (c *Client) Connect(ctx context.Context, to Connection) (net.Conn, error) {
	target := fmt.Sprintf("/ports/%d?wait=%d&refuse_loopback=%t", to.Port, to.Wait.Milliseconds(), to.RefuseLoopback)
	if to.Relay != "" {
		target += "&relay=" + to.Relay
	}
	return c.open(ctx, target)
}

// LoopbackRefused is the error for an app that listens on loopback alone, on a port with refuse_loopback.
func LoopbackRefused(port int) error {
	return sandbox.Errorf(sandbox.CodeNotListening, "port %d of the sandbox listens on loopback alone, and has refuse_loopback set; have the app listen on 0.0.0.0", port)
}

// OpenStream opens a relay to one of the agent's own streams, and returns its first link.
func (c *Client) OpenStream(ctx context.Context, id, path string, query url.Values) (net.Conn, error) {
	query.Set("relay", id)
	return c.open(ctx, (&url.URL{Path: "/streams/" + path, RawQuery: query.Encode()}).String())
}

// JoinRelay returns a new link to an open relay.
func (c *Client) JoinRelay(ctx context.Context, id string) (net.Conn, error) {
	return c.open(ctx, "/relays/"+id)
}

func (c *Client) open(ctx context.Context, target string) (net.Conn, error) {
	conn, err := c.dial(ctx, sandbox.AgentPort)
	if err != nil {
		return nil, err
	}
	return tunnel.Open(ctx, conn, target, c.secret)
}
