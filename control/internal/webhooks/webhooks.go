// Package webhooks posts a workspace's events to its own servers, in order, signed, and until they are taken.
package webhooks

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/ranges"
	"github.com/rouse-proxy/rouse/internal/seal"
)

const (
	perWorkspace = 10
	maxURL       = 2048
)

// eventTypes are those that the OpenAPI document lists.
var eventTypes = func() []string {
	field, _ := reflect.TypeFor[sandbox.Event]().FieldByName("Type")
	return strings.Split(field.Tag.Get("enum"), ",")
}()

// WebhookRequest asks for a webhook.
type WebhookRequest struct {
	URL   string   `json:"url" doc:"Where the events are posted, over HTTP or HTTPS. It must be on the internet, or in a range that the operator has opened."`
	Types []string `json:"types,omitempty" doc:"The types of event to post. Default: all."`
}

// Webhook is a webhook as its workspace sees it.
type Webhook struct {
	ID          string     `json:"id"`
	URL         string     `json:"url"`
	Types       []string   `json:"types" doc:"Empty means all."`
	CreatedAt   time.Time  `json:"created_at"`
	DeliveredAt *time.Time `json:"delivered_at" doc:"When its server last took a delivery."`
	Failures    int        `json:"failures" doc:"How many tries in a row have failed."`
	LastError   string     `json:"last_error,omitempty" doc:"Why the last of them did."`
	Secret      string     `json:"secret,omitempty" doc:"It signs the deliveries, and is shown only when the webhook is made."`
}

func view(s store.Subscription) Webhook {
	hook := Webhook{ID: s.ID, URL: s.URL, Types: append([]string{}, s.Types...), CreatedAt: s.CreatedAt, Failures: s.Failures, LastError: s.LastError}
	if !s.DeliveredAt.IsZero() {
		hook.DeliveredAt = &s.DeliveredAt
	}
	return hook
}

// Dispatcher keeps the webhooks of all workspaces, and delivers their events.
type Dispatcher struct {
	store  *store.Store
	sealer seal.Sealer
	// opened are the private ranges that webhooks may reach.
	opened []netip.Prefix
}

// New returns a Dispatcher, which delivers nothing until DeliverEvents is called.
func New(store *store.Store, sealer seal.Sealer, opened []netip.Prefix) *Dispatcher {
	return &Dispatcher{store, sealer, opened}
}

// AddWebhook subscribes a URL to the workspace's events from now on.
func (d *Dispatcher) AddWebhook(ctx context.Context, workspace string, request WebhookRequest) (Webhook, error) {
	hook := store.Webhook{ID: "hook-" + strings.ToLower(rand.Text()[:12]), Workspace: workspace, URL: strings.TrimSpace(request.URL), CreatedAt: time.Now().UTC()}
	if err := d.checkURL(hook.URL); err != nil {
		return Webhook{}, err
	}
	for _, kind := range request.Types {
		if kind = strings.ToLower(strings.TrimSpace(kind)); !slices.Contains(eventTypes, kind) {
			return Webhook{}, sandbox.Invalid("types", "cannot have %.40q; the types are %s", kind, strings.Join(eventTypes, ", "))
		} else if !slices.Contains(hook.Types, kind) {
			hook.Types = append(hook.Types, kind)
		}
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	hook.Secret = d.sealer.Seal(hook.ID, key)
	if added, err := d.store.AddWebhook(ctx, hook, perWorkspace); err != nil {
		return Webhook{}, err
	} else if !added {
		return Webhook{}, sandbox.Errorf(sandbox.CodeQuota, "a workspace has at most %d webhooks; remove one", perWorkspace)
	}
	made := view(store.Subscription{Webhook: hook})
	made.Secret = "whsec_" + base64.StdEncoding.EncodeToString(key)
	return made, nil
}

func (d *Dispatcher) checkURL(text string) error {
	if len(text) > maxURL {
		return sandbox.Invalid("url", "is over the limit of %d bytes", maxURL)
	}
	target, err := url.Parse(text)
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		return sandbox.Invalid("url", "must be like https://example.com/events, not %.100q", text)
	} else if target.User != nil {
		return sandbox.Invalid("url", "cannot have a user or a password; check each delivery's signature instead")
	}
	// A name is checked at each connection, since its addresses can change.
	if address, _ := netip.ParseAddr(target.Hostname()); address.IsValid() && !ranges.IsOpen(address, d.opened) {
		return sandbox.Invalid("url", "is refused, because %v", errClosed)
	}
	return nil
}

// Webhooks lists a workspace's webhooks by ID.
func (d *Dispatcher) Webhooks(ctx context.Context, workspace string) (hooks []Webhook, _ error) {
	ids, err := d.store.Webhooks(ctx, workspace)
	for _, id := range ids {
		if found, err := d.store.Subscription(ctx, id); err != nil {
			return nil, err
		} else if found != nil {
			hooks = append(hooks, view(*found))
		}
	}
	return hooks, err
}

// RemoveWebhook ends one of a workspace's webhooks. A delivery that is on its way may still arrive.
func (d *Dispatcher) RemoveWebhook(ctx context.Context, workspace, id string) error {
	found, err := d.store.Subscription(ctx, strings.ToLower(id))
	if err != nil {
		return err
	} else if found == nil || found.Workspace != workspace {
		return sandbox.Errorf(sandbox.CodeNoRoute, "there is no such webhook")
	}
	return d.store.RemoveWebhook(ctx, workspace, found.ID)
}
