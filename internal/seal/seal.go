// Package seal keeps secrets out of Redis, and lets every edge check a token without Redis.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// Sealer encrypts and authenticates values with a key that every edge derives from the host secret.
type Sealer struct{ aead cipher.AEAD }

// New returns the Sealer for a host secret.
func New(hostSecret string) (Sealer, error) {
	key, err := hkdf.Key(sha256.New, []byte(hostSecret), nil, "rouse seal 1", 32)
	if err != nil {
		return Sealer{}, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return Sealer{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return Sealer{aead}, err
}

// Seal returns value in a form that opens only for the same purpose.
func (s Sealer) Seal(purpose string, value any) []byte {
	data, _ := json.Marshal(value) // Only plain structs are sealed.
	return s.aead.Seal(nil, nil, data, []byte(purpose))
}

// Open undoes Seal.
func (s Sealer) Open(purpose string, sealed []byte, into any) error {
	data, err := s.aead.Open(nil, nil, sealed, []byte(purpose))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// Hash returns what Redis keeps in place of a secret. Secrets are long and random, so a fast hash is enough.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
