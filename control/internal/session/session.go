// Package session is the application layer under every dialect of the API. It knows who is calling, what they
// may do, and how each call on a sandbox or its guest is carried out. A dialect, such as the REST API, only
// translates its own requests and answers.
//
// Each right is a value whose methods are the calls that it permits. Every Session gives a Guest. Only an API key gives a
// Workspace, and only an operator's gives an Operator.
package session

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/retry"
)

// Gate gives a call the use of a running sandbox, by the same rules as a preview request.
type Gate interface {
	Use(ctx context.Context, id uuid.UUID, demand sandbox.Demand, allow func(*sandbox.Record) error, fn func(context.Context, sandbox.Claim) error) error
}

// Previews is what a session needs to know of previews.
type Previews interface {
	// Covers reports whether a host name is among those of previews.
	Covers(name string) bool
	// Issue returns a new token for a private port, and its ID.
	Issue(record *sandbox.Record, port int, expires time.Time) (id, token string)
}

// Config is what sessions are served from.
type Config struct {
	Service  *control.Service
	Gate     Gate
	Previews Previews
	// Domains, if set, says whether custom domains are served. If it is nil, they are assumed to be served.
	Domains interface{ ServesDomains() bool }
	// Visitors checks preview tokens. Only ContextsForVisitor needs it.
	Visitors interface {
		Opens(token string, record *sandbox.Record, port int) bool
	}
	Logger *slog.Logger
}

// Sessions opens the sessions of one edge.
type Sessions struct {
	config Config
	names  names
	budget budget
}

// New returns a Sessions.
func New(config Config) *Sessions {
	return &Sessions{config: config, budget: budget{edge: semaphore.NewWeighted(edgeBudget)}}
}

// Call describes one call, for Open.
type Call struct {
	// Secret is the caller's API key or sandbox token.
	Secret string
	// Operation names the call in the record of a wake.
	Operation string
	// Warn is told, in ASCII, when the call succeeds and does less than it seems to. An error would break the programs that make such calls.
	Warn func(string)
}

// Session is one call by one caller.
type Session struct {
	edge    *Sessions
	service *control.Service
	call    Call
	// key is the caller's API key. For a caller with a token, only its Workspace is set.
	key   control.Key
	token *control.Token
	share share
}

// Open checks the caller's secret. Close the session once the caller has had the answer.
func (e *Sessions) Open(ctx context.Context, call Call) (_ *Session, err error) {
	s := &Session{edge: e, service: e.config.Service, call: call}
	if strings.HasPrefix(call.Secret, control.TokenPrefix) {
		s.token = new(control.Token)
		*s.token, err = s.service.OpenToken(call.Secret)
		s.key.Workspace = s.token.Workspace
	} else {
		s.key, err = s.service.Authenticate(ctx, call.Secret)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close gives back the memory that a large answer has taken from the edge's budget.
func (s *Session) Close() { s.share.shrinkTo(0) }

// Guest returns the commands and files of the sandbox with this ID or name.
func (s *Session) Guest(ref string) Guest { return Guest{session: s, ref: ref} }

// admit refuses a sandbox that the caller's key or token does not open.
func (s *Session) admit(record *sandbox.Record) error {
	switch {
	case record.Workspace != s.key.Workspace || s.token != nil && s.token.SandboxID != record.ID:
		return sandbox.NotFound()
	case s.token != nil && s.token.Lasting && s.token.Generation != record.TokenGeneration:
		return sandbox.Errorf(sandbox.CodeTokenVoid, "the sandbox's tokens were revoked; get a new one")
	}
	return nil
}

// State returns the state of a sandbox whose Guest the caller may use. It wakes nothing.
func (s *Session) State(ctx context.Context, ref string) (sandbox.State, error) {
	record, err := s.service.Live(ctx, s.key.Workspace, ref)
	if err = cmp.Or(err, s.admit(&record)); err != nil {
		return "", err
	}
	return record.State, nil
}

// Workspace returns what an API key may do. It refuses a caller who has only a sandbox token.
func (s *Session) Workspace() (Workspace, error) {
	if s.token != nil {
		return Workspace{}, sandbox.Errorf(sandbox.CodeForbidden, "a sandbox token opens only exec, processes, code and files; this route needs an API key")
	}
	return Workspace{s, s.service, s.key.Workspace}, nil
}

// Operator is what only an operator may do. *control.Service documents each method.
type Operator interface {
	CreateKey(ctx context.Context, key control.Key) (control.Key, string, error)
	Keys(ctx context.Context) ([]control.Key, error)
	RevokeKey(ctx context.Context, id string) error
	Quotas(ctx context.Context, workspace string) (limits, used sandbox.Quotas, err error)
	SetQuotas(ctx context.Context, workspace string, quotas sandbox.Quotas) error
	Hosts(ctx context.Context) ([]control.Host, error)
	Host(ctx context.Context, id string) (control.Host, error)
	Drain(ctx context.Context, id string, draining bool) (control.Host, error)
	Savings(ctx context.Context, id string) (hostapi.Savings, error)
	ForgetHost(ctx context.Context, id string) error
	// Import is for operators, because a host mounts the export's disk and runs its memory image.
	Import(ctx context.Context, workspace, name string, export io.Reader) (sandbox.Record, error)
}

// Operator returns what an operator may do. It refuses a caller who has no operator's key.
func (s *Session) Operator() (Operator, error) {
	if _, err := s.Workspace(); err != nil {
		return nil, err
	} else if !s.key.Operator {
		return nil, sandbox.Errorf(sandbox.CodeForbidden, "this route needs an operator's API key")
	}
	return s.service, nil
}

// Once is control.Service.Once within the caller's workspace.
func (s *Session) Once(ctx context.Context, call control.Repeatable, work func(context.Context) control.Outcome) (*control.Outcome, error) {
	// A token's idempotency keys are kept apart, so that it cannot replay an answer that was given to an
	// API key or for another sandbox.
	if call.Workspace = s.key.Workspace; s.token != nil {
		call.Key = fmt.Sprintf("%s\n%d\n%s", s.token.SandboxID, s.token.Epoch, call.Key)
	}
	return s.service.Once(ctx, call, work)
}

// Lapsed reports whether err refuses the caller's key or token.
func Lapsed(err error) bool {
	return sandbox.Is(err, sandbox.CodeUnauthorized) || sandbox.Is(err, sandbox.CodeTokenVoid)
}

// WhileAuthorized returns a context for an endless stream. It ends, with a Lapsed cause, when the key is revoked or the token expires.
func (s *Session) WhileAuthorized(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for retry.Pause(ctx, time.Second) {
			if _, err := s.edge.Open(ctx, s.call); Lapsed(err) {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
