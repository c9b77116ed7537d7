package hostapi

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net/http"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Tokens are the bearer tokens by which edges and hosts know each other. They differ, so that whoever learns one role's
// token cannot pose as the other role.
type Tokens struct {
	Edge, Host string
}

// NewTokens derives the tokens from the secret that edges and hosts share.
func NewTokens(secret string) (Tokens, error) {
	const least = 16
	if len(secret) < least {
		return Tokens{}, fmt.Errorf("the host secret must have at least %d characters; `openssl rand -hex 32` makes one", least)
	}
	derive := func(role string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(role))
		return hex.EncodeToString(mac.Sum(nil))
	}
	return Tokens{Edge: derive("edge"), Host: derive("host")}, nil
}

// Authenticate refuses a request that does not carry token.
func Authenticate(r *http.Request, token string) error {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
		return sandbox.Errorf(sandbox.CodeUnauthorized, "the edge and the host daemon do not have the same host secret")
	}
	return nil
}
