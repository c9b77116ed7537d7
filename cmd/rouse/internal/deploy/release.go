package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// release is the service and the port that a deploy leads to.
type release struct {
	service rouse.Service
	port    rouse.PortState
	// oldPort is the app's previous port. Its number is 0 if the port has not changed.
	oldPort rouse.PortState
	// isFirst means that no release has been live yet, and isPortNew that the port was not declared.
	isFirst, isPortNew bool
}

func visibility(private *bool, otherwise string) string {
	if private == nil {
		return otherwise
	} else if *private {
		return "private"
	}
	return "public"
}

// settings returns the app's present settings with the options applied over them. tried, if not nil, stands in for a service that the app lacks.
func settings(o Options, info rouse.SandboxInfo, tried *rouse.Service) (r release, _ error) {
	r.service, r.isFirst = *cmp.Or(tried, &rouse.Service{Name: service, Cwd: appFolder}), true
	if at := slices.IndexFunc(info.Services, func(s rouse.ServiceState) bool { return s.Name == service }); at >= 0 {
		old := info.Services[at]
		r.service, r.isFirst = rouse.Service{
			Name: service, Cmd: old.Cmd, Cwd: appFolder, Env: old.Env, User: old.User, ReadyCmd: old.ReadyCmd,
			StopSignal: old.StopSignal, StopTimeoutSeconds: old.StopTimeoutSeconds, PIDNamespace: old.PIDNamespace,
		}, false
	}
	before, _ := strconv.Atoi(r.service.Env["PORT"])
	if r.isFirst && len(info.Ports) == 1 {
		before = info.Ports[0].Port
	}
	number := cmp.Or(o.Port, before)
	if r.service.Cmd = cmp.Or(o.Cmd, r.service.Cmd); r.service.Cmd == "" || number == 0 {
		return r, fmt.Errorf("%s has not been started yet, so it needs --cmd and --port", info.Name)
	}
	// A new port takes the settings of the old one.
	for _, like := range []int{before, number} {
		if at := slices.IndexFunc(info.Ports, func(p rouse.PortState) bool { return p.Port == like }); at >= 0 {
			if r.port = info.Ports[at]; like != number {
				r.oldPort = r.port
			}
		}
	}
	r.isPortNew = r.port.Port != number
	r.port.Port, r.port.Visibility = number, visibility(o.Private, r.port.Visibility)
	r.port.Subdomain, r.port.ReadyPath = cmp.Or(o.Subdomain, r.port.Subdomain), cmp.Or(o.ReadyPath, r.port.ReadyPath)
	r.service.Env = sandbox.MergeEnv(r.service.Env, o.Sandbox.Env)
	r.service.Env["PORT"] = strconv.Itoa(number)
	return r, nil
}

// start builds an upload and switches to it. It returns the release's number.
func (r *release) start(ctx context.Context, s *rouse.Sandbox, upload string, o Options, log io.Writer) (number int, err error) {
	subdomain := r.port.Subdomain
	if err = r.openPort(ctx, s, o); err == nil {
		number, err = r.switchTo(ctx, s, upload, o, log)
	}
	if r.oldPort.Port == 0 {
		return number, err
	} else if err != nil && r.isPortNew {
		return 0, errors.Join(err, s.RemovePort(context.WithoutCancel(ctx), r.port.Port))
	} else if err != nil {
		return 0, err
	}
	if err = s.RemovePort(ctx, r.oldPort.Port); err == nil && r.port.Subdomain != subdomain {
		r.port.Subdomain = subdomain
		r.port, err = s.SetPort(ctx, r.port.Port, r.port.Settings())
	}
	return number, err
}

// openPort comes before the switch, so that files which are meant to be private are never public. A subdomain stays with the old port for now.
func (r *release) openPort(ctx context.Context, s *rouse.Sandbox, o Options) (err error) {
	if old := r.oldPort; old.Port != 0 && old.Visibility == "public" && r.port.Visibility != "public" {
		old.Visibility = r.port.Visibility
		if _, err := s.SetPort(ctx, old.Port, old.Settings()); err != nil {
			return err
		}
	}
	moves := r.oldPort.Subdomain != "" && strings.EqualFold(r.port.Subdomain, r.oldPort.Subdomain)
	if moves {
		r.port.Subdomain = ""
	}
	r.port, err = s.SetPort(ctx, r.port.Port, r.port.Settings())
	if !moves && o.Sandbox.Env[sandbox.AppURLEnv] == "" {
		r.service.Env[sandbox.AppURLEnv] = r.port.URL
	}
	return err
}

func (r *release) switchTo(ctx context.Context, s *rouse.Sandbox, upload string, o Options, log io.Writer) (int, error) {
	want := o.Sandbox
	// The build and the release may need the network.
	if _, err := s.SetLifecycle(ctx, rouse.ClockChange{IdleTimeoutSeconds: want.IdleTimeoutSeconds, DeleteAfterSeconds: want.DeleteAfterSeconds, Network: want.Network}); err != nil {
		return 0, err
	}
	if o.Build != "" {
		if exit, err := s.Stream(ctx, rouse.Exec{Cmd: o.Build, Cwd: appFolder, Env: r.service.Env, Upload: upload}, log, log); err != nil {
			return 0, err
		} else if exit.ExitCode != 0 {
			return 0, fmt.Errorf("the build ended with exit code %d, and the app is as it was", exit.ExitCode)
		}
	}
	releases, err := s.Deploy(ctx, rouse.Deploy{Upload: upload, Service: r.service, Port: &r.port.Port, WaitSeconds: o.WaitSeconds, Metadata: want.Metadata, Force: new(o.Force || o.All)})
	if err != nil || len(releases) == 0 {
		return 0, err
	}
	return releases[0].Number, nil
}
