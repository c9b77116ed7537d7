// Package rouse is the Go client for Rouse's API.
//
//	client, err := rouse.New(rouse.Config{})
//	sandbox, _, err := client.Create(ctx, rouse.SandboxRequest{Template: "base"})
//	defer sandbox.Delete(ctx)
//	result, err := sandbox.Exec(ctx, rouse.Exec{Cmd: "uname -a"})
package rouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// DefaultURL is where `rouse up` listens.
const DefaultURL = "http://127.0.0.1:8080"

// Config is what a Client is made from.
type Config struct {
	// URL defaults to ROUSE_URL, and then to DefaultURL.
	URL string
	// APIKey is a key or a sandbox token. It defaults to ROUSE_API_KEY.
	APIKey string
	// Token, if set, takes the place of APIKey. It is called for the first sandbox token, and again
	// whenever the token has become void.
	Token func(context.Context) (string, error)
	// RetryFor is how long a call is tried again after it first fails. The default is a minute, and a negative value is never.
	RetryFor time.Duration
	// HTTPClient should have no Timeout, because commands and streams have none.
	HTTPClient *http.Client
	// OnWarning is told when a call succeeds and does less than it seems to. The default logs that with log/slog.
	OnWarning func(warning string)
}

// Client calls one Rouse. It is safe for concurrent use.
type Client struct{ caller }

// caller sends the calls of a Client, with their credential and their retries.
type caller struct {
	config Config
	// reached is set once the server has answered. It distinguishes a server that is restarting, which is worth
	// waiting for, from a wrong URL.
	reached atomic.Bool

	mu     sync.Mutex // guards secret
	secret string
}

// New returns a client. It makes no call.
func New(config Config) (*Client, error) {
	config.URL = strings.TrimRight(typed(cmp.Or(config.URL, os.Getenv("ROUSE_URL"), DefaultURL)), "/")
	if parsed, err := url.Parse(config.URL); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("the URL, or ROUSE_URL, must look like %s, not %q", DefaultURL, config.URL)
	}
	config.RetryFor = cmp.Or(config.RetryFor, time.Minute)
	config.HTTPClient = cmp.Or(config.HTTPClient, &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DialContext: (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			MaxIdleConnsPerHost: 32, IdleConnTimeout: 30 * time.Second, TLSHandshakeTimeout: 30 * time.Second, ExpectContinueTimeout: time.Second,
		},
		// Following a redirect would turn a POST into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	if config.OnWarning == nil {
		config.OnWarning = func(warning string) { slog.Warn("rouse: " + warning) }
	}
	c := &Client{caller{config: config}}
	if config.Token == nil {
		if c.secret = typed(cmp.Or(config.APIKey, os.Getenv("ROUSE_API_KEY"))); c.secret == "" {
			return nil, errors.New("set ROUSE_API_KEY to the key that `rouse up` printed")
		}
	}
	return c, nil
}

// typed removes the spaces, line ends and byte order mark that a settings file leaves around a value.
func typed(value string) string { return strings.Trim(value, " \t\r\n\ufeff") }

// credential returns the key or token to send. It gets a new token if there is none yet, or if the present one equals refused.
func (c *caller) credential(ctx context.Context, refused string) (_ string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.config.Token != nil && (c.secret == "" || c.secret == refused) {
		c.secret, err = c.config.Token(ctx)
	}
	return c.secret, err
}
