package replica

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"path"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/chunks"
)

// ErrWrongKey means that a replica is encrypted with a key that this host does not have.
var ErrWrongKey = errors.New("it is encrypted, and the host's --storage-key is missing or is another key")

// Secret is the operator's key, with which sandboxes and snapshots are encrypted. It is nil if there is none.
type Secret []byte

func isEncrypted(name string) bool { return strings.Contains(name, encryptedMark) }

// keyOf returns the key of a chunked bundle or of a pack, which is nil if that is not encrypted. Each sandbox and snapshot has
// a key of its own, so a pager learns no other's.
func (s Secret) keyOf(name string) (chunks.Key, error) {
	if !isEncrypted(name) {
		return nil, nil
	} else if s == nil {
		return nil, ErrWrongKey
	}
	return hkdf.Key(sha256.New, s, nil, "rouse chunks "+path.Dir(name), 32)
}

// portable returns a manifest as it is stored with a bundle, in which the memory image is just its files.
func portable(bundle Bundle, m manifest.Manifest) manifest.Manifest {
	m.Image, m.Record.Archived = m.Image.Files(), false
	return m.StampedFor(bundle.IsChunked())
}

// seal encrypts what describes an encrypted bundle, since a manifest has the sandbox's environment. It returns nil for any other bundle.
func (s Secret) seal(bundle Bundle, value any) ([]byte, error) {
	key, err := s.keyOf(bundle.Key)
	if key == nil {
		return nil, err
	}
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return key.Seal(data)
}

// unseal undoes seal.
func (s Secret) unseal(bundle Bundle, sealed []byte, into any) error {
	key, err := s.keyOf(bundle.Key)
	if key == nil {
		return err
	}
	data, err := key.Open(sealed)
	if err != nil {
		return ErrWrongKey
	}
	return json.Unmarshal(data, into)
}

// refusal returns as much of a manifest as makes an earlier release refuse it by name.
func refusal(m manifest.Manifest) manifest.Manifest {
	return manifest.Manifest{Format: m.Format, Needs: m.Needs, Record: sandbox.Record{Status: sandbox.Status{Runtime: m.Record.Runtime}}}
}

// Describe returns the replica of a sandbox with this bundle and this manifest.
func (s *Store) Describe(bundle Bundle, m manifest.Manifest) (*Replica, error) {
	r := &Replica{Bundle: bundle, Manifest: portable(bundle, m)}
	var err error
	if r.Sealed, err = s.seal(bundle, r.Manifest); r.Sealed != nil {
		r.Manifest = refusal(r.Manifest)
	}
	return r, err
}

// ManifestOf undoes Describe.
func (s *Store) ManifestOf(r *Replica) (manifest.Manifest, error) {
	m := r.Manifest
	err := s.unseal(r.Bundle, r.Sealed, &m)
	return m, err
}
