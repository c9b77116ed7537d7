package api

import (
	"context"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/session"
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

// bearerProtocol carries a key or token for a browser, which cannot give a WebSocket a header.
// A subprotocol cannot have every character that a key can, such as = and /, so there is an encoded form too.
const bearerProtocol, encodedBearerProtocol = "rouse.bearer.", "rouse.bearer-base64url."

func secretOf(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	for protocol := range strings.SplitSeq(r.Header.Get("Sec-WebSocket-Protocol"), ",") {
		if secret, ok := strings.CutPrefix(strings.TrimSpace(protocol), bearerProtocol); ok {
			return secret
		} else if encoded, ok := strings.CutPrefix(strings.TrimSpace(protocol), encodedBearerProtocol); ok {
			secret, _ := base64.RawURLEncoding.DecodeString(encoded) // What cannot be decoded is no key.
			return string(secret)
		}
	}
	return r.Header.Get("X-API-Key")
}

// warningHeader is on the answer to a call that succeeds and does less than it seems to.
const warningHeader = "Rouse-Warning"

// authenticate opens the call's session.
func (c *call) authenticate(ctx context.Context, operation string) (err error) {
	secret := secretOf(c.request)
	if secret == "" {
		return sandbox.Errorf(sandbox.CodeUnauthorized, "send an API key as `Authorization: Bearer KEY` or `X-API-Key: KEY`")
	}
	warn := func(text string) { c.response.Header().Add(warningHeader, text) }
	c.session, err = c.api.sessions.Open(ctx, session.Call{Secret: secret, Operation: operation, Warn: warn})
	return err
}

// authorize gets from the session the rights that a route needs.
func (c *call) authorize(needs access) (err error) {
	switch needs {
	case keys:
		c.workspace, err = c.session.Workspace()
	case operators:
		c.operator, err = c.session.Operator()
	}
	return err
}

// These functions give a handler the rights that its route declares.

func guestOf(ctx context.Context, ref string) session.Guest     { return callOf(ctx).session.Guest(ref) }
func workspaceOf(ctx context.Context) session.Workspace         { return callOf(ctx).workspace }
func sandboxOf(ctx context.Context, ref string) session.Sandbox { return workspaceOf(ctx).Sandbox(ref) }
func operatorOf(ctx context.Context) session.Operator           { return callOf(ctx).operator }

func whileAuthorized(r *http.Request) (context.Context, context.CancelFunc) {
	return callOf(r.Context()).session.WhileAuthorized(r.Context())
}

type tokenRequest struct {
	TTLSeconds *int64 `json:"ttl_seconds,omitempty" minimum:"1" maximum:"86400" doc:"Default: 3600."`
}

type tokenView struct {
	Token     string    `json:"token"`
	Epoch     int64     `json:"epoch"`
	ExpiresAt time.Time `json:"expires_at"`
}

// lifetime checks a request's ttl_seconds, which defaults to an hour, and returns the time of expiry.
func lifetime(seconds *int64, most int64) (time.Time, error) {
	if seconds == nil {
		seconds = new(int64(3600))
	}
	if *seconds < 1 || *seconds > most {
		return time.Time{}, sandbox.Invalid("ttl_seconds", "must be between 1 and %d, not %d", most, *seconds)
	}
	return time.Now().Add(time.Duration(*seconds) * time.Second).UTC().Truncate(time.Millisecond), nil
}

func addTokenRoutes(a *api) {
	route(a, operation{
		id: "create-token", pattern: "POST " + sandboxPath + "/token", tag: "Access", status: http.StatusCreated, creates: again,
		summary: "Get a bearer for this sandbox's exec, process, code and file routes, which is void once it hibernates, stops or restarts",
	}, func(ctx context.Context, in *withBody[tokenRequest]) (*answer[tokenView], error) {
		expires, err := lifetime(in.Body.TTLSeconds, 24*60*60)
		if err != nil {
			return nil, err
		}
		token, text, err := sandboxOf(ctx, in.ID).IssueToken(ctx, expires)
		return &answer[tokenView]{tokenView{text, token.Epoch, expires}}, err
	})
}
