package cli

import (
	"errors"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func editCommand() *cobra.Command {
	var edit rouse.Edit
	var egress rouse.EgressRequest
	var cmd *cobra.Command
	cmd = printing("edit SANDBOX", "Changes a sandbox's name, metadata, environment, secrets or egress rules", func(r run) error {
		if cmd.Flags().Changed("allow") || cmd.Flags().Changed("deny") {
			edit.Egress = &egress
		}
		if reflect.ValueOf(edit).IsZero() {
			return errors.New("say what to change; see --help")
		}
		info, err := r.sandbox().Edit(r.ctx, edit)
		if err != nil {
			return err
		}
		return r.say(info, "%s is changed", label(info))
	})
	cmd.Long = "Changes a sandbox, and wakes nothing. A change of its environment or secrets restarts its services.\n--allow and --deny together replace its egress rules, and --allow '' removes them."
	cmd.Example = "  API_TOKEN=... rouse sandbox edit shop --secret API_TOKEN\n  rouse sandbox edit agent --allow pypi.org,'*.pythonhosted.org'"
	flags := cmd.Flags()
	flags.StringVar(&edit.Name, "name", "", "the new name")
	pairsFlag(flags, &edit.Metadata, "metadata", "m", "a label")
	flags.StringArrayVar(&edit.RemoveMetadata, "remove-metadata", nil, "the key of a label to remove; may be repeated")
	pairsFlag(flags, &edit.Env, "env", "e", "an environment variable")
	flags.StringArrayVar(&edit.RemoveEnv, "remove-env", nil, "a variable to remove; may be repeated")
	secretFlag(flags, &edit.Secrets)
	flags.StringArrayVar(&edit.RemoveSecrets, "remove-secret", nil, "a secret to remove; may be repeated")
	egressFlags(flags, &egress)
	return cmd
}

func secretFlag(flags *pflag.FlagSet, field *map[string]string) {
	pairsFlag(flags, field, "secret", "", "a variable whose value is sealed and never shown; a NAME alone takes its value from this environment")
}

func egressFlags(flags *pflag.FlagSet, egress *rouse.EgressRequest) {
	flags.StringSliceVar(&egress.Allow, "allow", nil, "the only host names, addresses and ranges that it may connect to")
	flags.StringSliceVar(&egress.Deny, "deny", nil, "host names, addresses and ranges that it may not connect to")
}
