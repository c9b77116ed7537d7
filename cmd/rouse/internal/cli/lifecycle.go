package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func transitionCommands() []*cobra.Command {
	transition := func(name, short string, act func(*rouse.Sandbox, context.Context) (rouse.SandboxInfo, error)) *cobra.Command {
		return printing(name+" SANDBOX...", short, func(r run) error {
			return r.each(func(ref string) error {
				info, err := act(r.client.Sandbox(ref), r.ctx)
				if err != nil {
					return err
				}
				if !info.ExpiresAt.IsZero() && !r.json {
					fmt.Fprintf(os.Stderr, "Unless it is used, %s is deleted at %s. `rouse sandbox lifecycle` changes that.\n", plain(label(info)), info.ExpiresAt.Local().Format(timeFormat))
				}
				return r.say(info, "%s is %s", label(info), info.State)
			})
		})
	}
	resume := func(name, short string) *cobra.Command {
		var request rouse.ResumeRequest
		cmd := transition(name, short, func(s *rouse.Sandbox, ctx context.Context) (rouse.SandboxInfo, error) { return s.Resume(ctx, request) })
		deadlineFlag(cmd.Flags(), &request.DeadlineSeconds)
		diskFlag(cmd.Flags(), &request.DiskGB)
		optional(cmd.Flags(), &request.AcceptRollback, "accept-rollback", "bool", parseBool, "if its host is lost, use a replica that is out of date")
		return cmd
	}
	var stopRequest rouse.StopRequest
	stop := transition("stop", "Ends a sandbox's processes and keeps its files", func(s *rouse.Sandbox, ctx context.Context) (rouse.SandboxInfo, error) {
		return s.StopWith(ctx, stopRequest)
	})
	optional(stop.Flags(), &stopRequest.DiscardMemory, "discard-memory", "bool", parseBool, "give its processes no signal, so what they hold only in memory is lost")
	return []*cobra.Command{
		transition("pause", "Freezes a sandbox in memory", (*rouse.Sandbox).Pause),
		transition("hibernate", "Writes a sandbox's memory to disk", (*rouse.Sandbox).Hibernate),
		stop,
		transition("restart", "Boots a running sandbox again", (*rouse.Sandbox).Restart),
		resume("resume", "Wakes a sandbox from any sleep"), resume("wake", "Is the same as resume"),
	}
}

func lifecycleCommand() *cobra.Command {
	var putSettings func(any) error
	cmd := printing("lifecycle SANDBOX", "Shows a sandbox's clocks and why it is awake, or changes them", func(r run) error {
		var change rouse.ClockChange
		if err := putSettings(&change); err != nil {
			return err
		}
		return r.clocks(change)
	})
	putSettings = settingFlags(cmd.Flags())
	return cmd
}

// valueFlag adds a flag that stands for a command's second argument, as PandaStack's command line has it. The function that it returns gives the value.
func valueFlag(cmd *cobra.Command, name, kind, otherwise string) func(run) (string, error) {
	var given *string
	addFlag(cmd.Flags(), name, kind, "the same as the second argument", func(text string) error { given = &text; return nil })
	return func(r run) (string, error) {
		switch {
		case len(r.args) > 1 && (given == nil || kind == "bool" && *given == "true"): // As in --persistent false.
			return r.args[1], nil
		case len(r.args) == 1 && given != nil:
			return *given, nil
		case len(r.args) == 1 && otherwise != "":
			return otherwise, nil
		}
		return "", fmt.Errorf("give either the second argument or --%s", name)
	}
}

func setTTLCommand() *cobra.Command {
	var value func(run) (string, error)
	cmd := printing("set-ttl SANDBOX [TIME]", "Sets how long a sandbox that is not persistent may be idle", func(r run) error {
		text, err := value(r)
		seconds, parseErr := parseSeconds(text)
		if err = cmp.Or(err, parseErr); err != nil {
			return err
		}
		return r.clocks(rouse.ClockChange{TTLSeconds: &seconds})
	})
	value = valueFlag(cmd, "ttl", "time", "")
	return cmd
}

func setPersistentCommand() *cobra.Command {
	var value func(run) (string, error)
	cmd := printing("set-persistent SANDBOX [true|false]", "Makes an idle sandbox sleep, or with false, expire", func(r run) error {
		text, err := value(r)
		persistent, parseErr := parseBool(text)
		if err = cmp.Or(err, parseErr); err != nil {
			return err
		}
		return r.clocks(rouse.ClockChange{Persistent: &persistent})
	})
	value = valueFlag(cmd, "persistent", "bool", "true")
	return cmd
}

// clocks applies a change and shows the sandbox's clocks. An empty change is not sent, because a change counts as activity.
func (r run) clocks(change rouse.ClockChange) (err error) {
	var l rouse.Lifecycle
	if reflect.ValueOf(change).IsZero() {
		l, err = r.sandbox().Lifecycle(r.ctx)
	} else {
		l, err = r.sandbox().SetLifecycle(r.ctx, change)
	}
	if err != nil {
		return err
	}
	whenIdle := fmt.Sprintf("%s after %s", l.IdleAction, span(l.IdleTimeoutSeconds))
	if !l.Persistent {
		whenIdle = "delete after " + span(l.TTLSeconds)
	} else if l.IdleTimeoutSeconds == 0 {
		whenIdle = "stay awake"
	}
	rows := fields("Persistent", fmt.Sprint(l.Persistent), "When idle", whenIdle, "Idle for", span(l.IdleSeconds))
	if l.DeadlineSeconds != nil {
		rows = append(rows, []string{"Deadline", "in " + span(*l.DeadlineSeconds)})
	}
	if !l.ExpiresAt.IsZero() {
		rows = append(rows, []string{"Expires", l.ExpiresAt.Local().Format(timeFormat) + ", unless it is used"})
	}
	if seconds := valueOf(l.DeleteAfterSeconds); seconds > 0 {
		rows = append(rows, []string{"Deleted", "after " + span(seconds) + " with no visit"})
	}
	limit := func(name string, rate *int, unit string) {
		if valueOf(rate) > 0 {
			rows = append(rows, []string{name, fmt.Sprintf("%d %s a second", *rate, unit)})
		}
	}
	limit("Disk limit", l.DiskMBPerSecond, "MB")
	limit("Disk limit", l.DiskIops, "operations")
	limit("Network limit", l.NetworkMBPerSecond, "MB")
	if w := l.LastWake; w != nil {
		rows = append(rows, []string{"Last wake", fmt.Sprintf("%s, from %s in %.0f ms (%s)", age(w.At), w.From, w.DurationMS, joined(w.Reason, w.Request))})
	}
	for _, obstacle := range l.AwakeBecause {
		text := joined(obstacle.Reason, obstacle.Detail)
		if !obstacle.Until.IsZero() {
			text += ", for " + span(int(max(time.Until(obstacle.Until), 0).Seconds())) + " more"
		}
		rows = append(rows, []string{"Awake because", text})
	}
	return r.show(l, rows...)
}

func joined(reason, detail string) string {
	if detail == "" {
		return reason
	}
	return reason + ": " + detail
}
