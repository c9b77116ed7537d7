package control

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Repeatable is a request with an idempotency key.
type Repeatable struct {
	Workspace, Key string
	// Request is all that a repeat must have in common with the first.
	Request []byte
	// Resumable means that the work can be done again after an edge died in it, without a second effect.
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
	seed    string
	resumed bool
}

type attemptKey struct{}

// Once does work for the first request with a key, and gives every repeat its outcome, unless
// that was a refusal. Once returns an outcome only to a repeat.
func (s *Service) Once(ctx context.Context, call Repeatable, work func(context.Context) Outcome) (*Outcome, error) {
	const wait = 25 * time.Millisecond
	key, fingerprint, me := hashKey(call.Workspace+"/"+call.Key), hashKey(string(call.Request)), rand.Text()
	for pause := wait; ; pause = min(2*pause, 10*wait) {
		known, err := s.store.Begin(ctx, key, fingerprint, me)
		switch {
		case err != nil:
			return nil, err
		case known.Fingerprint != fingerprint:
			return nil, sandbox.Errorf(sandbox.CodeKeyReused, "this Idempotency-Key was used for a request with another route or body")
		case len(known.Result) > 0:
			// A result can hold a new API key or a command's output, so Redis has it only sealed.
			outcome := new(Outcome)
			return outcome, s.sealer.open(key, known.Result, outcome)
		case known.Owner == me && known.First != me && !call.Resumable:
			return nil, sandbox.Errorf(sandbox.CodeBadGateway, "the first request with this Idempotency-Key was interrupted, and may have had its effect")
		case known.Owner == me:
			// A caller that hangs up is likely to come back for the outcome.
			s.attempt(context.WithValue(context.WithoutCancel(ctx), attemptKey{}, attempt{known.First, known.First != me}), key, call.Resumable, known, work)
			return nil, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Service) attempt(ctx context.Context, key string, resumable bool, own store.Attempt, work func(context.Context) Outcome) {
	var outcome Outcome
	func() {
		defer every(store.AttemptLease/5, func() {
			_, _ = s.store.Begin(ctx, key, own.Fingerprint, own.Owner) // The next round tries again.
		})()
		outcome = work(ctx)
	}()
	var err error
	switch unavailable := outcome.Status == http.StatusServiceUnavailable; {
	case !unavailable && outcome.Status/100 != 4:
		err = s.store.Finish(ctx, key, own.Owner, s.sealer.seal(key, outcome))
	case resumable && (unavailable || own.First != own.Owner):
		// A host that did not answer, or an earlier try, may have made what the next one has to find.
		err = s.store.Suspend(ctx, key, own.Owner)
	default:
		err = s.store.Finish(ctx, key, own.Owner, nil)
	}
	if err != nil {
		s.log.Warn("could not keep the result for an idempotency key", "error", err)
	}
}

// newID returns the ID of the nth thing that a request makes. It is the same for every try at a Repeatable.
func newID(ctx context.Context, n int) uuid.UUID {
	if a, ok := ctx.Value(attemptKey{}).(attempt); ok {
		return uuid.NewHash(sha256.New(), uuid.Nil, fmt.Append(nil, a.seed, n), 4)
	}
	return uuid.New()
}

// takeOver replaces a planned record with the one that an interrupted try stored, and reports whether there is one.
func (s *Service) takeOver(ctx context.Context, planned *sandbox.Record) (bool, error) {
	if a, _ := ctx.Value(attemptKey{}).(attempt); !a.resumed {
		return false, nil
	}
	// A try that failed has used up its ID. The next follows from it, so that every later try finds what this one makes.
	for ; ; planned.ID = uuid.NewHash(sha256.New(), planned.ID, nil, 4) {
		switch earlier, err := s.store.Get(ctx, planned.ID); {
		case sandbox.Is(err, sandbox.CodeNotFound):
			return false, nil
		case err != nil:
			return false, err
		case earlier.State == sandbox.Deleted:
		case earlier.State == sandbox.Stopped && earlier.BootMS == 0:
			// Its host died while starting it, so it lacks the memory that it was to have.
			if err := s.delete(ctx, earlier, sandbox.DeletedCreateFailed); err != nil {
				return false, err
			}
		default:
			*planned = earlier
			return true, nil
		}
	}
}
