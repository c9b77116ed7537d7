// Package deploy goes from a folder to an app that sleeps.
package deploy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const (
	appFolder = "/app"
	service   = "app"
	// mark is the metadata of a sandbox whose files a deploy may replace.
	mark = "rouse.deploy"
)

// Options describe an app. In an update, what is left out stays as it was.
type Options struct {
	Folder, Cmd, Build string
	Port               int
	Private            *bool
	// All also sends the files that have not changed.
	All bool
	// Wait is how long the app has to open its port.
	Wait time.Duration
	// Sandbox has the name, the size, the idle timeout and the service's environment.
	Sandbox rouse.SandboxRequest
}

// Result is a deployed app.
type Result struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	URL     string `json:"url"`
	Private bool   `json:"private"`
	Port    int    `json:"port"`
	Created bool   `json:"created"`
	Sent    int    `json:"sent"`
	Removed int    `json:"removed"`
}

var notInNames = regexp.MustCompile(`[^a-z0-9._-]+`)

// Run creates or updates the app, and returns once it listens. It writes its steps to log.
func Run(ctx context.Context, client *rouse.Client, o Options, log io.Writer) (result Result, err error) {
	files, err := scan(o.Folder)
	if err != nil {
		return result, err
	}
	if o.Sandbox.Name == "" {
		folder, _ := filepath.Abs(o.Folder) // scan has read it.
		if o.Sandbox.Name = strings.Trim(notInNames.ReplaceAllString(strings.ToLower(filepath.Base(folder)), "-"), "._-"); o.Sandbox.Name == "" {
			return result, errors.New("the folder's name makes no name for a sandbox; give --name")
		}
	}
	info, err := client.Sandbox(o.Sandbox.Name).Info(ctx)
	if result.Created = errors.Is(err, rouse.ErrNotFound) || info.State == "deleted"; result.Created {
		info, err = create(ctx, client, o, log)
	}
	if err != nil {
		return result, err
	}
	s := client.Sandbox(info.ID)
	spec, port, err := settings(o, info)
	if err != nil {
		return result, err
	}
	if !result.Created {
		fmt.Fprintf(log, "Updating %s\n", info.Name)
		if _, err := s.SetLifecycle(ctx, rouse.ClockChange{IdleTimeoutSeconds: o.Sandbox.IdleTimeoutSeconds}); err != nil {
			return result, err
		} else if _, err := s.Resume(ctx, rouse.ResumeRequest{}); err != nil {
			return result, err
		}
	}
	if result.Sent, result.Removed, err = files.sync(ctx, s, o.All, log); err != nil {
		return result, err
	}
	fmt.Fprintf(log, "Files: %d sent, %d removed\n", result.Sent, result.Removed)
	if o.Build != "" {
		if exit, err := s.Stream(ctx, rouse.Exec{Cmd: o.Build, Cwd: appFolder, Env: spec.Env}, log, log); err != nil {
			return result, err
		} else if exit.ExitCode != 0 {
			return result, fmt.Errorf("the build ended with exit code %d, so the app was not started again", exit.ExitCode)
		}
	}
	// The port comes first, so that new code which is meant to be private is never public.
	port, err = s.SetPort(ctx, port.Port, rouse.PortSettings{Visibility: port.Visibility, Protocol: port.Protocol, RewriteHost: port.RewriteHost})
	if err != nil {
		return result, err
	} else if err := s.SetService(ctx, service, spec); err != nil {
		return result, err
	}
	result.ID, result.Name, result.URL, result.Port, result.Private = info.ID, info.Name, port.URL, port.Port, port.Visibility != "public"
	return result, awaitPort(ctx, s, port.Port, o.Wait)
}

func create(ctx context.Context, client *rouse.Client, o Options, log io.Writer) (rouse.SandboxInfo, error) {
	if o.Cmd == "" || o.Port == 0 {
		return rouse.SandboxInfo{}, fmt.Errorf("%s is a new app, so it needs --cmd and --port", o.Sandbox.Name)
	}
	fmt.Fprintf(log, "Creating %s\n", o.Sandbox.Name)
	request := o.Sandbox
	request.Persistent, request.Env, request.Metadata = new(true), nil, map[string]string{mark: "1"}
	request.Ports = []rouse.Port{{Port: o.Port, Visibility: visibility(o.Private, "public")}}
	_, info, err := client.Create(ctx, request)
	return info, err
}

func visibility(private *bool, otherwise string) string {
	if private == nil {
		return otherwise
	} else if *private {
		return "private"
	}
	return "public"
}

// settings lays the options over those that the app has.
func settings(o Options, info rouse.SandboxInfo) (spec rouse.PutServiceRequest, port rouse.PortState, _ error) {
	switch want := o.Sandbox; {
	case info.Metadata[mark] == "":
		return spec, port, fmt.Errorf("the sandbox %s was not made by a deploy; choose another --name", info.Name)
	case want.Template != "" && !strings.EqualFold(want.Template, info.Template) && want.Template != info.TemplateID,
		want.CPU != nil && *want.CPU != info.CPU, want.MemoryMB != nil && *want.MemoryMB != info.MemoryMB, want.DiskGB != nil && *want.DiskGB != info.DiskGB:
		return spec, port, fmt.Errorf("%s has the template %s, %g CPU, %d MB and %d GiB, which a deploy cannot change; choose another --name",
			info.Name, info.Template, info.CPU, info.MemoryMB, info.DiskGB)
	}
	spec = rouse.PutServiceRequest{Cmd: o.Cmd, Cwd: appFolder, Env: map[string]string{}}
	if at := slices.IndexFunc(info.Services, func(s rouse.ServiceState) bool { return s.Name == service }); at >= 0 {
		spec.Cmd = cmp.Or(o.Cmd, info.Services[at].Cmd)
		maps.Copy(spec.Env, info.Services[at].Env)
	}
	before, _ := strconv.Atoi(spec.Env["PORT"])
	number := cmp.Or(o.Port, before)
	if spec.Cmd == "" || number == 0 {
		return spec, port, fmt.Errorf("%s has not been started yet, so it needs --cmd and --port", info.Name)
	}
	// A new port takes the settings of the old one.
	for _, like := range []int{before, number} {
		if at := slices.IndexFunc(info.Ports, func(p rouse.PortState) bool { return p.Port == like }); at >= 0 {
			port = info.Ports[at]
		}
	}
	port.Port, port.Visibility = number, visibility(o.Private, port.Visibility)
	maps.Copy(spec.Env, o.Sandbox.Env)
	// A service restarts when its settings change.
	spec.Env["PORT"], spec.Env["ROUSE_DEPLOY_ID"] = strconv.Itoa(number), rand.Text()
	return spec, port, nil
}

// awaitPort says why the app does not listen, if it does not.
func awaitPort(ctx context.Context, s *rouse.Sandbox, port int, limit time.Duration) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(100 * time.Millisecond) {
		if _, err := s.Stat(ctx, appFolder); err != nil { // This keeps it awake.
			return err
		}
		ports, err := s.Ports(ctx)
		if err != nil {
			return err
		}
		ports = slices.DeleteFunc(ports, func(p rouse.PortState) bool { return p.Listening == nil || !*p.Listening })
		if slices.ContainsFunc(ports, func(p rouse.PortState) bool { return p.Port == port }) {
			return nil
		}
		services, err := s.Services(ctx)
		if err != nil {
			return err
		}
		for _, state := range services {
			if state.Name == service && state.Restarts != nil && *state.Restarts >= 2 {
				return fmt.Errorf("the app keeps ending before it listens on port %d: %s", port, state.LastExit)
			}
		}
		if time.Now().After(deadline) && len(ports) > 0 {
			return fmt.Errorf("the app listens on port %d, and not on %d; correct --port", ports[0].Port, port)
		} else if time.Now().After(deadline) {
			return fmt.Errorf("the app did not listen on port %d within %v; see `rouse sandbox logs %s`, or raise --wait", port, limit, s.ID)
		}
	}
}
