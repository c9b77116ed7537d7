// Package schedules wakes a sandbox for its scheduled commands, and runs them.
//
// Edges only prompt the host, as they do for every timer. The host syncs a manifest with the time of the next run before it
// starts a command, so a run cannot start twice, whatever is repeated or restarted.
package schedules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A host need not have the time zones that its edges have.

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
)

const (
	// retryDelay follows a wake that failed.
	retryDelay = 30 * time.Second
	// lateAfter is the delay beyond which a run's event mentions it.
	lateAfter = 10 * time.Second
	// maxLogged bounds the output of one run that is logged, and maxTail what its event shows.
	maxLogged, maxTail = 1 << 20, 500
)

// RunDue starts the runs that are due. However many times a schedule has missed, it runs once.
func RunDue(driver *transition.Driver, t *instance.Turn) {
	due := slices.DeleteFunc(slices.Clone(t.Record().Schedules), func(s sandbox.PlannedSchedule) bool { return !instance.Passed(s.NextAt) })
	if len(due) == 0 {
		return
	}
	t.Because(sandbox.BySchedule, due[0].Name)
	wakes := t.Record().Persistent || t.Record().State == sandbox.Running
	var err error
	if wakes {
		err = driver.Wake(t)
	}
	if err == nil {
		err = commit(t, due)
	}
	if err != nil {
		t.Delay(func(d *instance.Delays) { d.ScheduleAt = time.Now().Add(retryDelay) })
		t.Log.Warn("could not start a scheduled run; trying again", "schedule", due[0].Name, "error", err)
		return
	}
	for _, s := range due {
		switch {
		case !wakes:
			t.Note(sandbox.EventSchedule, s.Name+" was skipped, because the sandbox is asleep and is not persistent")
		case slices.Contains(t.Scheduled, s.Name):
			t.Note(sandbox.EventSchedule, s.Name+" was skipped, because its last run has not ended")
		default:
			start(t, s)
		}
	}
}

// commit moves the due schedules on to their next times, durably.
func commit(t *instance.Turn, due []sandbox.PlannedSchedule) error {
	for _, name := range t.Manifest().Runs {
		if !slices.Contains(t.Scheduled, name) {
			t.Note(sandbox.EventSchedule, name+" was cut, because its host daemon ended or the sandbox moved")
		}
	}
	m := t.Manifest()
	m.Runs, m.Record.Schedules = slices.Clone(t.Scheduled), slices.Clone(m.Record.Schedules)
	for n, s := range m.Record.Schedules {
		if !slices.Contains(due, s) {
			continue
		}
		m.Record.Schedules[n].NextAt, _ = s.Next(time.Now()) // A schedule with no next time gets the zero time, and is over.
		if t.Record().State == sandbox.Running && !slices.Contains(m.Runs, s.Name) {
			m.Runs = append(m.Runs, s.Name)
		}
	}
	return t.Commit(m)
}

// start runs a schedule's command in a running sandbox, which it keeps awake meanwhile.
func start(t *instance.Turn, s sandbox.PlannedSchedule) {
	i, r, began, what := t.Instance, t.Run(), time.Now(), "the schedule "+s.Name
	t.Scheduled = append(t.Scheduled, s.Name)
	i.Activity.AddWaiters(1, what)
	i.Registry.Workers.Go(func() {
		defer i.Activity.AddWaiters(-1, what)
		result := run(i, r, s.Schedule)
		if late := began.Sub(s.NextAt); late > lateAfter {
			result = fmt.Sprintf("began %v late, and %s", late.Round(time.Second), result)
		}
		_, _ = i.InTurn(context.Background(), func(t *instance.Turn) error { // Otherwise the next run reports this one as cut.
			isOurs := func(name string) bool { return name == s.Name }
			m := t.Manifest()
			t.Scheduled, m.Runs = slices.DeleteFunc(t.Scheduled, isOurs), slices.DeleteFunc(slices.Clone(m.Runs), isOurs)
			t.BecauseSince(sandbox.BySchedule, began)
			t.Set(m, instance.Save, instance.Event{Type: sandbox.EventSchedule, Detail: s.Name + " " + result})
			return nil
		})
	})
}

// run runs the command, logs its output, and says how it ended.
func run(i *instance.Instance, r *instance.Run, s sandbox.Schedule) string {
	exec, err := sandbox.Exec{Cmd: s.Cmd, User: s.User, Service: s.Service, TimeoutSeconds: float64(s.TimeoutSeconds)}.Resolved(i.Record().Services)
	if err != nil {
		return fmt.Sprintf("could not be run: %v", err)
	}
	ctx, cancel := context.WithTimeout(r.Life, time.Duration(s.TimeoutSeconds)*time.Second+i.Registry.CallTimeout)
	defer cancel()
	defer context.AfterFunc(i.Registry.Life, cancel)()
	out := &output{sandbox: i, name: s.Name, partial: map[string]string{}}
	exit, err := r.Agent.StreamExec(ctx, exec, out.write)
	if out.flush(); err == nil {
		err = r.Sync()
	}
	switch {
	case err != nil && r.Life.Err() != nil:
		return "was cut, because the sandbox was put to sleep or failed"
	case err != nil:
		return fmt.Sprintf("could not be run: %.200v", err)
	case exit.TimedOut:
		return fmt.Sprintf("was killed after %d s", s.TimeoutSeconds)
	case exit.ExitCode == 0:
		return "ended with exit code 0"
	}
	return strings.TrimSpace(fmt.Sprintf("ended with exit code %d\n%s", exit.ExitCode, out.tail))
}

// output puts what a run prints in the sandbox's log, under the name of its schedule.
type output struct {
	sandbox *instance.Instance
	name    string
	logged  int
	// partial has each stream's unfinished line, and tail the end of both.
	partial map[string]string
	tail    string
}

func (o *output) write(stream string, data []byte) {
	o.tail += string(data)
	o.tail = o.tail[max(0, len(o.tail)-maxTail):]
	if o.logged += len(data); o.logged > maxLogged {
		return
	}
	texts := strings.Split(o.partial[stream]+string(data), "\n")
	o.partial[stream] = texts[len(texts)-1]
	o.log(stream, texts[:len(texts)-1]...)
}

func (o *output) flush() {
	for stream, text := range o.partial {
		if text != "" {
			o.log(stream, text)
		}
	}
	if o.logged > maxLogged {
		o.log("system", fmt.Sprintf("only the first %d bytes of the run's output are logged", maxLogged))
	}
}

func (o *output) log(stream string, texts ...string) {
	const maxLine = 16 << 10
	lines := make([]sandbox.LogLine, len(texts))
	for n, text := range texts {
		lines[n] = sandbox.LogLine{Time: time.Now().UTC(), Service: o.name, Stream: stream, Line: strings.TrimSuffix(text[:min(len(text), maxLine)], "\r")}
	}
	o.sandbox.AddLogs(lines)
}
