package spare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// workshop makes things named by their kind and a number, in a second each.
type workshop struct {
	*Shelf[string, string]
	t *testing.T

	mu     sync.Mutex // guards all below
	count  int
	extant []string // made, and neither taken nor discarded
	broken bool
}

func inWorkshop(t *testing.T, test func(*workshop)) {
	synctest.Test(t, func(t *testing.T) {
		w := &workshop{t: t}
		w.Shelf = NewShelf(2, 1, w.make, w.drop)
		test(w)
		w.Close()
		w.wantSpares("")
	})
}

func (w *workshop) make(ctx context.Context, kind string) (*string, error) {
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.broken {
		return nil, errors.New("broken")
	}
	w.count++
	w.extant = append(w.extant, fmt.Sprint(kind, w.count))
	return new(fmt.Sprint(kind, w.count)), nil
}

func (w *workshop) drop(thing *string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.extant = slices.DeleteFunc(w.extant, func(other string) bool { return other == *thing })
}

func (w *workshop) wantTake(want string, after time.Duration) {
	w.t.Helper()
	began := time.Now()
	thing, err := w.Take(w.t.Context(), "a")
	if err != nil {
		thing = new(err.Error())
	}
	if w.drop(thing); *thing != want || time.Since(began) != after {
		w.t.Fatalf("got %s after %v, want %s after %v", *thing, time.Since(began), want, after)
	}
}

// wantSpares first lets every refill end.
func (w *workshop) wantSpares(want string) {
	w.t.Helper()
	time.Sleep(time.Minute)
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := strings.Join(w.extant, " "); got != want {
		w.t.Fatalf("the spares are %q, want %q", got, want)
	}
}

func TestEachSpareIsTakenOnceAndReplaced(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		w.wantTake("a1", time.Second)
		w.wantSpares("a2")
		w.wantTake("a2", 0)
		time.Sleep(refillDelay + time.Second/2)
		w.wantTake("a3", time.Second/2) // It was half made.
	})
}

func TestKindThatWasAskedForLongestAgoLosesItsSpare(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		w.Prefill("a")
		w.wantSpares("a1")
		w.Prefill("b")
		w.Prefill("a")
		w.wantSpares("a1 b2")
		w.Prefill("c")
		w.wantSpares("a1 c3")
	})
}

func TestFailedRefillIsTriedAgainForTheNextTaker(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		w.broken = true
		w.Prefill("a")
		w.wantSpares("")
		w.wantTake("broken", time.Second)
	})
}

func TestTakerThatGivesUpEndsTheMaking(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		w.Prefill("a")
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Millisecond)
		defer cancel()
		if _, err := w.Take(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			w.t.Fatalf("got %v", err)
		}
	})
}

func TestSparesGrowWithDemandAndShrinkAfterIt(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		w.most = 3
		var takers sync.WaitGroup
		for range 5 {
			takers.Go(func() { thing, _ := w.Take(w.t.Context(), "a"); w.drop(thing) })
		}
		takers.Wait()
		time.Sleep(2 * time.Second)
		for range 3 {
			began := time.Now()
			thing, _ := w.Take(w.t.Context(), "a")
			if w.drop(thing); time.Since(began) > 0 {
				t.Error("a spare was not ready after a burst")
			}
		}
		time.Sleep(time.Minute)
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(w.extant) != 1 {
			t.Errorf("the spares are %v long after the burst", w.extant)
		}
	})
}
