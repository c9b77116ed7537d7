package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// port returns the port that the second argument names, or else the sandbox's only port. declared is false if the
// named port has no settings yet.
func (r run) port() (_ rouse.PortState, declared bool, _ error) {
	info, err := r.sandbox().Info(r.ctx)
	if err != nil {
		return rouse.PortState{}, false, err
	}
	if len(r.args) > 1 {
		number, err := parseWhole(r.args[1])
		if at := slices.IndexFunc(info.Ports, func(p rouse.PortState) bool { return p.Port == number }); at >= 0 {
			return info.Ports[at], true, nil
		}
		return rouse.PortState{Port: number, Visibility: "private"}, false, err
	}
	ports := info.Ports
	if len(ports) == 0 {
		if ports, err = r.sandbox().Ports(r.ctx); err != nil {
			return rouse.PortState{}, false, err
		}
	}
	switch len(ports) {
	case 0:
		return rouse.PortState{}, false, errors.New("no port is declared or listening; name one")
	case 1:
		return ports[0], true, nil
	}
	var numbers []int
	for _, port := range ports {
		numbers = append(numbers, port.Port)
	}
	return rouse.PortState{}, false, fmt.Errorf("name one of the ports %v", numbers)
}

func urlCommand() *cobra.Command {
	var public, private bool
	var refuseLoopback *bool
	var readyPath *string
	cmd := printing("url SANDBOX [PORT]", "Prints a port's preview URL", func(r run) error {
		port, declared, err := r.port()
		if err != nil {
			return err
		}
		if public {
			port.Visibility = "public"
		} else if private {
			port.Visibility = "private"
		}
		port.RefuseLoopback = cmp.Or(refuseLoopback, port.RefuseLoopback)
		if readyPath != nil {
			port.ReadyPath = *readyPath
		}
		if public || private || refuseLoopback != nil || readyPath != nil || !declared {
			port, err = r.sandbox().SetPort(r.ctx, port.Port, port.Settings())
		}
		if err != nil {
			return err
		} else if port.Visibility != "public" && !private && !r.json {
			fmt.Fprintln(os.Stderr, "The port is private. `rouse sandbox share` makes a link to it, and --public opens it to all.")
		}
		return r.say(port, "%s", port.URL)
	})
	cmd.Flags().BoolVar(&public, "public", false, "let anyone with the URL use the port")
	cmd.Flags().BoolVar(&private, "private", false, "make the port need a share link")
	optional(cmd.Flags(), &refuseLoopback, "refuse-loopback", "bool", parseBool, "do not reach an app that listens on loopback alone, to which visitors look local")
	addFlag(cmd.Flags(), "ready-path", "path", "after a boot, hold the port's requests until this path answers; empty text turns that off",
		func(text string) error { readyPath = &text; return nil })
	cmd.MarkFlagsMutuallyExclusive("public", "private")
	return cmd
}

func shareCommand() *cobra.Command {
	var request rouse.PreviewTokenRequest
	var revoke string
	var cmd *cobra.Command
	cmd = printing("share SANDBOX [PORT]", "Prints a link to a private port, which expires", func(r run) error {
		if cmd.Flags().Changed("revoke") {
			return r.revoke(revoke)
		}
		port, _, err := r.port()
		if err != nil {
			return err
		}
		request.Port = port.Port
		link, err := r.sandbox().Share(r.ctx, request)
		if err != nil {
			return err
		} else if !r.json && port.Visibility != "public" { // The server warns of a public port.
			fmt.Fprintf(os.Stderr, "It expires at %s. To end it sooner: rouse sandbox share %s --revoke %s\n", link.ExpiresAt.Local().Format(timeFormat), plain(r.args[0]), link.ID)
		}
		return r.say(link, "%s", link.URL)
	})
	optional(cmd.Flags(), &request.TTLSeconds, "ttl", "time", parseSeconds, "how long the link works (default 1h)")
	cmd.Flags().StringVar(&revoke, "revoke", "", "end the link with this ID")
	return cmd
}

// revoke ends a share link. It fails if the ID is not that of a link to this sandbox, where the API only warns, so that
// nobody believes a live link to be ended.
func (r run) revoke(id string) error {
	info, err := r.sandbox().Info(r.ctx)
	if err == nil {
		err = r.sandbox().Unshare(r.ctx, id)
	}
	if err != nil {
		return err
	}
	sandboxID, _ := sandbox.ParseID(info.ID)
	if fits, sure := sandbox.TokenIDFits(strings.ToLower(id), sandboxID); sure && !fits {
		return fmt.Errorf("%s has no link with the ID %s; check both", label(info), id)
	}
	return nil
}
