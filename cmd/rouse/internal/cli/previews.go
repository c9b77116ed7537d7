package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
	// edits has what the flags change.
	var edits []func(*rouse.PortState)
	var cmd *cobra.Command
	cmd = printing("url SANDBOX [PORT]", "Prints a port's URL, or changes who may use the port", func(r run) error {
		port, declared, err := r.port()
		for _, edit := range edits {
			edit(&port)
		}
		if err == nil && (len(edits) > 0 || !declared) {
			port, err = r.sandbox().SetPort(r.ctx, port.Port, port.Settings())
		}
		switch {
		case err != nil:
			return err
		case r.json:
		case port.URL == "":
			fmt.Fprintln(os.Stderr, "The port has no URL. Its network and `rouse sandbox forward` reach it, and --public --edge-port any opens it to all.")
			return nil
		case port.Visibility != "public" && !cmd.Flags().Changed("private"):
			fmt.Fprintln(os.Stderr, "The port is private. `rouse sandbox share` makes a link to it, and --public opens it to all.")
		}
		return r.say(port, "%s", port.URL)
	})
	cmd.Example = "  rouse sandbox url site 8000 --public\n  rouse sandbox url db 5432 --public --protocol tcp --edge-port any --allow-from 203.0.113.0/24"
	addPortFlags(cmd.Flags(), func(edit func(*rouse.PortState)) { edits = append(edits, edit) })
	cmd.MarkFlagsMutuallyExclusive("public", "private")
	return cmd
}

// addPortFlags adds a flag for each of a port's settings. One that is given passes its change to note.
func addPortFlags(flags *pflag.FlagSet, note func(edit func(*rouse.PortState))) {
	text := func(name, kind, usage string, set func(*rouse.PortState, string)) {
		addFlag(flags, name, kind, usage, func(value string) error {
			note(func(p *rouse.PortState) { set(p, value) })
			return nil
		})
	}
	onOrOff := func(name, usage string, set func(*rouse.PortState, bool)) {
		addFlag(flags, name, "bool", usage, func(value string) error {
			on, err := parseBool(value)
			note(func(p *rouse.PortState) { set(p, on) })
			return err
		})
	}
	onOrOff("public", "let anyone with the URL use the port", func(p *rouse.PortState, on bool) {
		if on {
			p.Visibility = "public"
		}
	})
	onOrOff("private", "make the port need a share link", func(p *rouse.PortState, on bool) {
		if on {
			p.Visibility, p.EdgePort, p.AllowFrom = "private", nil, nil
		}
	})
	onOrOff("refuse-loopback", "do not reach an app that listens on loopback alone, to which visitors look local", func(p *rouse.PortState, on bool) { p.RefuseLoopback = &on })
	text("ready-path", "path", "after a boot, hold the port's requests until this path answers; empty text turns that off", func(p *rouse.PortState, path string) { p.ReadyPath = path })
	text("protocol", "string", "http, h2c for gRPC, or tcp for whatever is not HTTP", func(p *rouse.PortState, protocol string) { p.Protocol = protocol })
	text("subdomain", "name", "a name under the previews' domain, such as pr-12; empty text removes it", func(p *rouse.PortState, name string) { p.Subdomain = name })
	text("allow-from", "ranges", "the only addresses that may connect to a public tcp port, separated by commas; empty text admits all", func(p *rouse.PortState, ranges string) {
		if p.AllowFrom = new(strings.Split(ranges, ",")); ranges == "" {
			p.AllowFrom = nil
		}
	})
	addFlag(flags, "edge-port", "port", "a port of the edges that leads to a public tcp port: a number, any, or 0 for none", func(value string) (err error) {
		number := sandbox.AnyEdgePort
		if !strings.EqualFold(value, "any") {
			number, err = parseWhole(value)
		}
		note(func(p *rouse.PortState) { p.EdgePort = &number })
		return err
	})
	addFlag(flags, "answer-wait", "time", "how long a TCP client that has had no answer keeps the sandbox awake (at first 1h)", func(value string) error {
		seconds, err := parseSeconds(value)
		note(func(p *rouse.PortState) { p.AnswerWaitSeconds = &seconds })
		return err
	})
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
