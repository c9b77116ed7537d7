package webhooks

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/history"
	"github.com/rouse-proxy/rouse/internal/ranges"
	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	pollPeriod = 250 * time.Millisecond
	// A server has timeout to answer. If an edge dies meanwhile, another takes over after lease.
	timeout, lease = 10 * time.Second, 30 * time.Second
	// The pause after a failure starts at a second, and doubles up to longestPause.
	longestPause = 5 * time.Minute
	// batch is the most events in a delivery, and atOnce the most deliveries that an edge has open.
	batch, atOnce = 100, 64
)

var errClosed = errors.New("its address is private, and the operator has not opened it with webhook_allow")

// delivery is the body of a post.
type delivery struct {
	Workspace string          `json:"workspace"`
	Events    []sandbox.Event `json:"events"`
	// Missed means that the webhook has fallen so far behind that Redis may have dropped events before these.
	Missed bool `json:"missed,omitempty"`
}

// DeliverEvents posts events until ctx ends. Every edge runs it, and Redis hands each webhook to one of them at a time.
func (d *Dispatcher) DeliverEvents(ctx context.Context) {
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !ranges.IsOpen(to.Addr(), d.opened) {
			return errClosed
		}
		return nil
	}}
	// A transport follows no redirect, and this one takes no proxy, which would hide the address.
	transport := &http.Transport{DialContext: dialer.DialContext, MaxIdleConns: atOnce, IdleConnTimeout: lease, MaxResponseHeaderBytes: 64 << 10}
	defer transport.CloseIdleConnections()
	var posts sync.WaitGroup
	defer posts.Wait()
	for open := make(chan struct{}, atOnce); retry.Pause(ctx, pollPeriod); {
		ids, _ := d.store.DueWebhooks(ctx, atOnce-len(open), lease) // The sweeper logs an outage.
		for _, id := range ids {
			open <- struct{}{}
			posts.Go(func() {
				defer func() { <-open }()
				_ = d.deliver(ctx, transport, id) // Only Redis fails it, and the webhook then comes due again.
			})
		}
	}
}

// deliver posts a webhook's next events. Until its server takes them, each try has the same events, and so the same webhook-id.
func (d *Dispatcher) deliver(ctx context.Context, transport http.RoundTripper, id string) error {
	hook, err := d.store.Subscription(ctx, id)
	if hook == nil || err != nil {
		return err
	}
	was := hook.Cursor
	events, err := d.store.Events(ctx, hook.Workspace, uuid.Nil, was, batch)
	if err != nil {
		return err
	} else if len(events) == 0 {
		return d.store.Advance(ctx, was, *hook, 0)
	}
	if at := slices.IndexFunc(events, func(e sandbox.Event) bool { return e.ID == hook.Until }); at >= 0 {
		events = events[:at+1]
	}
	oldest, err := d.store.Events(ctx, hook.Workspace, uuid.Nil, "", 1)
	if err != nil {
		return err
	}
	// A workspace's first event is that of a create.
	missed := len(oldest) > 0 && history.Compare(oldest[0].ID, was) > 0 && (was != "0-0" || oldest[0].From != sandbox.Creating)
	hook.Until = events[len(events)-1].ID
	events = slices.DeleteFunc(events, func(e sandbox.Event) bool { return len(hook.Types) > 0 && !slices.Contains(hook.Types, e.Type) })
	if len(events) > 0 || missed {
		if err := d.post(ctx, transport, hook, delivery{hook.Workspace, events, missed}); err != nil {
			hook.Failures, hook.LastError = hook.Failures+1, fmt.Sprintf("%.200s", err)
			return d.store.Advance(ctx, was, *hook, min(time.Second<<min(hook.Failures-1, 16), longestPause))
		}
		hook.Failures, hook.LastError, hook.DeliveredAt = 0, "", time.Now().UTC()
	}
	hook.Cursor, hook.Until = hook.Until, ""
	return d.store.Advance(ctx, was, *hook, 0)
}

// post signs as the Standard Webhooks specification does. Its errors are for the tenant, and say nothing of the edge's own network.
func (d *Dispatcher) post(ctx context.Context, transport http.RoundTripper, hook *store.Subscription, content delivery) error {
	var key []byte
	if d.sealer.Open(hook.ID, hook.Secret, &key) != nil {
		return errors.New("its secret was sealed with another host secret; make the webhook again")
	}
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	id, now, mac := hook.ID+"_"+hook.Until, strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, now, body)
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"Rouse"},
		"Webhook-Id": {id}, "Webhook-Timestamp": {now}, "Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return explain(ctx, err)
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // A short answer that has been read leaves the connection for the next post.
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("its server answered with status %d", resp.StatusCode)
	}
	return nil
}

func explain(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, errClosed):
		return errClosed
	case ctx.Err() != nil:
		return fmt.Errorf("its server did not answer within %v", timeout)
	case errors.As(err, new(*net.DNSError)):
		return errors.New("its host name was not found")
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err // The whole error has the edge's address.
	}
	return err
}
