package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/robfig/cron/v3"
)

const (
	maxSchedules                               = 32
	defaultScheduleSeconds, maxScheduleSeconds = 60 * 60, 24 * 60 * 60
)

// Schedule is a command for which a sandbox is woken at set times.
type Schedule struct {
	Name           string `json:"name" doc:"Names it in events and logs."`
	Cron           string `json:"cron" doc:"Minute, hour, day, month and weekday, with an optional second before them; or @hourly, @daily, @weekly, @monthly, @yearly or @every 90m."`
	TimeZone       string `json:"time_zone,omitempty" doc:"A name such as Europe/Berlin. Default: UTC."`
	Cmd            string `json:"cmd" doc:"A line for /bin/sh."`
	User           string `json:"user,omitempty" doc:"A name or a UID, with an optional :GROUP. Default: root."`
	Service        string `json:"service,omitempty" doc:"Run it with this service's environment, folder and user."`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty" maximum:"86400" doc:"Default: 3600."`
}

// PlannedSchedule is a schedule with the time of its next run. The host moves that time on, durably, before it starts a run.
type PlannedSchedule struct {
	Schedule
	NextAt time.Time `json:"next_at"`
}

var cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// Next returns the first run after a time. A schedule for set hours follows the wall clock: a time that a change of
// clocks skips comes as much later as the clocks moved, and a time that a change repeats counts only when it first comes.
func (s Schedule) Next(after time.Time) (time.Time, error) {
	zone, err := time.LoadLocation(s.TimeZone)
	// Names in lower case, such as localtime, are files that one machine has and another may not.
	if err != nil || s.TimeZone == "Local" || s.TimeZone != "" && !unicode.IsUpper(rune(s.TimeZone[0])) {
		return time.Time{}, Invalid("time_zone", "must be a name such as Europe/Berlin, in that letter case, not %.80q", s.TimeZone)
	}
	times, err := parseCron(s.Cron)
	if err != nil {
		return time.Time{}, err
	}
	const everyHour = 1<<24 - 1
	var next time.Time
	if fields, ok := times.(*cron.SpecSchedule); ok && fields.Hour&everyHour != everyHour {
		next = nextOnWall(times, after.In(zone))
	} else {
		next = times.Next(after.In(zone))
	}
	if !next.After(after) {
		return time.Time{}, Invalid("cron", "%.80q names no time in the next five years", s.Cron)
	}
	return next.UTC(), nil
}

func parseCron(text string) (cron.Schedule, error) {
	fields := strings.Fields(text)
	switch {
	case strings.Contains(text, "="):
		return nil, Invalid("cron", "cannot name a time zone; use time_zone")
	case slices.ContainsFunc(fields, func(field string) bool { return strings.Trim(field, ",") == "" }):
		// The parser takes such a field, and then tries each second of five years.
		return nil, Invalid("cron", "has a field with nothing but commas: %.80q", text)
	case len(fields) == 2 && fields[0] == "@every":
		if period, err := time.ParseDuration(fields[1]); err == nil && period < time.Second { // The parser would make it a second.
			return nil, Invalid("cron", "needs a period of at least 1s, not %.80q", fields[1])
		}
	case len(fields) >= 5:
		days := strings.Split(fields[len(fields)-1], ",")
		for i := range days {
			days[i] = sundayAsZero(days[i])
		}
		fields[len(fields)-1] = strings.Join(days, ",")
	}
	times, err := cronParser.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, Invalid("cron", "must be like \"30 2 * * *\", not %.80q: %.200v", text, err)
	}
	return times, nil
}

// sundayAsZero rewrites the weekday 7, and a range that ends on Sunday, which crontab files use and the parser does not take.
func sundayAsZero(days string) string {
	span, stepText, hasStep := strings.Cut(days, "/")
	from, to, _ := strings.Cut(span, "-")
	first, err := strconv.Atoi(from)
	if err != nil {
		first = slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, from)
	}
	step := 1
	if hasStep {
		step, _ = strconv.Atoi(stepText) // The parser refuses a bad one.
	}
	switch endsOnSunday := to == "7" || to == "sun" && first > 0; {
	case days == "7":
		return "0"
	case !endsOnSunday || first < 0 || first > 7 || step < 1:
		return days
	}
	var listed []string
	for day := first; day <= 7; day += min(step, 8) {
		listed = append(listed, strconv.Itoa(day%7))
	}
	return strings.Join(listed, ",")
}

// nextOnWall returns the first moment after a time at which the clocks of its zone come to one of the times, or the zero time.
func nextOnWall(times cron.Schedule, after time.Time) (next time.Time) {
	// Three hours are more than any change of clocks, so a skipped time that is still to come is found.
	for wall := times.Next(wallOf(after).Add(-3 * time.Hour)); !wall.IsZero(); wall = times.Next(wall) {
		at, isSkipped := momentOf(wall, after.Location())
		if at.After(after) && (next.IsZero() || at.Before(next)) {
			next = at
		}
		if at.After(after) && !isSkipped { // A skipped time may have moved past the times that follow it.
			break
		}
	}
	return next
}

// wallOf returns what t's own clock shows, as a time in UTC.
func wallOf(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// momentOf returns when the clocks of a zone first show wall. If they skip it, it returns when they would have shown it.
func momentOf(wall time.Time, zone *time.Location) (at time.Time, isSkipped bool) {
	// time.Date does not say which side of a change it picks, so this tries the offsets of the day before and the day after.
	withOffsetOf := func(day int) time.Time {
		_, offset := wall.AddDate(0, 0, day).In(zone).Zone()
		return wall.Add(-time.Duration(offset) * time.Second).In(zone)
	}
	before, after := withOffsetOf(-1), withOffsetOf(1)
	if !wallOf(before).Equal(wall) && wallOf(after).Equal(wall) {
		return after, false
	}
	return before, !wallOf(before).Equal(wall)
}

// planSchedules checks the schedules, and gives each its next run. One whose times have not changed keeps the run that it had.
func planSchedules(wanted []Schedule, had []PlannedSchedule, now time.Time) (planned []PlannedSchedule, _ error) {
	if len(wanted) > maxSchedules {
		return nil, Invalid("schedules", "is limited to %d entries", maxSchedules)
	}
	for n, s := range wanted {
		prefix := fmt.Sprintf("schedules[%d].", n)
		s.Cron, s.TimeZone = keyword(s.Cron), strings.TrimSpace(s.TimeZone)
		next, err := s.Next(now)
		switch s.TimeoutSeconds = cmp.Or(s.TimeoutSeconds, defaultScheduleSeconds); {
		case err != nil:
			return nil, Errorf(CodeInvalid, "%s%s", prefix, ProblemFor(err, "").Detail)
		case s.TimeoutSeconds < 0 || s.TimeoutSeconds > maxScheduleSeconds:
			return nil, Invalid(prefix+"timeout_seconds", "must be between 1 and %d, not %d", maxScheduleSeconds, s.TimeoutSeconds)
		case slices.ContainsFunc(planned, func(other PlannedSchedule) bool { return strings.EqualFold(other.Name, s.Name) }):
			return nil, Invalid("schedules", "lists %q twice", s.Name)
		}
		if err := cmp.Or(CheckName(prefix+"name", s.Name), checkCommand(prefix+"cmd", s.Cmd), checkText(prefix+"cron", s.Cron, 1<<10),
			CheckUser(prefix+"user", s.User), checkOptionalName(prefix+"service", s.Service)); err != nil {
			return nil, err
		}
		for _, old := range had {
			if old.Name == s.Name && old.Cron == s.Cron && old.TimeZone == s.TimeZone {
				next = old.NextAt
			}
		}
		planned = append(planned, PlannedSchedule{s, next})
	}
	return planned, nil
}

// NextRun returns when the first of the schedules is due, or the zero time if there is none.
func (c *Clocks) NextRun() (first time.Time) {
	for _, s := range c.Schedules {
		if !s.NextAt.IsZero() && (first.IsZero() || s.NextAt.Before(first)) {
			first = s.NextAt
		}
	}
	return first
}
