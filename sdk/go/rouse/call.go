package rouse

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"time"
)

// call is one request, however often it is sent.
type call struct {
	method, path string
	query        url.Values
	json         any
	// upload returns the body from its start.
	upload func() io.Reader
	// once means that upload can be called only once, so the call cannot be repeated.
	once bool
	// creates sends an idempotency key, and harmless says that a repeat changes nothing.
	creates, harmless bool
	// accept is the media type to ask for, on a route that can answer with more than one.
	accept string
}

// params alternates names and values, and leaves out those that are empty.
func params(pairs ...string) url.Values {
	query := url.Values{}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if pairs[1] != "" {
			query.Add(pairs[0], pairs[1])
		}
	}
	return query
}

// send returns a successful response. It repeats a request only if that cannot do its work twice.
func (c *caller) send(ctx context.Context, r call) (*http.Response, error) {
	header := http.Header{}
	if r.json != nil {
		body, err := json.Marshal(r.json)
		if err != nil {
			return nil, err
		}
		r.upload = func() io.Reader { return bytes.NewReader(body) }
		header.Set("Content-Type", "application/json")
	}
	if r.accept != "" {
		header.Set("Accept", r.accept)
	}
	if r.creates {
		header.Set("Idempotency-Key", rand.Text())
	}
	repeatable := r.creates || r.harmless || r.method == http.MethodGet
	var refused string
	var giveUp time.Time
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 4*time.Second) {
		secret, err := c.credential(ctx, refused)
		if err != nil {
			return nil, err
		}
		header.Set("Authorization", "Bearer "+secret)
		resp, err := c.sendOnce(ctx, r, header)
		if err == nil || ctx.Err() != nil || r.once {
			return resp, err
		}
		again := repeatable
		if refusal, ok := errors.AsType[*Error](err); ok && refusal.Code == "TOKEN_VOID" && c.config.Token != nil && refused == "" {
			refused = secret
			continue
		} else if ok {
			// A 502 to 504 with no code is a load balancer's, and says nothing of what became of the request.
			again = refusal.Retryable || again && refusal.Code == "" && refusal.Status >= 502 && refusal.Status <= 504
			pause = cmp.Or(refusal.RetryAfter, pause)
		} else if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
			again = c.reached.Load()
		} else if !c.reached.Load() && pause > time.Second {
			again = false // The fault is probably permanent, such as an untrusted certificate.
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(c.config.RetryFor)
		}
		if !again || time.Until(giveUp) < pause || !sleep(ctx, pause) {
			return nil, errors.Join(err, ctx.Err())
		}
	}
}

func (c *caller) sendOnce(ctx context.Context, r call, header http.Header) (*http.Response, error) {
	var body io.Reader
	if r.upload != nil {
		body = r.upload()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.config.URL+r.path, body)
	if err != nil {
		return nil, err
	}
	req.Header, req.URL.RawQuery = header.Clone(), r.query.Encode()
	if r.upload != nil && r.json == nil {
		req.Header.Set("Expect", "100-continue") // A refusal then comes before a large upload.
	}
	resp, err := c.config.HTTPClient.Do(req)
	if err != nil {
		return nil, disconnected(err)
	}
	if c.reached.Store(true); resp.StatusCode >= http.StatusMultipleChoices {
		return nil, refusalIn(resp)
	}
	for _, warning := range resp.Header.Values("Rouse-Warning") {
		c.config.OnWarning(warning)
	}
	return resp, nil
}

func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// ask makes a call that answers with JSON.
func ask[T any](ctx context.Context, c *Client, r call) (answer T, _ error) {
	resp, err := c.send(ctx, r)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		return answer, disconnected(err)
	}
	return answer, nil
}

// tell makes a call whose answer is not needed.
func (c *caller) tell(ctx context.Context, r call) error {
	resp, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, resp.Body) // So that the connection can be used again.
	return resp.Body.Close()
}

// pages yields the items of a list, and fetches each page only when its first item is wanted.
func pages[T any](ctx context.Context, c *Client, path string, query url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for cursor, more := query.Get("cursor"), true; more; more = cursor != "" {
			next := params("cursor", cursor)
			for name, values := range query {
				if name != "cursor" {
					next[name] = values
				}
			}
			page, err := ask[struct {
				Items, Entries []T
				Next           string `json:"next_cursor"`
			}](ctx, c, call{method: http.MethodGet, path: path, query: next})
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range append(page.Items, page.Entries...) {
				if !yield(item, nil) {
					return
				}
			}
			cursor = page.Next
		}
	}
}
