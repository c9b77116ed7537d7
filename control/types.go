package control

import (
	"context"

	"github.com/rouse-proxy/rouse/control/internal/access"
	"github.com/rouse-proxy/rouse/control/internal/declare"
	"github.com/rouse-proxy/rouse/control/internal/directory"
	"github.com/rouse-proxy/rouse/control/internal/hosts"
	"github.com/rouse-proxy/rouse/control/internal/idempotency"
	"github.com/rouse-proxy/rouse/control/internal/library"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// The types in this file are released as types of this package, which the packages under internal cannot import. So
// each takes its fields from a type there, and the methods here convert between the two.

const (
	// DefaultWorkspace is the workspace of the configured operator key.
	DefaultWorkspace = access.DefaultWorkspace
	// TokenPrefix starts every sandbox token.
	TokenPrefix = access.TokenPrefix
)

// Query selects a page of sandboxes. Deleted ones are listed only if State asks for them.
type Query directory.Query

// List returns a page of a workspace's sandboxes, and the cursor of the next. The oldest is first, unless the query says otherwise.
func (s *Service) List(ctx context.Context, workspace string, query Query) ([]sandbox.Record, string, error) {
	return s.directoryPart.List(ctx, workspace, directory.Query(query))
}

// Declaration describes a named sandbox that should exist.
type Declaration declare.Declaration

// Declare returns the sandbox with a declaration's name, which it creates if there is none. It
// never deletes one. A change of template or size is only logged, unless the declaration has Upgrade.
func (s *Service) Declare(ctx context.Context, d Declaration) (sandbox.Record, error) {
	return s.declarePart.Declare(ctx, declare.Declaration(d))
}

// TemplateSource is an image reference or, if that is empty, an archive.
type TemplateSource library.TemplateSource

// AddTemplate makes a template on one host. With an empty workspace, all workspaces share it.
func (s *Service) AddTemplate(ctx context.Context, workspace, name string, source TemplateSource) (sandbox.Template, error) {
	return s.libraryPart.AddTemplate(ctx, workspace, name, library.TemplateSource(source))
}

// Host is a registered host as operators see it.
type Host hosts.Host

// Hosts lists the registered hosts.
func (s *Service) Hosts(ctx context.Context) ([]Host, error) {
	found, err := s.hostsPart.Hosts(ctx)
	return convertAll(found, func(host hosts.Host) Host { return Host(host) }), err
}

// Host returns one registered host.
func (s *Service) Host(ctx context.Context, id string) (Host, error) {
	host, err := s.hostsPart.Host(ctx, id)
	return Host(host), err
}

// Drain starts or ends the emptying of a host. The edges then do it in the background.
func (s *Service) Drain(ctx context.Context, id string, draining bool) (Host, error) {
	host, err := s.hostsPart.Drain(ctx, id, draining)
	return Host(host), err
}

// Key describes an API key, without its secret.
type Key access.Key

// CheckKeySecret refuses an API key that could not be sent in a header.
func CheckKeySecret(secret string) error { return access.CheckKeySecret(secret) }

// NewKeySecret returns a random API key.
func NewKeySecret() string { return access.NewKeySecret() }

// Authenticate returns the key whose secret this is.
func (s *Service) Authenticate(ctx context.Context, secret string) (Key, error) {
	key, err := s.accessPart.Authenticate(ctx, secret)
	return Key(key), err
}

// CreateKey makes a key with the Name, Workspace and Operator of key, and
// returns it with its secret, which is not stored. A workspace exists by being named.
func (s *Service) CreateKey(ctx context.Context, key Key) (Key, string, error) {
	made, secret, err := s.accessPart.CreateKey(ctx, access.Key(key))
	return Key(made), secret, err
}

// Keys lists the keys that CreateKey made, by ID.
func (s *Service) Keys(ctx context.Context) ([]Key, error) {
	keys, err := s.accessPart.Keys(ctx)
	return convertAll(keys, func(key access.Key) Key { return Key(key) }), err
}

// Token is a bearer for the exec, process and file routes of one sandbox at one epoch. Nothing of it is stored.
type Token access.Token

// SealToken returns the text of a token.
func (s *Service) SealToken(token Token) string { return s.accessPart.SealToken(access.Token(token)) }

// OpenToken returns the token with this text, unless it has expired.
func (s *Service) OpenToken(text string) (Token, error) {
	token, err := s.accessPart.OpenToken(text)
	return Token(token), err
}

// Repeatable is a request with an idempotency key.
type Repeatable idempotency.Repeatable

// Outcome is the answer to a Repeatable.
type Outcome idempotency.Outcome

// Once does work for the first request with a key, and gives every repeat its outcome, unless
// that was a refusal. Once returns an outcome only to a repeat.
func (s *Service) Once(ctx context.Context, call Repeatable, work func(context.Context) Outcome) (*Outcome, error) {
	first, err := s.idempotencyPart.Once(ctx, idempotency.Repeatable(call), func(ctx context.Context) idempotency.Outcome {
		return idempotency.Outcome(work(ctx))
	})
	return (*Outcome)(first), err
}

func convertAll[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
