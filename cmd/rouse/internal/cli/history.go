package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const timeFormat = time.DateTime

func logsCommand() *cobra.Command {
	var query rouse.LogQuery
	cmd := printing("logs SANDBOX", "Prints the output of a sandbox's services, without waking it", func(r run) error {
		onTerminal := term.IsTerminal(int(os.Stdout.Fd()))
		for line, err := range r.sandbox().Logs(r.ctx, query) {
			if err == nil && r.json {
				err = r.show(line)
			} else if err == nil {
				if onTerminal {
					line.Line = plainLines(line.Line)
				}
				_, err = fmt.Printf("%s %s | %s\n", line.Time.Local().Format(timeFormat), plain(line.Service), line.Line)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	cmd.Flags().BoolVarP(&query.Follow, "follow", "f", false, "go on with new lines")
	cmd.Flags().StringVar(&query.Service, "service", "", "only this service's")
	optional(cmd.Flags(), &query.Tail, "tail", "int", parseWhole, "how many past lines to print (default 1000)")
	return cmd
}

func eventsCommand() *cobra.Command {
	query := rouse.EventQuery{}
	cmd := printing("events [SANDBOX]", "Prints why and when a sandbox, or any, slept and woke", func(r run) error {
		list := r.client.Events
		if len(r.args) > 0 {
			list, query.After = r.sandbox().Events, "0-0"
		}
		events, err := list(r.ctx, query)
		if err != nil {
			return err
		}
		for e, err := range events {
			if err != nil {
				return err
			}
			what := e.Type
			if e.Type == "state" {
				what = e.To
			}
			if len(r.args) == 0 {
				what = fmt.Sprintf("%s  %-12s", e.SandboxID, what)
			}
			if err := r.say(e, "%s  %-12s %7.0f ms  %s", e.At.Local().Format(timeFormat), what, e.DurationMS, joined(e.Reason, e.Detail)); err != nil {
				return err
			}
		}
		return nil
	})
	cmd.Flags().BoolVarP(&query.Follow, "follow", "f", false, "go on with new events; for all sandboxes, print only those")
	return cmd
}
