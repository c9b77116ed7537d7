package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/internal/durable"
)

func exportCommand() *cobra.Command {
	return command("export SANDBOX FILE", "Saves a sandbox with its disk, memory, template and settings in a file", func(r run) error {
		file := r.args[1]
		if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file; name the file to write, or - for standard output", file)
		}
		export, err := r.sandbox().Export(r.ctx)
		if err != nil {
			return err
		}
		defer export.Close()
		if file == "-" {
			_, err = io.Copy(os.Stdout, export)
		} else {
			_, err = durable.Write(file, export, 0o600, nil)
		}
		return err
	})
}

func importCommand() *cobra.Command {
	cmd := printing("import FILE [NAME]", "Makes a running sandbox from an export, with an operator's key, and prints its ID", func(r run) (err error) {
		export := os.Stdin
		if r.args[0] != "-" {
			if export, err = os.Open(r.args[0]); err != nil {
				return err
			}
			defer export.Close()
		}
		_, info, err := r.client.Import(r.ctx, export, strings.Join(r.args[1:], ""))
		if err != nil {
			return err
		}
		return r.say(info, "%s", info.ID)
	})
	cmd.Long = "Makes a running sandbox from an export. The host mounts its disk, so import only a file that you trust.\nA FILE of - is standard input."
	return cmd
}
