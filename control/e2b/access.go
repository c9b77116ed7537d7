package e2b

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"hash"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// defaultUser is who the SDKs expect to be in a guest.
const defaultUser = "user"

// with describes the call for a session. The SDKs have no place for a warning.
func (c *call) with(secret string) session.Call {
	return session.Call{Secret: strings.TrimSpace(secret), Operation: "E2B " + c.r.Pattern, Warn: func(string) {}}
}

func unauthorized(message string) error {
	return sandbox.Errorf(sandbox.CodeUnauthorized, "%s", message)
}

// withKey serves a call of the control API.
func withKey(serve route) route {
	return func(c *call) (err error) {
		key := c.r.Header.Get("X-Api-Key")
		if c.id = uuid.Nil; key == "" {
			return unauthorized("set E2B_API_KEY to a Rouse API key")
		}
		if c.session, err = c.handler.sessions.Open(c.ctx, c.with(key)); err == nil {
			c.workspace, err = c.session.Workspace()
		}
		if err != nil {
			return err
		}
		return serve(c)
	}
}

// sandbox returns the sandbox that a call of the control API names.
func (c *call) sandbox() session.Sandbox { return c.workspace.Sandbox(c.r.PathValue("id")) }

func (c *call) checkID() error {
	if c.id == uuid.Nil {
		return sandbox.Invalid("E2b-Sandbox-Id", "must be a sandbox's ID")
	}
	return nil
}

// openGuest checks the token of a call for a guest.
func (c *call) openGuest() (err error) {
	token := c.r.Header.Get("X-Access-Token")
	if token == "" {
		return unauthorized("send the sandbox's access token as X-Access-Token")
	} else if err := c.checkID(); err != nil {
		return err
	}
	named, _, _ := c.r.BasicAuth()
	c.user = cmp.Or(c.r.URL.Query().Get("username"), named, defaultUser)
	c.session, err = c.handler.sessions.Open(c.ctx, c.with(token))
	return err
}

func (c *call) guest() session.Guest { return c.session.Guest(c.id.String()) }

func withToken(serve route) route {
	return func(c *call) error {
		if err := c.openGuest(); err != nil {
			return err
		}
		return serve(c)
	}
}

// withContexts serves a call on code contexts. The SDKs send those with only the token for the sandbox's ports.
func withContexts(serve func(*call, session.Contexts) error) route {
	return func(c *call) error {
		if c.r.Header.Get("X-Access-Token") != "" {
			return withToken(func(c *call) error { return serve(c, c.guest().Interpreter()) })(c)
		} else if err := c.checkID(); err != nil {
			return err
		}
		contexts, done, err := c.handler.sessions.ContextsForVisitor(c.ctx, c.with(c.r.Header.Get("E2b-Traffic-Access-Token")), c.id)
		if err != nil {
			return err
		}
		defer done()
		return serve(c, contexts)
	}
}

// withSignature is withToken for a call whose URL may be signed in place of a token.
func withSignature(operation string, serve route) route {
	return func(c *call) (err error) {
		query := c.r.URL.Query()
		if !query.Has("signature") {
			return withToken(serve)(c)
		}
		user, expiry := query.Get("username"), query.Get("signature_expiration")
		if strings.Contains(user, ":") || len(expiry) > 20 {
			return sandbox.Invalid("username", "of a signed URL cannot have a colon, and its expiration must be Unix seconds") // Colons separate what is signed.
		}
		isSignedWith := signatureCheck(query.Get("signature"), query.Get("path")+":"+operation+":"+user+":", expiry)
		if c.id == uuid.Nil {
			c.id = c.handler.recent.find(isSignedWith)
		}
		if c.id == uuid.Nil {
			return unauthorized("the signature fits no sandbox that was recently created or connected to at this edge; connect to the sandbox, or use its host for port 49983")
		}
		if c.session, err = c.handler.sessions.OpenSigned(c.ctx, c.with(""), c.id, isSignedWith); err != nil {
			return err
		}
		if seconds, _ := strconv.ParseInt(expiry, 10, 64); expiry != "" && seconds < time.Now().Unix() {
			return refusal{status: http.StatusUnauthorized, message: "signature is already expired"}
		}
		c.user = cmp.Or(user, defaultUser)
		return serve(c)
	}
}

// signatureCheck returns a function that says whether a signature was made with a token. start is what was signed before
// the token. It is hashed only once, since a stranger chooses its length and many tokens may be tried.
func signatureCheck(signature, start, expiry string) func(token string) bool {
	started := sha256.New()
	_, _ = io.WriteString(started, start) // A hash takes everything.
	if expiry != "" {
		expiry = ":" + expiry
	}
	return func(token string) bool {
		sum, _ := started.(hash.Cloner).Clone() // SHA-256 can always be cloned.
		_, _ = io.WriteString(sum, token+expiry)
		return subtle.ConstantTimeCompare([]byte(signature), []byte("v1_"+base64.RawStdEncoding.EncodeToString(sum.Sum(nil)))) == 1
	}
}

const maxRecentTokens = 1024

// recentTokens has the tokens that this edge has last given out. With E2B_SANDBOX_URL a signed URL names no sandbox, and
// trying tokens is the only way to find it.
type recentTokens struct {
	mu  sync.Mutex // guards all
	all []recentToken
}

type recentToken struct {
	id    uuid.UUID
	token string
}

func (r *recentTokens) note(id uuid.UUID, token string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	others := slices.DeleteFunc(r.all, func(old recentToken) bool { return old.id == id })
	r.all = append(others[max(0, len(others)+1-maxRecentTokens):], recentToken{id, token})
}

// find returns the sandbox whose token fits, or uuid.Nil.
func (r *recentTokens) find(fits func(token string) bool) uuid.UUID {
	r.mu.Lock()
	all := slices.Clone(r.all)
	r.mu.Unlock()
	for _, recent := range slices.Backward(all) {
		if fits(recent.token) {
			return recent.id
		}
	}
	return uuid.Nil
}
