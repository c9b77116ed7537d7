package access

import (
	"encoding/base64"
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
}

// SealToken returns the text of a token.
func (s *Keyring) SealToken(token Token) string {
	return TokenPrefix + base64.RawURLEncoding.EncodeToString(s.sealer.Seal(TokenPrefix, token))
}

// OpenToken returns the token with this text, unless it has expired.
func (s *Keyring) OpenToken(text string) (token Token, _ error) {
	sealed, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(text, TokenPrefix))
	if err != nil || s.sealer.Open(TokenPrefix, sealed, &token) != nil {
		return Token{}, sandbox.Errorf(sandbox.CodeUnauthorized, "the token is not valid")
	}
	if !time.Now().Before(token.ExpiresAt) {
		return Token{}, sandbox.Errorf(sandbox.CodeTokenVoid, "the token has expired; get a new one")
	}
	return token, nil
}
