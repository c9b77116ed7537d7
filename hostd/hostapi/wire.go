// Package hostapi is the protocol between edges and host daemons, and the edge's client for it.
package hostapi

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// HeartbeatPath is where a host reports to the control API.
const HeartbeatPath = "/v1/hosts/heartbeat"

// Heartbeat renews a host's lease and carries the sandboxes that have changed.
type Heartbeat struct {
	Host HostInfo `json:"host"`
	// Beat is a value that the host has not sent before.
	Beat      string             `json:"beat"`
	Reports   []sandbox.Report   `json:"reports"`
	Snapshots []sandbox.Snapshot `json:"snapshots,omitempty"`
}

// HeartbeatReply answers a Heartbeat.
type HeartbeatReply struct {
	// Previous is the last Beat that Redis remembers. If the host remembers
	// another, Redis has lost writes and the host sends every record again.
	Previous string `json:"previous"`
}

// HostInfo is what placement knows about a host.
type HostInfo struct {
	ID           string `json:"id"`
	Address      string `json:"address"`
	Runtime      string `json:"runtime"`
	MemoryMB     int    `json:"memory_mb"`
	FreeMemoryMB int    `json:"free_memory_mb"`
}

// Create asks a host for a new sandbox. Env stays on the host and out of Redis.
type Create struct {
	Record sandbox.Record    `json:"record"`
	Env    map[string]string `json:"env,omitempty"`
	// Entrypoint adds the template's entry point as a service.
	Entrypoint bool `json:"entrypoint,omitempty"`
}

// Fork asks for copies of a sandbox. The host gives each child its spec, from the parent's and Request.
type Fork struct {
	Children []sandbox.Record    `json:"children"`
	Request  sandbox.ForkRequest `json:"request"`
}

// Promote asks for a fork to be made a sandbox in its own right.
type Promote struct {
	TreeID          string `json:"tree_id,omitempty" doc:"If given, it must be the fork's."`
	CleanupSiblings bool   `json:"cleanup_siblings,omitempty" doc:"Delete the other forks of its tree that have not been promoted."`
}

// TakeSnapshot asks for a snapshot with this UUID.
type TakeSnapshot struct {
	ID   uuid.UUID `json:"id"`
	Name string    `json:"name,omitempty"`
}

// Taken answers TakeSnapshot.
type Taken struct {
	Report   sandbox.Report   `json:"report"`
	Snapshot sandbox.Snapshot `json:"snapshot"`
}

// Act asks for a transition.
type Act struct {
	Action sandbox.Action        `json:"action"`
	Reason sandbox.DeletedReason `json:"reason,omitempty"`
}

// Expire asks a host to do whatever a sandbox's clocks have made due.
type Expire struct {
	// Calm is the time since the last outage. No earlier idleness counts.
	Calm time.Duration `json:"calm"`
}

// Inspection is a report, with the agent's view if the sandbox is running.
type Inspection struct {
	Report    sandbox.Report     `json:"report"`
	Inside    *sandbox.Inside    `json:"inside,omitempty"`
	Obstacles []sandbox.Obstacle `json:"obstacles,omitempty"`
}

// Grant is the host's first message on a claim's connection.
type Grant struct {
	Report   sandbox.Report `json:"report"`
	WokeFrom sandbox.State  `json:"woke_from,omitempty"`
}

// Notice is a later message from the host. It has one field set, and gets one Reply.
type Notice struct {
	Update  *sandbox.Record `json:"update,omitempty"`
	Recall  *sandbox.Recall `json:"recall,omitempty"`
	Explain bool            `json:"explain,omitempty"`
}

// Reply is the edge's answer to a Notice.
type Reply struct {
	Idle     time.Duration `json:"idle,omitempty"`
	Released bool          `json:"released,omitempty"`
	// Activity answers Explain.
	Activity *sandbox.Activity `json:"activity,omitempty"`
}

// Tokens are the bearer tokens by which edges and hosts know each other. They
// differ, so that whoever is sent one cannot pose as its receiver.
type Tokens struct {
	Edge, Host string
}

// NewTokens derives the tokens from the secret that edges and hosts share.
func NewTokens(secret string) (Tokens, error) {
	const least = 16
	if len(secret) < least {
		return Tokens{}, fmt.Errorf("the host secret must have at least %d characters; `openssl rand -hex 32` makes one", least)
	}
	derive := func(role string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(role))
		return hex.EncodeToString(mac.Sum(nil))
	}
	return Tokens{Edge: derive("edge"), Host: derive("host")}, nil
}

// Authenticate refuses a request that does not carry token.
func Authenticate(r *http.Request, token string) error {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
		return sandbox.Errorf(sandbox.CodeUnauthorized, "the edge and the host daemon do not have the same host secret")
	}
	return nil
}

// ParseAddress splits a host's address, which is unix:PATH or a loopback IP and port.
func ParseAddress(address string) (network, target string, err error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok && filepath.IsAbs(path) {
		return "unix", path, nil
	}
	host, _, _ := net.SplitHostPort(address)
	if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() {
		return "", "", fmt.Errorf("address %q must be unix:/PATH or a loopback IP and port, because the connection is not encrypted", address)
	}
	return "tcp", address, nil
}
