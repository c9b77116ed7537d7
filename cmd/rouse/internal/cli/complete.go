package cli

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// completeArguments returns the shell completions for the argument that the usage line has at that position.
func completeArguments(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	words := strings.Fields(cmd.Use)[1:]
	if len(words) == 0 || len(args) >= len(words) && !strings.Contains(cmd.Use, "...") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	word := strings.Trim(words[min(len(args), len(words)-1)], "[].")
	switch word {
	case "FOLDER":
		return nil, cobra.ShellCompDirectiveFilterDirs
	case "FROM", "TO":
		return nil, cobra.ShellCompDirectiveDefault
	case "true|false":
		return strings.Split(word, "|"), cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var completions []string
	switch client, err := connect(rouse.Config{RetryFor: -1}); {
	case err != nil:
	case word == "SANDBOX":
		completions = complete(client.List(ctx, rouse.Filter{}), typed, func(s rouse.SandboxInfo) (string, string) { return label(s), s.State })
	case word == "SNAPSHOT":
		completions = complete(client.Snapshots(ctx, ""), typed, func(s rouse.Snapshot) (string, string) { return s.ID, s.Name })
	case word == "KEY":
		completions = complete(client.Keys(ctx), typed, func(k rouse.Key) (string, string) { return k.ID, k.Workspace })
	case word == "HOST":
		completions = complete(client.Hosts(ctx), typed, func(h rouse.Host) (string, string) { return h.ID, h.State })
	}
	return completions, cobra.ShellCompDirectiveNoFileComp
}

func complete[T any](items iter.Seq2[T, error], typed string, describe func(T) (value, note string)) (completions []string) {
	for item, err := range items {
		if value, note := describe(item); err == nil && strings.HasPrefix(value, typed) {
			completions = append(completions, cobra.CompletionWithDesc(value, plain(note)))
		}
	}
	return completions
}
