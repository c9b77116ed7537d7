package control

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
)

// sealer encrypts and authenticates values with a key that every edge derives from the host secret.
type sealer struct{ aead cipher.AEAD }

func newSealer(hostSecret string) (sealer, error) {
	key, err := hkdf.Key(sha256.New, []byte(hostSecret), nil, "rouse seal 1", 32)
	if err != nil {
		return sealer{}, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return sealer{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return sealer{aead}, err
}

// seal returns value in a form that opens only for the same purpose.
func (s sealer) seal(purpose string, value any) []byte {
	data, _ := json.Marshal(value) // Only plain structs are sealed.
	return s.aead.Seal(nil, nil, data, []byte(purpose))
}

func (s sealer) open(purpose string, sealed []byte, into any) error {
	data, err := s.aead.Open(nil, nil, sealed, []byte(purpose))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
