package sandbox

import "testing"

func TestTroubleIsOnlyWhatStillHolds(t *testing.T) {
	const stillRunning, stillPaused, crashing = "still running, because", "still paused, because", "web keeps crashing"
	for _, c := range []struct {
		status Status
		idle   int64
		want   string
	}{
		{Status{State: Failed, LastError: "it crashed", Crashing: crashing}, 60, "it crashed"},
		{Status{State: Running, LastError: "it crashed"}, 60, ""},
		{Status{State: Running, LastError: stillRunning, Crashing: crashing}, 60, stillRunning + "; " + crashing},
		{Status{State: Running, LastError: stillRunning}, 0, ""},
		{Status{State: Running, LastError: stillPaused}, 60, ""},
		{Status{State: Paused, LastError: stillPaused}, 60, stillPaused},
		{Status{State: Deleted, LastError: "it crashed", Crashing: crashing}, 60, ""},
	} {
		record := Record{Status: c.status, Spec: Spec{Clocks: Clocks{Persistent: true, IdleTimeoutSeconds: c.idle}}}
		if got := record.Trouble(); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.status, got, c.want)
		}
	}
}
