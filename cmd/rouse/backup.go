package main

import (
	"context"
	"flag"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/backup"
	"github.com/rouse-proxy/rouse/cmd/rouse/internal/up"
)

func backupCommands() []*cobra.Command {
	command := func(name, short, long string, run func(ctx context.Context, dir, file string) error) *cobra.Command {
		flags := flag.NewFlagSet(name, flag.ExitOnError)
		dir := flags.String("dir", up.DefaultDir, "the data folder")
		return withFlags(&cobra.Command{Use: name + " [--dir <folder>] <file>", Short: short, Long: long}, flags, func(args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one file, as in `rouse %s rouse.tar.zst`", name)
			}
			ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			return run(ctx, *dir, args[0])
		})
	}
	return []*cobra.Command{
		command("backup", "Saves all of a running `rouse up` in one file", `Saves every sandbox, snapshot, template and key while Rouse serves. Each running
sandbox is frozen only while it is copied, and none is woken. The file has secrets.`, func(ctx context.Context, dir, file string) error {
			size, err := backup.Save(ctx, dir, file)
			if err == nil {
				fmt.Printf("Wrote %s to %s.\n", humanize.Bytes(uint64(size)), file)
			}
			return err
		}),
		command("restore", "Makes a data folder from a backup", "Unpacks a file from `rouse backup` into a folder that has no Rouse's data.", func(ctx context.Context, dir, file string) error {
			taken, err := backup.Restore(ctx, dir, file)
			if err == nil {
				fmt.Printf("Restored the backup of %s. Start it with: rouse up --dir %q\n", taken.Format(time.RFC3339), dir)
			}
			return err
		}),
	}
}
