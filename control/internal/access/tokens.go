package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// TokenPrefix starts every sandbox token.
const TokenPrefix = "rouse-sbx-"

// Token is a bearer for the exec, process and file routes of one sandbox at one epoch. Tokens are not stored anywhere.
type Token struct {
	Workspace string    `json:"w"`
	SandboxID uuid.UUID `json:"s"`
	Epoch     int64     `json:"e"`
	ExpiresAt time.Time `json:"x"`
	// A Lasting token has no epoch and no expiry. It is valid while its sandbox's TokenGeneration is Generation.
	Lasting    bool  `json:"l,omitempty"`
	Generation int64 `json:"g,omitempty"`
}

// LastingToken returns the text of a token that outlasts a sandbox's sleeps. It is signed and not sealed, so that the text
// is always the same, and an edge can check a signature that a client has made with it.
func (s *Keyring) LastingToken(record *sandbox.Record) string {
	return s.sign(fmt.Sprintf("%s%s:%d:%s", TokenPrefix, record.ID, record.TokenGeneration, record.Workspace))
}

func (s *Keyring) sign(claims string) string {
	mac := hmac.New(sha256.New, s.signingKey)
	mac.Write([]byte(claims))
	return claims + ":" + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

func (s *Keyring) openLasting(text string) (Token, bool) {
	parts := strings.Split(strings.TrimPrefix(text, TokenPrefix), ":")
	if len(parts) != 4 || !hmac.Equal([]byte(text), []byte(s.sign(text[:strings.LastIndex(text, ":")]))) {
		return Token{}, false
	}
	id, _ := sandbox.ParseID(parts[0]) // The signature shows that LastingToken wrote these.
	generation, _ := strconv.ParseInt(parts[1], 10, 64)
	return Token{Workspace: parts[2], SandboxID: id, Lasting: true, Generation: generation}, true
}

// SealToken returns the text of a token.
func (s *Keyring) SealToken(token Token) string {
	return TokenPrefix + base64.RawURLEncoding.EncodeToString(s.sealer.Seal(TokenPrefix, token))
}

// OpenToken returns the token with this text, unless it has expired.
func (s *Keyring) OpenToken(text string) (token Token, _ error) {
	if lasting, ok := s.openLasting(text); ok {
		return lasting, nil
	}
	sealed, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(text, TokenPrefix))
	if err != nil || s.sealer.Open(TokenPrefix, sealed, &token) != nil {
		return Token{}, sandbox.Errorf(sandbox.CodeUnauthorized, "the token is not valid")
	}
	if !time.Now().Before(token.ExpiresAt) {
		return Token{}, sandbox.Errorf(sandbox.CodeTokenVoid, "the token has expired; get a new one")
	}
	return token, nil
}
