package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func scheduleCommand() *cobra.Command {
	var wanted rouse.Schedule
	set := printing("set SANDBOX NAME CRON COMMAND", "Adds a schedule, or replaces the one of that name", func(r run) error {
		wanted.Name, wanted.Cron, wanted.Cmd = r.args[1], r.args[2], r.args[3]
		others, _, err := r.otherSchedules(wanted.Name)
		if err != nil {
			return err
		}
		return r.showSchedules(r.sandbox().SetLifecycle(r.ctx, rouse.ClockChange{Schedules: append(others, wanted)}))
	})
	set.Example = `  rouse sandbox schedule set shop report '30 2 * * *' ./report.sh --time-zone Europe/Berlin --service app`
	set.Flags().StringVar(&wanted.TimeZone, "time-zone", "", "a name such as Europe/Berlin (default UTC)")
	userFlag(set.Flags(), &wanted.User, "run it as this user")
	serviceFlag(set.Flags(), &wanted.Service)
	optional(set.Flags(), &wanted.TimeoutSeconds, "timeout", "time", parseSeconds, "kill a run after this long (default 1h)")

	remove := printing("delete SANDBOX NAME", "Deletes a schedule", func(r run) error {
		others, found, err := r.otherSchedules(r.args[1])
		if err != nil {
			return err
		} else if !found {
			return fmt.Errorf("%s has no schedule named %q", r.args[0], r.args[1])
		}
		return r.showSchedules(r.sandbox().SetLifecycle(r.ctx, rouse.ClockChange{Schedules: others}))
	})
	list := printing("list SANDBOX", "Lists a sandbox's schedules; `rouse sandbox events` has their results", func(r run) error {
		return r.showSchedules(r.sandbox().Lifecycle(r.ctx))
	})
	remove.Aliases, list.Aliases = []string{"rm"}, []string{"ls"}
	cmd := group("schedule", "Wakes a sandbox at set times, to run a command")
	cmd.AddCommand(set, list, remove)
	return cmd
}

// otherSchedules returns the sandbox's schedules without the one that has a name. The list is never nil.
func (r run) otherSchedules(name string) (others []rouse.Schedule, found bool, _ error) {
	lifecycle, err := r.sandbox().Lifecycle(r.ctx)
	others = []rouse.Schedule{}
	for _, s := range lifecycle.Schedules {
		others = append(others, rouse.Schedule{Name: s.Name, Cron: s.Cron, TimeZone: s.TimeZone, Cmd: s.Cmd, User: s.User, Service: s.Service, TimeoutSeconds: s.TimeoutSeconds})
	}
	others = slices.DeleteFunc(others, func(s rouse.Schedule) bool { return strings.EqualFold(s.Name, name) })
	return others, len(others) < len(lifecycle.Schedules), err
}

func (r run) showSchedules(lifecycle rouse.Lifecycle, err error) error {
	return table(r, itemsOf(lifecycle.Schedules, err), "NAME CRON ZONE NEXT COMMAND", func(s rouse.PlannedSchedule) []string {
		return []string{s.Name, s.Cron, s.TimeZone, s.NextAt.Local().Format(timeFormat), s.Cmd}
	})
}
