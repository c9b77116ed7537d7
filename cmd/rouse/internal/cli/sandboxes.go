package cli

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func createCommand() *cobra.Command {
	var request rouse.SandboxRequest
	var putSettings func(any) error
	var public, private, tcp []int
	var services map[string]string
	var overrides rouse.Overrides
	var egress rouse.EgressRequest
	var program, readyPath, subdomain string
	cmd := printing("create [NAME]", "Creates a sandbox, and prints its ID once it runs", func(r run) error {
		if err := putSettings(&request); err != nil {
			return err
		}
		request.Name = strings.Join(r.args, "")
		if _, err := parseBool(request.Name); err == nil && (request.Persistent != nil || request.Entrypoint != nil) {
			return fmt.Errorf("%q would be the sandbox's name; give a flag its value as in --persistent=%[1]s", request.Name)
		}
		for _, port := range public {
			request.Ports = append(request.Ports, rouse.Port{Port: port, Visibility: "public", ReadyPath: readyPath})
		}
		for _, port := range private {
			request.Ports = append(request.Ports, rouse.Port{Port: port, ReadyPath: readyPath})
		}
		if subdomain != "" && len(request.Ports) != 1 {
			return errors.New("--subdomain needs exactly one port, from --port or --public")
		} else if subdomain != "" {
			request.Ports[0].Subdomain = subdomain
		}
		for _, port := range tcp {
			request.Ports = append(request.Ports, rouse.Port{Port: port, Protocol: "tcp"})
		}
		for name, line := range services {
			request.Services = append(request.Services, rouse.Service{
				Name: name, Cmd: line, User: overrides.User, ReadyCmd: overrides.ReadyCmd, PIDNamespace: overrides.PIDNamespace,
				StopSignal: overrides.StopSignal, StopTimeoutSeconds: overrides.StopTimeoutSeconds,
			})
		}
		if egress.Allow != nil || egress.Deny != nil {
			request.Egress = &egress
		}
		if program != "" {
			overrides.Entrypoint = []string{program}
		}
		hasCommand := program != "" || overrides.Cmd != nil
		if hasCommand && request.Entrypoint == nil {
			request.Entrypoint = new(true)
		}
		if (hasCommand || valueOf(request.Entrypoint) || len(services) == 0) && !reflect.ValueOf(overrides).IsZero() {
			request.Overrides = &overrides
		}
		if readyPath != "" && len(public)+len(private) == 0 {
			return errors.New("--ready-path needs a port, from --port or --public")
		}
		_, info, err := r.client.Create(r.ctx, request)
		if err != nil {
			return err
		}
		return r.say(info, "%s", info.ID)
	})
	cmd.Example = `  rouse sandbox create site --persistent --public 8000 --service 'web=httpd -f -p 8000 -h /home'`
	flags := cmd.Flags()
	machineFlags(flags, &request)
	flags.StringVar(&request.FromSnapshot, "from-snapshot", "", "the ID or the name of a snapshot to copy")
	optional(flags, &request.Entrypoint, "entrypoint", "bool", parseBool, "run the template's entry point as a service")
	pairsFlag(flags, &services, "service", "", "a command to keep running")
	flags.StringVar(&program, "program", "", "run this in place of the image's ENTRYPOINT and CMD")
	flags.StringArrayVar(&overrides.Cmd, "arg", nil, "a word in place of the image's CMD; may be repeated")
	userFlag(flags, &overrides.User, "the user of the entry point and the services")
	flags.StringVar(&overrides.StopSignal, "stop-signal", "", "the signal that asks the entry point and the services to end")
	optional(flags, &overrides.StopTimeoutSeconds, "stop-timeout", "time", parseSeconds, "how long they then have before they are killed")
	flags.StringVar(&overrides.ReadyCmd, "ready-cmd", "", "after a boot, hold requests until this shell line succeeds; none turns the image's HEALTHCHECK off")
	flags.StringVar(&overrides.PIDNamespace, "pid-namespace", "", "private makes a service process 1, as the entry point is; shared lets it see every process")
	flags.StringVar(&readyPath, "ready-path", "", "after a boot, hold each port's requests until this path answers there")
	flags.IntSliceVar(&public, "public", nil, "ports that anyone with the URL may use")
	flags.IntSliceVar(&private, "port", nil, "ports that need a share link")
	flags.IntSliceVar(&tcp, "tcp", nil, "ports that do not speak HTTP, for its network; rouse sandbox url can open them to all")
	subdomainFlag(flags, &subdomain)
	egressFlags(flags, &egress)
	pairsFlag(flags, &request.Metadata, "metadata", "m", "a label")
	putSettings = settingFlags(flags)
	return cmd
}

// The ID stays last, where scripts look for it.
const sandboxHeadings = "NAME STATE TEMPLATE CPU MEMORY CREATED TROUBLE ID"

func sandboxRow(s rouse.SandboxInfo) []string {
	return []string{s.Name, s.State, s.Template, fmt.Sprint(s.CPU), fmt.Sprintf("%d MB", s.MemoryMB), age(s.CreatedAt), fmt.Sprintf("%.120s", s.Trouble), s.ID}
}

func listCommand() *cobra.Command {
	var filter rouse.Filter
	cmd := printing("list", "Lists or searches sandboxes", func(r run) error {
		if filter.ParentID != "" {
			parent, err := r.client.Sandbox(filter.ParentID).Info(r.ctx)
			if err != nil {
				return err
			}
			filter.ParentID = parent.ID
		}
		return table(r, r.client.List(r.ctx, filter), sandboxHeadings, sandboxRow)
	})
	cmd.Aliases = []string{"ls"}
	cmd.Flags().StringVar(&filter.Search, "search", "", "only those that have each of these words in their name, ID, template or labels")
	cmd.Flags().StringVar(&filter.Order, "order", "", "oldest or newest first (default \"oldest\")")
	cmd.Flags().StringVar(&filter.State, "state", "", "only those in this state, which may be deleted")
	cmd.Flags().StringVar(&filter.ParentID, "parent", "", "only the forks of this sandbox")
	pairsFlag(cmd.Flags(), &filter.Metadata, "metadata", "m", "only those with this label")
	return cmd
}

func getCommand() *cobra.Command {
	return printing("get SANDBOX", "Describes a sandbox", func(r run) error {
		s, err := r.sandbox().Info(r.ctx)
		if err != nil {
			return err
		}
		rows := fields("ID", s.ID, "Name", s.Name, "State", s.State, "Deleted by", s.DeletedReason, "Trouble", s.Trouble, "Last error", valueOf(s.LastError),
			"Persistent", fmt.Sprint(s.Persistent), "Template", s.Template, "Size", sizeOf(s), "Volumes", strings.Join(s.Volumes, ", "), "Network", s.Network, "Secrets", strings.Join(s.Secrets, ", "),
			"Host", s.Host, "Runtime", s.Runtime, "Durability", s.Durability, "Created", age(s.CreatedAt), "Fork of", valueOf(s.ParentID), "Metadata", pairs(s.Metadata))
		for _, port := range s.Ports {
			rows = append(rows, []string{fmt.Sprint("Port ", port.Port), fmt.Sprintf("%s (%s)", cmp.Or(port.URL, port.Protocol), port.Visibility)})
		}
		for _, service := range s.Services {
			rows = append(rows, []string{"Service " + service.Name, service.Cmd})
		}
		return r.show(s, rows...)
	})
}

func sizeOf(s rouse.SandboxInfo) string {
	return fmt.Sprintf("%g CPU, %d MB of memory, %d GiB of disk", s.CPU, s.MemoryMB, s.DiskGB)
}

func deleteCommand() *cobra.Command {
	cmd := command("delete SANDBOX...", "Deletes sandboxes with their files, and their forks that are not promoted", func(r run) error {
		return r.each(func(ref string) error { return r.client.Sandbox(ref).Delete(r.ctx) })
	})
	cmd.Aliases = []string{"rm"}
	return cmd
}

// each calls do for every argument, and goes on after a failure.
func (r run) each(do func(arg string) error) (failures error) {
	for _, arg := range r.args {
		if err := do(arg); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", arg, err))
		}
	}
	return failures
}
