package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	maxSchedules                               = 32
	defaultScheduleSeconds, maxScheduleSeconds = 60 * 60, 24 * 60 * 60
)

// Schedule is a command for which a sandbox is woken at set times.
type Schedule struct {
	Name           string `json:"name"`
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
// clocks skips comes as much later as the clocks moved, and a time that a change repeats counts once.
func (s Schedule) Next(after time.Time) (time.Time, error) {
	zone, err := time.LoadLocation(s.TimeZone)
	if err != nil || s.TimeZone == "Local" {
		return time.Time{}, Invalid("time_zone", "must be a name such as Europe/Berlin, in that letter case, not %.80q", s.TimeZone)
	}
	if strings.Contains(s.Cron, "=") {
		return time.Time{}, Invalid("cron", "cannot name a time zone; use time_zone")
	}
	times, err := cronParser.Parse(sevenAsSunday(s.Cron))
	if err != nil {
		return time.Time{}, Invalid("cron", "must be like \"30 2 * * *\", not %.80q: %.200v", s.Cron, err)
	}
	const everyHour = 1<<24 - 1
	next := times.Next(after.In(zone))
	if fields, ok := times.(*cron.SpecSchedule); ok && fields.Hour&everyHour != everyHour {
		// Three hours are more than any change of clocks, so a skipped time that is still to come is found.
		wall := onWall(after.In(zone), time.UTC).Add(-3 * time.Hour)
		for next = after; !next.After(after) && !wall.IsZero(); next = onWall(wall, zone) {
			wall = times.Next(wall)
		}
	}
	if !next.After(after) {
		return time.Time{}, Invalid("cron", "%.80q names no time in the next five years", s.Cron)
	}
	return next.UTC(), nil
}

// onWall returns the moment at which the clocks of a zone show what t's own clock shows.
func onWall(t time.Time, zone *time.Location) time.Time {
	at := time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
	// For a time that the zone skips, Date returns a time on either side of the gap.
	_, offset := at.Zone()
	if shown := time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, time.FixedZone("", offset)); shown.After(at) {
		return shown
	}
	return at
}

// sevenAsSunday rewrites the weekday 7, which crontab files use and the parser does not take.
func sevenAsSunday(text string) string {
	fields := strings.Fields(text)
	if len(fields) < 5 {
		return text
	}
	days := strings.Split(fields[len(fields)-1], ",")
	for i, day := range days {
		if from, isRange := strings.CutSuffix(day, "-7"); isRange {
			days[i] = from + "-6,0"
		} else if day == "7" {
			days[i] = "0"
		}
	}
	fields[len(fields)-1] = strings.Join(days, ",")
	return strings.Join(fields, " ")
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
