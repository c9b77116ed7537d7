package deploy

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// release is the service and the port that a deploy leads to.
type release struct {
	spec rouse.PutServiceRequest
	port rouse.PortState
	// oldPort is the app's previous port, or 0 if the port has not changed.
	oldPort int
}

func visibility(private *bool, otherwise string) string {
	if private == nil {
		return otherwise
	} else if *private {
		return "private"
	}
	return "public"
}

// settings returns the app's present settings with the options applied over them.
func settings(o Options, info rouse.SandboxInfo) (release, error) {
	switch want := o.Sandbox; {
	case info.Metadata[mark] == "":
		return release{}, fmt.Errorf("the sandbox %s was not made by a deploy; choose another --name", info.Name)
	case want.Template != "" && !strings.EqualFold(want.Template, info.Template) && want.Template != info.TemplateID,
		want.CPU != nil && *want.CPU != info.CPU, want.MemoryMB != nil && *want.MemoryMB != info.MemoryMB, want.DiskGB != nil && *want.DiskGB != info.DiskGB:
		return release{}, fmt.Errorf("%s has the template %s, %g CPU, %d MB and %d GiB, which a deploy cannot change; choose another --name",
			info.Name, info.Template, info.CPU, info.MemoryMB, info.DiskGB)
	}
	spec := rouse.PutServiceRequest{Cmd: o.Cmd, Cwd: appFolder, Env: map[string]string{}}
	if at := slices.IndexFunc(info.Services, func(s rouse.ServiceState) bool { return s.Name == service }); at >= 0 {
		old := info.Services[at]
		spec.Cmd, spec.User, spec.ReadyCmd = cmp.Or(o.Cmd, old.Cmd), old.User, old.ReadyCmd
		spec.StopSignal, spec.StopTimeoutSeconds, spec.PIDNamespace = old.StopSignal, old.StopTimeoutSeconds, old.PIDNamespace
		maps.Copy(spec.Env, old.Env)
	}
	before, _ := strconv.Atoi(spec.Env["PORT"])
	number := cmp.Or(o.Port, before)
	if spec.Cmd == "" || number == 0 {
		return release{}, fmt.Errorf("%s has not been started yet, so it needs --cmd and --port", info.Name)
	}
	var port rouse.PortState
	// A new port takes the settings of the old one.
	for _, like := range []int{before, number} {
		if at := slices.IndexFunc(info.Ports, func(p rouse.PortState) bool { return p.Port == like }); at >= 0 {
			port = info.Ports[at]
		}
	}
	port.Port, port.Visibility = number, visibility(o.Private, port.Visibility)
	maps.Copy(spec.Env, o.Sandbox.Env)
	// A service restarts when its settings change, so a new ROUSE_DEPLOY_ID forces a restart.
	spec.Env["PORT"], spec.Env["ROUSE_DEPLOY_ID"] = strconv.Itoa(number), rand.Text()
	if before == number {
		before = 0
	}
	return release{spec, port, before}, nil
}

func (r release) open(ctx context.Context, s *rouse.Sandbox) (rouse.PortState, error) {
	if r.oldPort != 0 && r.port.Visibility != "public" {
		if err := s.RemovePort(ctx, r.oldPort); err != nil {
			return r.port, err
		}
	}
	return s.SetPort(ctx, r.port.Port, r.port.Settings())
}

func (r release) start(ctx context.Context, s *rouse.Sandbox, o Options, log io.Writer) error {
	if o.Build != "" {
		if exit, err := s.Stream(ctx, rouse.Exec{Cmd: o.Build, Cwd: appFolder, Env: r.spec.Env}, log, log); err != nil {
			return err
		} else if exit.ExitCode != 0 {
			return fmt.Errorf("the build ended with exit code %d, so the app was not started again", exit.ExitCode)
		}
	}
	_, err := s.SetLifecycle(ctx, rouse.ClockChange{IdleTimeoutSeconds: o.Sandbox.IdleTimeoutSeconds})
	if err == nil {
		err = s.SetService(ctx, service, r.spec)
	}
	if err == nil && r.oldPort != 0 && r.port.Visibility == "public" {
		err = s.RemovePort(ctx, r.oldPort)
	}
	if err != nil {
		return err
	}
	return awaitPort(ctx, s, r.port.Port, o.Wait)
}

// awaitPort waits until the app listens on its port. The same run of the service must be up at two checks in a row,
// because another process may be the one that has the port.
func awaitPort(ctx context.Context, s *rouse.Sandbox, port int, limit time.Duration) error {
	for deadline, goodRun := time.Now().Add(limit), -1; ; time.Sleep(200 * time.Millisecond) {
		if _, err := s.Stat(ctx, appFolder); err != nil { // This call keeps the sandbox awake.
			return err
		}
		ports, err := s.Ports(ctx)
		if err != nil {
			return err
		}
		services, err := s.Services(ctx)
		if err != nil {
			return err
		}
		var app rouse.ServiceState
		if at := slices.IndexFunc(services, func(s rouse.ServiceState) bool { return s.Name == service }); at >= 0 {
			app = services[at]
		}
		ports = slices.DeleteFunc(ports, func(p rouse.PortState) bool { return p.Listening == nil || !*p.Listening })
		listens := slices.ContainsFunc(ports, func(p rouse.PortState) bool { return p.Port == port })
		switch run := *cmp.Or(app.Restarts, new(0)); {
		case run >= 3:
			return fmt.Errorf("the command keeps ending, and must stay in the foreground: %s", app.LastExit)
		case listens && app.Running != nil && *app.Running:
			if run == goodRun {
				return nil
			}
			goodRun = run
		case time.Now().Before(deadline):
		case !listens && len(ports) > 0:
			return fmt.Errorf("the app listens on port %d, and not on %d; correct --port", ports[0].Port, port)
		default:
			return fmt.Errorf("the app did not listen on port %d within %v; see `rouse sandbox logs %s`, or raise --wait", port, limit, s.ID)
		}
	}
}
