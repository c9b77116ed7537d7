package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// access says who may use a route.
type access int

const (
	keys access = iota
	keysAndTokens
	operators
	anyone
)

// caller is who sent a request. With a token, key has only its workspace.
type caller struct {
	key   control.Key
	token *control.Token
}

// bearerProtocol carries a key or token for a browser, which cannot give a WebSocket a header.
const bearerProtocol = "rouse.bearer."

func secretOf(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	for protocol := range strings.SplitSeq(r.Header.Get("Sec-WebSocket-Protocol"), ",") {
		if secret, ok := strings.CutPrefix(strings.TrimSpace(protocol), bearerProtocol); ok {
			return secret
		}
	}
	return r.Header.Get("X-API-Key")
}

func (a *api) authenticate(r *http.Request) (caller, error) {
	secret := secretOf(r)
	if secret == "" {
		return caller{}, sandbox.Errorf(sandbox.CodeUnauthorized, "send an API key as `Authorization: Bearer KEY` or `X-API-Key: KEY`")
	}
	if strings.HasPrefix(secret, control.TokenPrefix) {
		token, err := a.Service.OpenToken(secret)
		return caller{control.Key{Workspace: token.Workspace}, &token}, err
	}
	key, err := a.Service.Authenticate(r.Context(), secret)
	return caller{key: key}, err
}

func (c caller) mayUse(needs access) error {
	switch {
	case c.token != nil && needs != keysAndTokens:
		return sandbox.Errorf(sandbox.CodeForbidden, "a sandbox token opens only exec, processes and files; this route needs an API key")
	case needs == operators && !c.key.Operator:
		return sandbox.Errorf(sandbox.CodeForbidden, "this route needs an operator's API key")
	}
	return nil
}

// lapsed reports whether err refuses the caller's key or token.
func lapsed(err error) bool {
	return sandbox.Is(err, sandbox.CodeUnauthorized) || sandbox.Is(err, sandbox.CodeTokenVoid)
}

// whileAuthorized returns a context for an endless stream, which ends when its key is revoked or its token expires.
func (a *api) whileAuthorized(r *http.Request) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(r.Context())
	go func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ticks:
				if _, err := a.authenticate(r); lapsed(err) {
					cancel(err)
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

type tokenRequest struct {
	TTLSeconds *int64 `json:"ttl_seconds,omitempty" minimum:"1" maximum:"86400" doc:"Default: 3600."`
}

type tokenView struct {
	Token     string    `json:"token"`
	Epoch     int64     `json:"epoch"`
	ExpiresAt time.Time `json:"expires_at"`
}

// lifetime returns when something that is asked for now with this ttl_seconds expires.
func lifetime(seconds *int64, most int64) (time.Time, error) {
	if seconds == nil {
		seconds = new(int64(3600))
	}
	if *seconds < 1 || *seconds > most {
		return time.Time{}, sandbox.Invalid("ttl_seconds", "must be between 1 and %d, not %d", most, *seconds)
	}
	return time.Now().Add(time.Duration(*seconds) * time.Second).UTC().Truncate(time.Millisecond), nil
}

func (a *api) addTokenRoutes() {
	route(a, operation{
		id: "create-token", pattern: "POST " + sandboxPath + "/token", tag: "Access", status: http.StatusCreated, creates: again,
		summary: "Get a bearer for this sandbox's exec, process and file routes, which is void once it hibernates, stops or restarts",
	}, func(ctx context.Context, in *withBody[tokenRequest]) (*answer[tokenView], error) {
		expires, err := lifetime(in.Body.TTLSeconds, 24*60*60)
		if err != nil {
			return nil, err
		}
		var token control.Token
		err = a.use(ctx, in.ID, func(_ context.Context, claim sandbox.Claim) error {
			record, _ := claim.Grant()
			token = control.Token{Workspace: record.Workspace, SandboxID: record.ID, Epoch: record.Epoch, ExpiresAt: expires}
			return nil
		})
		return &answer[tokenView]{tokenView{a.Service.SealToken(token), token.Epoch, expires}}, err
	})
}
