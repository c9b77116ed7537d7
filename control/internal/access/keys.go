// Package access says who a caller is, and how much their workspace may create.
package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/seal"
)

// Keyring checks and manages API keys, sandbox tokens and quotas.
type Keyring struct {
	store        *store.Store
	sealer       seal.Sealer
	signingKey   []byte // for lasting tokens
	operatorHash string
	cache        sync.Map // hash to cachedKey; only keys that exist, so strangers cannot grow it
}

// New returns a Keyring that also takes the configured operator key.
func New(store *store.Store, sealer seal.Sealer, hostSecret, operatorKey string) *Keyring {
	return &Keyring{store: store, sealer: sealer, signingKey: []byte("rouse lasting token 1\n" + hostSecret), operatorHash: seal.Hash(operatorKey)}
}

// DefaultWorkspace is the workspace of the configured operator key.
const DefaultWorkspace = "default"

const (
	// keyFresh is how long a key is trusted without asking Redis, and so how long a revocation takes.
	keyFresh = 2 * time.Second
	// keyStale is how long a key is still trusted while Redis does not answer.
	keyStale = 60 * time.Second
)

// maxLabel bounds the name of a key.
const maxLabel = 256

// Key describes an API key, without its secret.
type Key struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Workspace string    `json:"workspace"`
	Operator  bool      `json:"operator"`
	CreatedAt time.Time `json:"created_at"`
}

type cachedKey struct {
	key       Key
	confirmed time.Time
}

// CheckKeySecret refuses an API key that could not be sent in a header.
func CheckKeySecret(secret string) error {
	if secret == "" || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the API key must be printable ASCII without spaces, and not empty")
	}
	return nil
}

// NewKeySecret returns a random API key.
func NewKeySecret() string { return "rouse_" + strings.ToLower(rand.Text()) }

// Authenticate returns the key whose secret this is.
func (s *Keyring) Authenticate(ctx context.Context, secret string) (Key, error) {
	hash := seal.Hash(secret)
	if hash == s.operatorHash {
		return Key{ID: "configured", Workspace: DefaultWorkspace, Operator: true}, nil
	}
	entry, _ := s.cache.Load(hash)
	cached, _ := entry.(cachedKey)
	if time.Since(cached.confirmed) < keyFresh {
		return cached.key, nil
	}
	stored, err := s.store.Key(ctx, hash)
	switch {
	case err != nil && time.Since(cached.confirmed) < keyStale:
		return cached.key, nil
	case err != nil:
		return Key{}, err
	case stored == nil:
		s.cache.Delete(hash)
		return Key{}, sandbox.Errorf(sandbox.CodeUnauthorized, "the API key is not valid")
	}
	s.cache.Store(hash, cachedKey{Key(*stored), time.Now()})
	return Key(*stored), nil
}

// CreateKey makes a key with the Name, Workspace and Operator of key, and
// returns it with its secret, which is not stored. A workspace exists by being named.
func (s *Keyring) CreateKey(ctx context.Context, key Key) (Key, string, error) {
	key.Workspace = strings.ToLower(cmp.Or(key.Workspace, DefaultWorkspace))
	if err := sandbox.CheckName("workspace", key.Workspace); err != nil {
		return Key{}, "", err
	}
	if len(key.Name) > maxLabel {
		return Key{}, "", sandbox.Invalid("name", "is over the limit of %d bytes", maxLabel)
	}
	secret := NewKeySecret()
	key.ID, key.CreatedAt = "key-"+strings.ToLower(rand.Text()[:12]), time.Now().UTC()
	return key, secret, s.store.PutKey(ctx, seal.Hash(secret), store.Key(key))
}

// Keys lists the keys that CreateKey made, by ID.
func (s *Keyring) Keys(ctx context.Context) ([]Key, error) {
	stored, err := s.store.Keys(ctx)
	keys := make([]Key, 0, len(stored))
	for _, key := range stored {
		keys = append(keys, Key(key))
	}
	slices.SortFunc(keys, func(a, b Key) int { return strings.Compare(a.ID, b.ID) })
	return keys, err
}

// RevokeKey deletes a key. Other edges stop taking it within two seconds.
func (s *Keyring) RevokeKey(ctx context.Context, id string) error {
	stored, err := s.store.Keys(ctx)
	for hash, key := range stored {
		if strings.EqualFold(key.ID, id) {
			defer s.cache.Delete(hash)
			return s.store.DeleteKey(ctx, hash)
		}
	}
	return cmp.Or[error](err, sandbox.Errorf(sandbox.CodeNoRoute, "there is no such key"))
}
