// Package idempotency lets a request with an idempotency key have its effect once, however often it is sent.
package idempotency

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/retry"
	"github.com/rouse-proxy/rouse/internal/seal"
)

// Keeper keeps the outcomes of requests in Redis.
type Keeper struct {
	store  *store.Store
	sealer seal.Sealer
	log    *slog.Logger
}

// New returns a Keeper.
func New(store *store.Store, sealer seal.Sealer, log *slog.Logger) *Keeper {
	return &Keeper{store, sealer, log}
}

// Repeatable is a request with an idempotency key.
type Repeatable struct {
	Workspace, Key string
	// Request is all that a repeat must have in common with the first request.
	Request []byte
	// Resumable means that the work can be done again after an edge died while doing it, without a second effect.
	Resumable bool
}

// Outcome is the answer to a request.
type Outcome struct {
	Status      int      `json:"status"`
	ContentType string   `json:"content_type"`
	Body        []byte   `json:"body"`
	Warnings    []string `json:"warnings,omitempty"`
}

// attempt is in the context of work for a Repeatable.
type attempt struct {
	firstOwner string
	resumed    bool
}

type attemptKey struct{}

// Once runs work for the first request with a key, and gives every repeat the same outcome. A 4xx or a 503 is not kept, so
// a repeat then runs work again. Once returns an outcome only to a repeat that it answers from Redis.
func (s *Keeper) Once(ctx context.Context, call Repeatable, work func(context.Context) Outcome) (*Outcome, error) {
	key, fingerprint, me := seal.Hash(call.Workspace+"/"+call.Key), seal.Hash(string(call.Request)), rand.Text()
	for pauses := retry.Doubling(25*time.Millisecond, 250*time.Millisecond); ; {
		known, err := s.store.Begin(ctx, key, fingerprint, me)
		switch {
		case err != nil:
			return nil, err
		case known.Fingerprint != fingerprint:
			return nil, sandbox.Errorf(sandbox.CodeKeyReused, "this Idempotency-Key was used for a request with another route or body")
		case len(known.Result) > 0:
			// A result can hold a new API key or a command's output, so Redis has it only sealed.
			outcome := new(Outcome)
			return outcome, s.sealer.Open(key, known.Result, outcome)
		case known.Owner == me && known.First != me && !call.Resumable:
			return nil, sandbox.Errorf(sandbox.CodeBadGateway, "the first request with this Idempotency-Key was interrupted, and may have had its effect")
		case known.Owner == me:
			// The work goes on if the caller hangs up, because the caller is likely to come back for the outcome.
			s.attempt(context.WithValue(context.WithoutCancel(ctx), attemptKey{}, attempt{known.First, known.First != me}), key, call.Resumable, known, work)
			return nil, nil
		}
		if !retry.Pause(ctx, pauses.NextBackOff()) {
			return nil, ctx.Err()
		}
	}
}

func (s *Keeper) attempt(ctx context.Context, key string, resumable bool, own store.Attempt, work func(context.Context) Outcome) {
	var outcome Outcome
	func() {
		defer retry.Every(store.AttemptLease/5, func() {
			_, _ = s.store.Begin(ctx, key, own.Fingerprint, own.Owner) // The next round tries again.
		})()
		outcome = work(ctx)
	}()
	var err error
	switch unavailable := outcome.Status == http.StatusServiceUnavailable; {
	case !unavailable && outcome.Status/100 != 4:
		err = s.store.Finish(ctx, key, own.Owner, s.sealer.Seal(key, outcome))
	case resumable && (unavailable || own.First != own.Owner):
		// The attempt is kept, so that the next try uses the same IDs. It has to find whatever an earlier try, or a host
		// that did not answer, may have made.
		err = s.store.Suspend(ctx, key, own.Owner)
	default:
		err = s.store.Finish(ctx, key, own.Owner, nil)
	}
	if err != nil {
		s.log.Warn("could not keep the result for an idempotency key", "error", err)
	}
}

// NewID returns the ID of the nth thing that a request makes. It is the same for every try at a Repeatable.
func NewID(ctx context.Context, n int) uuid.UUID {
	if a, ok := ctx.Value(attemptKey{}).(attempt); ok {
		return uuid.NewHash(sha256.New(), uuid.Nil, fmt.Append(nil, a.firstOwner, n), 4)
	}
	return uuid.New()
}

// Resumed reports whether ctx is that of a request which carries on from an interrupted try.
func Resumed(ctx context.Context) bool {
	a, _ := ctx.Value(attemptKey{}).(attempt)
	return a.resumed
}
