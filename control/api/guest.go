package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// names remembers which sandbox had a name, so that a warm call by name needs
// no Redis. A sandbox keeps its name for life, so a stale entry finds a deleted one.
type names struct {
	mu  sync.RWMutex
	ids map[[2]string]uuid.UUID
}

const maxNames = 10_000

func (n *names) get(key [2]string) (uuid.UUID, bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	id, ok := n.ids[key]
	return id, ok
}

func (n *names) put(key [2]string, id uuid.UUID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ids == nil || len(n.ids) >= maxNames {
		n.ids = map[[2]string]uuid.UUID{}
	}
	n.ids[key] = id
}

// use runs fn with a claim on one of the caller's sandboxes. It wakes a persistent sleeper.
func (a *api) use(ctx context.Context, ref string, fn func(context.Context, sandbox.Claim) error) error {
	c, used := callOf(ctx), false
	demand := sandbox.Demand{Request: "the API call " + c.operation}
	if c.token != nil {
		demand.Epoch = c.token.Epoch
	}
	try := func(id uuid.UUID) error {
		return a.Gate.Use(ctx, id, demand, func(record *sandbox.Record) error {
			if record.Workspace != c.key.Workspace || c.token != nil && c.token.SandboxID != id {
				return sandbox.NotFound()
			}
			return nil
		}, func(ctx context.Context, claim sandbox.Claim) error {
			used = true
			return fn(ctx, claim)
		})
	}
	if id, ok := sandbox.ParseID(ref); ok {
		return try(id)
	}
	name := [2]string{c.key.Workspace, strings.ToLower(ref)}
	if id, ok := a.names.get(name); ok {
		if err := try(id); used || !sandbox.Is(err, sandbox.CodeNotFound) {
			return err
		}
	}
	id, err := a.Service.Resolve(ctx, c.key.Workspace, ref)
	if err != nil {
		return err
	}
	a.names.put(name, id)
	return try(id)
}

// callAgent sends one call to a sandbox's agent, and passes the answer to read.
// The answer is the guest's: none of its headers reach the client.
func (a *api) callAgent(ctx context.Context, ref, method, target string, body io.Reader, read func(io.ReadCloser) error) error {
	return a.use(ctx, ref, func(ctx context.Context, claim sandbox.Claim) error {
		resp, err := claim.Call(ctx, method, target, body)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return read(resp.Body)
	})
}

// maxAgentAnswer leaves room for the most output that a command can have, in base64.
const maxAgentAnswer = 2 * sandbox.MaxExecOutput

// askAgent is callAgent for an answer in JSON.
func askAgent[T any](ctx context.Context, a *api, ref, method, target string, body io.Reader) (*answer[T], error) {
	out := new(answer[T])
	return out, a.callAgent(ctx, ref, method, target, body, func(answer io.ReadCloser) error {
		if err := a.decodeAnswer(ctx, answer, &out.Body); err != nil {
			return cutShort(err)
		}
		return nil
	})
}

func cutShort(cause error) error {
	return sandbox.Errorf(sandbox.CodeBadGateway, "the sandbox's answer did not arrive whole").Because(cause)
}

func ignoreAnswer(io.ReadCloser) error { return nil }

func asJSON(value any) io.Reader {
	data, _ := json.Marshal(value) // It has just been decoded from JSON.
	return bytes.NewReader(data)
}

// openStream returns one of the agent's streams, which is closed when ctx ends. While it is silent it keeps nothing awake.
func (a *api) openStream(ctx context.Context, ref, target string) (conn net.Conn, err error) {
	err = a.use(ctx, ref, func(ctx context.Context, claim sandbox.Claim) (err error) {
		conn, err = claim.Stream(ctx, target, callOf(ctx).token != nil)
		return err
	})
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

// messages yields the lines of JSON that a guest sends. It skips one that is cut, and ends at one that is too long.
func messages[T any](from io.Reader) iter.Seq[T] {
	return func(yield func(T) bool) {
		lines := bufio.NewScanner(from)
		for lines.Buffer(nil, 256<<10); lines.Scan(); {
			var message T
			if json.Unmarshal(lines.Bytes(), &message) == nil && !yield(message) {
				return
			}
		}
	}
}
