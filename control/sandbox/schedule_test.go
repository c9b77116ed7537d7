package sandbox

import (
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"
)

// runs returns a schedule's runs after a time in UTC, as the clocks of its zone show them.
func runs(t *testing.T, cron, zone, after string, count int, layout string) string {
	t.Helper()
	at, _ := time.Parse("2006-01-02 15:04", after)
	planned, err := planSchedules([]Schedule{{Name: "a", Cron: cron, TimeZone: zone, Cmd: "x"}}, nil, at)
	if err != nil {
		return err.Error()
	}
	location, _ := time.LoadLocation(zone)
	var shown []string
	for range count {
		if at, err = planned[0].Next(at); err != nil {
			t.Fatal(err)
		}
		shown = append(shown, at.In(location).Format(layout))
	}
	return strings.Join(shown, ", ")
}

const aMonday = "2027-01-04 00:00"

func TestCronForms(t *testing.T) {
	for cron, want := range map[string]string{
		"30 2 * * *":        "2027-01-04 02:30:00, 2027-01-05 02:30:00",
		" */20  *\t* * * ":  "2027-01-04 00:20:00, 2027-01-04 00:40:00",
		"15,45 0 0 * * *":   "2027-01-04 00:00:15, 2027-01-04 00:00:45",
		"0 9 * FEB Mon-Tue": "2027-02-01 09:00:00, 2027-02-02 09:00:00",
		"0 0 6 * fri":       "2027-01-06 00:00:00, 2027-01-08 00:00:00", // Either the day or the weekday is enough.
		"0 0 29 2 *":        "2028-02-29 00:00:00, 2032-02-29 00:00:00",
		"@Hourly":           "2027-01-04 01:00:00, 2027-01-04 02:00:00",
		"@DAILY":            "2027-01-05 00:00:00, 2027-01-06 00:00:00",
		"@weekly":           "2027-01-10 00:00:00, 2027-01-17 00:00:00",
		"@monthly":          "2027-02-01 00:00:00, 2027-03-01 00:00:00",
		"@yearly":           "2028-01-01 00:00:00, 2029-01-01 00:00:00",
		"@Every  90M":       "2027-01-04 01:30:00, 2027-01-04 03:00:00",
		"@every 1s":         "2027-01-04 00:00:01, 2027-01-04 00:00:02",
	} {
		if got := runs(t, cron, "", aMonday, 2, time.DateTime); got != want {
			t.Errorf("%q: got %s, want %s", cron, got, want)
		}
	}
}

func TestSundayIsBothZeroAndSeven(t *testing.T) {
	for days, want := range map[string]string{
		"0": "Sun, Sun, Sun", "7": "Sun, Sun, Sun", "7-7": "Sun, Sun, Sun", "sun-sun": "Sun, Sun, Sun", "7,3": "Wed, Sun, Wed", "0-7": "Mon, Tue, Wed",
		"6-7": "Sat, Sun, Sat", "SAT-SUN": "Sat, Sun, Sat", "sat-7": "Sat, Sun, Sat", "3-7/4": "Wed, Sun, Wed", "4-7/2": "Thu, Sat, Thu",
	} {
		if got := runs(t, "0 12 * * "+days, "", aMonday, 3, "Mon"); got != want {
			t.Errorf("%q: got %s, want %s", days, got, want)
		}
	}
}

func TestChangesOfClocks(t *testing.T) {
	for _, c := range []struct{ zone, after, cron, want string }{
		// A skipped time runs once, as much later as the clocks moved.
		{"Europe/Berlin", "2027-03-27 12:00", "30 2 * * *", "28 03:30 +0200, 29 02:30 +0200"},
		{"America/New_York", "2027-03-13 12:00", "30 2 * * *", "14 03:30 -0400, 15 02:30 -0400"},
		{"Europe/Berlin", "2027-03-28 01:10", "30 2 * * *", "28 03:30 +0200, 29 02:30 +0200"},
		{"Europe/Berlin", "2027-03-27 12:00", "30 2,3 * * *", "28 03:30 +0200, 29 02:30 +0200"},
		{"America/Havana", "2027-03-13 12:00", "@daily", "14 01:00 -0400, 15 00:00 -0400"},
		{"Australia/Lord_Howe", "2027-10-02 12:00", "20,40 2 * * *", "03 02:40 +1100, 03 02:50 +1100"},
		// A repeated time runs once, when it first comes.
		{"Europe/Berlin", "2027-10-30 12:00", "30 2 * * *", "31 02:30 +0200, 01 02:30 +0100"},
		{"America/New_York", "2027-11-06 12:00", "30 1 * * *", "07 01:30 -0400, 08 01:30 -0500"},
		// A schedule for every hour keeps its pace.
		{"Europe/Berlin", "2027-03-28 00:00", "30 * * * *", "28 01:30 +0100, 28 03:30 +0200"},
		{"Europe/Berlin", "2027-10-31 00:00", "30 * * * *", "31 02:30 +0200, 31 02:30 +0100"},
	} {
		if got := runs(t, c.cron, c.zone, c.after, 2, "02 15:04 -0700"); got != c.want {
			t.Errorf("%q in %s after %s: got %s, want %s", c.cron, c.zone, c.after, got, c.want)
		}
	}
}

func TestDailyScheduleRunsOnceADayAcrossAChangeOfClocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone := rapid.SampledFrom([]string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Antarctica/Troll"}).Draw(t, "zone")
		s := Schedule{Cron: fmt.Sprint(rapid.IntRange(0, 59).Draw(t, "minute"), rapid.IntRange(0, 23).Draw(t, "hour"), " * * *"), TimeZone: zone}
		delay := time.Duration(rapid.Int64Range(0, int64(4*time.Hour)).Draw(t, "delay"))
		location, _ := time.LoadLocation(zone)
		_, change := time.Date(2027, rapid.SampledFrom([]time.Month{1, 7}).Draw(t, "month"), 1, 0, 0, 0, 0, location).ZoneBounds()
		last, _ := s.Next(change.AddDate(0, 0, -3))
		for range 6 {
			next, err := s.Next(last.Add(delay))
			if gap := next.Sub(last); err != nil || gap < 22*time.Hour || gap > 26*time.Hour {
				t.Fatalf("after %v comes %v, %v", last, next, err)
			}
			last = next
		}
	})
}

func TestBadScheduleNamesItsField(t *testing.T) {
	for field, values := range map[string][]string{
		"cron": {
			`""`, `"* * * *"`, `"* * * * * * *"`, `"60 * * * *"`, `"* * * * 8"`, `"* * * * 8-7"`, `"* * * * 1-7/0"`, `"0 0 30 2 *"`, `"TZ=UTC"`, `"@reboot"`,
			`"@every"`, `"@every 1d"`, `"@every 0s"`, `"@every -5m"`, `"@every 999ms"`, `"0 0 1 * ,"`, `", * * * * *"`, `"` + strings.Repeat("0,", 512) + `0 * * * *"`,
		},
		"time_zone":       {`"europe/berlin"`, `"Local"`, `"localtime"`, `"posix/Europe/Berlin"`, `"../UTC"`, `"+02:00"`},
		"timeout_seconds": {`-1`, `86401`},
		"name":            {`""`, `"a b"`},
		"cmd":             {`" "`},
		"user":            {`"a:b:c"`},
		"service":         {`"a/b"`},
	} {
		for _, value := range values {
			_, err := specOf(fmt.Sprintf(`{"schedules":[{"name":"a","cron":"@daily","cmd":"x",%q:%s}]}`, field, value))
			if !Is(err, CodeInvalid) || !strings.HasPrefix(err.Error(), "schedules[0]."+field) {
				t.Errorf("%s %.40s: got %v", field, value, err)
			}
		}
	}
}

func TestSchedulesAreLimitedAndHaveDistinctNames(t *testing.T) {
	const form = `{"name":"a%d","cron":"@daily","cmd":"x","timeout_seconds":86400}`
	for schedules, fits := range map[string]bool{list(32, form): true, list(33, form): false, list(1, form) + `,{"name":"A1","cron":"@daily","cmd":"x"}`: false} {
		if _, err := specOf(`{"schedules":[` + schedules + `]}`); (err == nil) != fits {
			t.Errorf("%d bytes of schedules gave %v", len(schedules), err)
		}
	}
}

func TestScheduleKeepsItsNextRunUnlessItsTimesChange(t *testing.T) {
	began := time.Unix(0, 0)
	clocks, _ := Clocks{}.With(ClockChange{Schedules: &[]Schedule{{Name: "a", Cron: "@every 2h", Cmd: "x"}, {Name: "b", Cron: "@every 1h", Cmd: "x"}}}, began)
	clocks, err := clocks.With(ClockChange{Schedules: &[]Schedule{{Name: "b", Cron: "@every 3h", Cmd: "x"}, {Name: "a", Cron: "@EVERY 2H", Cmd: "y"}}}, began.Add(time.Hour))
	if err != nil || clocks.NextRun().Sub(began) != 2*time.Hour || clocks.Schedules[0].NextAt.Sub(began) != 4*time.Hour || clocks.Schedules[0].TimeoutSeconds != 3600 {
		t.Errorf("got %+v, %v", clocks.Schedules, err)
	}
}

func FuzzCron(f *testing.F) {
	for _, seed := range []string{"30 2 * * *", "*/5 * * * * 1-7/2", "@every 90m", "0 0 * * fri-sun,7", ", * * * * *"} {
		f.Add(seed, uint32(1806195600))
	}
	f.Fuzz(func(t *testing.T, cron string, seconds uint32) {
		s, after := Schedule{Cron: cron, TimeZone: "Europe/Berlin"}, time.Unix(int64(seconds), 0)
		next, err := s.Next(after)
		if err != nil && !Is(err, CodeInvalid) || err == nil && !next.After(after) {
			t.Fatalf("after %v comes %v, %v", after, next, err)
		} else if err != nil || strings.Contains(cron, "@every") {
			return
		}
		if again, err := s.Next(next.Add(-time.Nanosecond)); !again.Equal(next) {
			t.Fatalf("the run at %v became %v, %v", next, again, err)
		}
	})
}
