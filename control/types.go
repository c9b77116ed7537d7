package control

import (
	"github.com/rouse-proxy/rouse/control/internal/access"
	"github.com/rouse-proxy/rouse/control/internal/declare"
	"github.com/rouse-proxy/rouse/control/internal/directory"
	"github.com/rouse-proxy/rouse/control/internal/hosts"
	"github.com/rouse-proxy/rouse/control/internal/idempotency"
	"github.com/rouse-proxy/rouse/control/internal/library"
)

// The types that the methods of Service take and return.
type (
	// Query selects a page of sandboxes.
	Query = directory.Query
	// Declaration describes a named sandbox that should exist.
	Declaration = declare.Declaration
	// TemplateSource is an image reference or an archive.
	TemplateSource = library.TemplateSource
	// Host is a registered host as operators see it.
	Host = hosts.Host
	// Key describes an API key, without its secret.
	Key = access.Key
	// Token is a bearer for the commands and files of one sandbox at one epoch.
	Token = access.Token
	// Repeatable is a request with an idempotency key.
	Repeatable = idempotency.Repeatable
	// Outcome is the answer to a Repeatable.
	Outcome = idempotency.Outcome
)

const (
	// DefaultWorkspace is the workspace of the configured operator key.
	DefaultWorkspace = access.DefaultWorkspace
	// TokenPrefix starts every sandbox token.
	TokenPrefix = access.TokenPrefix
)

// CheckKeySecret refuses an API key that could not be sent in a header.
func CheckKeySecret(secret string) error { return access.CheckKeySecret(secret) }

// NewKeySecret returns a random API key.
func NewKeySecret() string { return access.NewKeySecret() }
