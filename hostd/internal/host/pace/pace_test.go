package pace

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestStartsGoInOrderAndHeldRequestsFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, started := &Pacer{StartsAtOnce: 1}, make(chan string, 5)
		first, _ := p.Start(t.Context(), Other)
		gone, leave := context.WithCancel(t.Context())
		for _, waiter := range []struct {
			name     string
			ctx      context.Context
			priority Priority
		}{{"c", t.Context(), Other}, {"x", gone, Held}, {"a", t.Context(), Held}, {"d", t.Context(), Other}, {"b", t.Context(), Held}} {
			go func() {
				if done, err := p.Start(waiter.ctx, waiter.priority); err == nil {
					started <- waiter.name
					done()
				}
			}()
			synctest.Wait()
		}
		leave()
		if synctest.Wait(); len(started) > 0 {
			t.Fatal("two machines started at once")
		}
		first()
		if order := <-started + <-started + <-started + <-started; order != "abcd" {
			t.Errorf("they started in the order %s", order)
		}
	})
}

func TestAStartThatHangsHoldsUpNeitherStartsNorBackgroundWorkForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := &Pacer{StartsAtOnce: 1}, time.Now()
		if _ = p.Yield(t.Context()); time.Since(began) != 0 {
			t.Error("background work waited on a quiet host")
		}
		hung, _ := p.Start(t.Context(), Held)
		defer hung()
		if _ = p.Yield(t.Context()); time.Since(began) != longestYield {
			t.Errorf("background work waited for %v", time.Since(began))
		}
		next, _ := p.Start(t.Context(), Held)
		if next(); time.Since(began) != longestStart {
			t.Errorf("the next start waited for %v", time.Since(began))
		}
	})
}
