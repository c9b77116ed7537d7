package session

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Credentials are tokens for one sandbox that outlast its sleeps. Revoking all its preview tokens voids them.
type Credentials struct {
	// Guest opens its commands, files and code. Ports is a preview token for every port.
	Guest, Ports string
}

// Credentials returns the lasting tokens of a sandbox whose record came from this Workspace. It wakes nothing.
func (w Workspace) Credentials(record *sandbox.Record) Credentials {
	_, ports := w.session.edge.config.Previews.Issue(record, sandbox.EveryPort, time.Now().Add(sandbox.MaxClockSeconds*time.Second))
	return Credentials{w.service.LastingToken(record), ports}
}

// OpenSigned is Open for a caller who has signed its call with a sandbox's lasting token, and sends only the signature.
func (e *Sessions) OpenSigned(ctx context.Context, call Call, id uuid.UUID, isSignedWith func(token string) bool) (*Session, error) {
	return e.openFor(ctx, call, id, func(record *sandbox.Record) bool { return isSignedWith(e.config.Service.LastingToken(record)) })
}

// openFor opens a session for one sandbox's Guest, if proves accepts the caller.
func (e *Sessions) openFor(ctx context.Context, call Call, id uuid.UUID, proves func(*sandbox.Record) bool) (*Session, error) {
	record, err := e.config.Service.Locate(ctx, id)
	if err != nil {
		return nil, err
	} else if !proves(&record) {
		return nil, sandbox.Errorf(sandbox.CodeUnauthorized, "the token or signature is not valid for this sandbox")
	}
	call.Secret = e.config.Service.LastingToken(&record)
	return e.Open(ctx, call)
}

// Contexts is the part of an Interpreter that runs no code and shows no variables.
type Contexts interface {
	Create(ctx context.Context, request sandbox.CodeContextRequest) (sandbox.CodeContext, error)
	List(ctx context.Context) ([]sandbox.CodeContext, error)
	Restart(ctx context.Context, id string) error
	Remove(ctx context.Context, id string) error
}

// ContextsForVisitor gives a sandbox's Contexts to a caller whose secret is a preview token for every port. Call done once the caller has had the answer.
func (e *Sessions) ContextsForVisitor(ctx context.Context, call Call, id uuid.UUID) (_ Contexts, done func(), _ error) {
	s, err := e.openFor(ctx, call, id, func(record *sandbox.Record) bool {
		return e.config.Visitors.Opens(call.Secret, record, sandbox.EveryPort)
	})
	if err != nil {
		return nil, nil, err
	}
	return s.Guest(id.String()).Interpreter(), s.Close, nil
}
