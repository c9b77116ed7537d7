package compose

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// The keys of the metadata that marks a project's sandboxes.
const (
	markPrefix  = "rouse.compose."
	projectMark = markPrefix + "project"
	serviceMark = markPrefix + "service"
	// volumeMark is followed by a volume's name, and its value is the volume's folder.
	volumeMark = markPrefix + "volume."
)

// sandboxName has the form by which a peer in the network PROJECT finds the sandbox as plain SERVICE.
func sandboxName(project, service string) string { return project + "-" + service }

// stack is the sandboxes that Up has made for a project, oldest first.
type stack struct {
	project   string
	sandboxes []rouse.SandboxInfo
}

// findStack wakes nothing.
func findStack(ctx context.Context, client *rouse.Client, project string) (stack, error) {
	found := stack{project: project}
	for info, err := range client.List(ctx, rouse.Filter{Metadata: map[string]string{projectMark: project}}) {
		if err != nil {
			return found, err
		} else if info.Name == sandboxName(project, info.Metadata[serviceMark]) {
			found.sandboxes = append(found.sandboxes, info)
		}
	}
	return found, nil
}

// of returns a service's sandbox, if it has one.
func (s stack) of(service string) (rouse.SandboxInfo, bool) {
	at := slices.IndexFunc(s.sandboxes, func(info rouse.SandboxInfo) bool { return info.Metadata[serviceMark] == service })
	if at < 0 {
		return rouse.SandboxInfo{}, false
	}
	return s.sandboxes[at], true
}

// checkNamesAreFree fails if a sandbox from outside the stack has the name that one of the services needs.
func (s stack) checkNamesAreFree(ctx context.Context, client *rouse.Client, services []string) error {
	for _, service := range services {
		if _, exists := s.of(service); exists {
			continue
		}
		other, err := client.Sandbox(sandboxName(s.project, service)).Info(ctx)
		if err == nil && other.State != string(sandbox.Deleted) {
			return fmt.Errorf("there is a sandbox %s that this project did not make; delete it, or choose another project name with -p", other.Name)
		} else if err != nil && !errors.Is(err, rouse.ErrNotFound) {
			return err
		}
	}
	return nil
}

// isPrivate reports whether the stack has URLs, and nothing public.
func (s stack) isPrivate() bool {
	hasURL := false
	for _, info := range s.sandboxes {
		for _, port := range info.Ports {
			if port.Visibility == string(sandbox.Public) {
				return false
			}
			hasURL = hasURL || port.Protocol != sandbox.TCP
		}
	}
	return hasURL
}
