package activator

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestPaceFollowsWhatTheAppTakes(t *testing.T) {
	const crowd = 100
	for name, app := range map[string]struct {
		accepts, answers bool
		// want is how many have been let through at first, and after each step.
		want []int64
	}{
		"one that does not accept": {false, false, []int64{4, 4, 4}},
		"one that is slow":         {true, false, []int64{4, 12, 28}},
		"one that answers":         {true, true, []int64{crowd}},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPace()
			var through atomic.Int64
			for range crowd {
				go func() {
					connected, answered, err := p.wait(t.Context())
					if err != nil {
						return
					}
					if through.Add(1); app.accepts {
						connected()
					}
					if !app.answers {
						<-t.Context().Done()
					}
					answered()
				}()
			}
			for step, want := range app.want {
				if synctest.Wait(); through.Load() != want {
					t.Errorf("%s: %d are through after %d steps; want %d", name, through.Load(), step, want)
				}
				time.Sleep(paceStep)
			}
		})
	}
}
