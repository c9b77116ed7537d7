package session

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Guest is the commands and files of one sandbox. Each call wakes a persistent sleeper, and counts as activity.
type Guest struct {
	session *Session
	ref     string
	user    string
	files   FileOptions
	// needs are the features that the agent must have. One that does not know users would do the work as root.
	needs sandbox.Features
	// see, if set, is shown the sandbox's latest record before each call.
	see func(*sandbox.Record)
}

// needing returns the guest with its calls refused unless its agent has a feature.
func (g Guest) needing(feature sandbox.Features) Guest {
	g.needs += " " + feature
	return g
}

// As returns the guest with its file calls made as a user: a name or a UID, with an optional :GROUP. Empty means root.
func (g Guest) As(user string) Guest {
	if g.user = user; user != "" {
		return g.needing(sandbox.FeatureUsers)
	}
	return g
}

// use runs fn with a claim on the sandbox, if it is the caller's.
func (g Guest) use(ctx context.Context, fn func(context.Context, sandbox.Claim) error) error {
	if err := sandbox.CheckUser("user", g.user); err != nil {
		return err
	}
	s, ref, used := g.session, g.ref, false
	demand := sandbox.Demand{Cause: sandbox.Cause{Kind: sandbox.CauseCall, Name: s.call.Operation}}
	if demand.Request = demand.String(); s.token != nil {
		demand.Epoch = s.token.Epoch
	}
	_, isID := sandbox.ParseID(ref)
	try := func(id uuid.UUID) error {
		return s.edge.config.Gate.Use(ctx, id, demand, func(record *sandbox.Record) error {
			if err := s.admit(record); err != nil {
				return err
			} else if !isID && !strings.EqualFold(record.Name, ref) {
				return sandbox.NotFound()
			} else if g.see != nil {
				g.see(record)
			}
			return nil
		}, func(ctx context.Context, claim sandbox.Claim) error {
			used = true
			if g.needs != "" {
				record, _ := claim.Grant()
				if err := record.RequireOfAgent(g.needs); err != nil {
					return err
				}
			}
			return fn(ctx, claim)
		})
	}
	if id, ok := sandbox.ParseID(ref); ok {
		return try(id)
	}
	name := [2]string{s.key.Workspace, strings.ToLower(ref)}
	if id, ok := s.edge.names.get(name); ok {
		if err := try(id); used || !sandbox.Is(err, sandbox.CodeNotFound) {
			return err
		}
	}
	id, err := s.service.Resolve(ctx, s.key.Workspace, ref)
	if err != nil {
		return err
	}
	s.edge.names.put(name, id)
	return try(id)
}

// callAgent sends one call to a sandbox's agent, and passes the answer to read. The guest is not trusted, so none of the
// answer's headers reach the client.
func (g Guest) callAgent(ctx context.Context, method, target string, body io.Reader, read func(io.ReadCloser) error) error {
	return g.use(ctx, func(ctx context.Context, claim sandbox.Claim) error {
		resp, err := claim.Call(ctx, method, target, body)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return read(resp.Body)
	})
}

// askAgent is callAgent for an answer in JSON.
func askAgent[T any](ctx context.Context, g Guest, method, target string, body io.Reader) (out T, err error) {
	err = g.callAgent(ctx, method, target, body, func(answer io.ReadCloser) error {
		if err := g.session.decodeAnswer(ctx, answer, &out); err != nil {
			return cutShort(err)
		}
		return nil
	})
	return out, err
}

func cutShort(cause error) error {
	return sandbox.Errorf(sandbox.CodeBadGateway, "the sandbox's answer did not arrive whole").Because(cause)
}

func ignoreAnswer(io.ReadCloser) error { return nil }

func asJSON(value any) io.Reader {
	data, _ := json.Marshal(value) // It is a plain struct.
	return bytes.NewReader(data)
}

// portWait is how long a port has to start listening for Connect.
const portWait = 10 * time.Second

// Connect opens a TCP connection to any port of the guest. The connection stays open while the sandbox sleeps, and the caller must close it.
func (g Guest) Connect(ctx context.Context, port int) (conn net.Conn, err error) {
	if err := sandbox.CheckPort("port", port); err != nil {
		return nil, err
	}
	err = g.use(ctx, func(ctx context.Context, claim sandbox.Claim) (err error) {
		conn, err = claim.Dial(ctx, sandbox.Dial{Port: port, Wait: portWait, Relayed: true, Terms: sandbox.Terms{TCP: true, ByOperator: true}})
		return err
	})
	return conn, err
}

// openStream returns one of the agent's streams, which is closed when ctx ends. A silent terminal or watch does not keep
// the sandbox awake, but the stream of a process with no terminal does.
func (g Guest) openStream(ctx context.Context, target string) (conn net.Conn, err error) {
	err = g.use(ctx, func(ctx context.Context, claim sandbox.Claim) (err error) {
		conn, err = claim.Stream(ctx, target, g.session.token != nil)
		return err
	})
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

// messages yields the lines of JSON that a guest sends. It skips a line that is not valid JSON, and
// ends at a line that is too long.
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
