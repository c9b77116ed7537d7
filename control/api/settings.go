package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type portsView struct {
	Ports []portView `json:"ports"`
}

type servicesView struct {
	Services []serviceView `json:"services"`
}

type putPortInput struct {
	ID   string `path:"id"`
	Port int    `path:"port"`
	Body struct {
		Visibility sandbox.Visibility `json:"visibility,omitempty" enum:"private,public"`
	}
}

type removePortInput struct {
	ID   string `path:"id"`
	Port int    `path:"port" minimum:"1" maximum:"65535"`
}

type putServiceInput struct {
	ID   string `path:"id"`
	Name string `path:"name"`
	Body struct {
		Cmd string            `json:"cmd"`
		Cwd string            `json:"cwd,omitempty"`
		Env map[string]string `json:"env,omitempty"`
	}
}

type removeServiceInput struct {
	ID   string `path:"id"`
	Name string `path:"name"`
}

// addSettingRoutes adds the routes for clocks, usage, ports and services. None of them wakes a sandbox.
func (a *api) addSettingRoutes() {
	route(a, "get-lifecycle", "GET "+sandboxPath+"/lifecycle", http.StatusOK, func(ctx context.Context, in *byID) (*answer[lifecycleView], error) {
		report, _, err := a.Service.Inspect(ctx, workspaceOf(ctx), in.ID)
		return &answer[lifecycleView]{viewLifecycle(report)}, err
	})
	route(a, "set-lifecycle", "PATCH "+sandboxPath+"/lifecycle", http.StatusOK, func(ctx context.Context, in *withBody[sandbox.ClockChange]) (*answer[lifecycleView], error) {
		report, err := a.change(ctx, in.ID, sandbox.Change{Clocks: in.Body})
		return &answer[lifecycleView]{viewLifecycle(report)}, err
	})

	route(a, "get-usage", "GET "+sandboxPath+"/usage", http.StatusOK, func(ctx context.Context, in *byID) (*answer[sandbox.Usage], error) {
		report, _, err := a.Service.Inspect(ctx, workspaceOf(ctx), in.ID)
		return &answer[sandbox.Usage]{report.Usage}, err
	})

	route(a, "list-ports", "GET "+sandboxPath+"/ports", http.StatusOK, a.ports)
	route(a, "put-port", "PUT "+sandboxPath+"/ports/{port}", http.StatusOK, func(ctx context.Context, in *putPortInput) (*answer[portsView], error) {
		return changeThen(ctx, a, in.ID, sandbox.Change{PutPort: &sandbox.Port{Port: in.Port, Visibility: in.Body.Visibility}}, a.ports)
	})
	route(a, "remove-port", "DELETE "+sandboxPath+"/ports/{port}", http.StatusOK, func(ctx context.Context, in *removePortInput) (*answer[portsView], error) {
		return changeThen(ctx, a, in.ID, sandbox.Change{RemovePort: in.Port}, a.ports)
	})

	route(a, "list-services", "GET "+sandboxPath+"/services", http.StatusOK, a.services)
	route(a, "put-service", "PUT "+sandboxPath+"/services/{name}", http.StatusOK, func(ctx context.Context, in *putServiceInput) (*answer[servicesView], error) {
		service := sandbox.Service{Name: in.Name, Cmd: in.Body.Cmd, Cwd: in.Body.Cwd, Env: in.Body.Env}
		return changeThen(ctx, a, in.ID, sandbox.Change{PutService: &service}, a.services)
	})
	route(a, "remove-service", "DELETE "+sandboxPath+"/services/{name}", http.StatusOK, func(ctx context.Context, in *removeServiceInput) (*answer[servicesView], error) {
		return changeThen(ctx, a, in.ID, sandbox.Change{RemoveService: in.Name}, a.services)
	})
}

func (a *api) change(ctx context.Context, ref string, change sandbox.Change) (sandbox.Report, error) {
	return a.Service.Change(ctx, workspaceOf(ctx), ref, change)
}

// changeThen makes a change and answers with the list that it changed.
func changeThen[T any](ctx context.Context, a *api, ref string, change sandbox.Change, list func(context.Context, *byID) (*T, error)) (*T, error) {
	if _, err := a.change(ctx, ref, change); err != nil {
		return nil, err
	}
	return list(ctx, &byID{ID: ref})
}

// inspect takes a guest that is asleep, or does not answer, to have nothing running.
func (a *api) inspect(ctx context.Context, ref string) (sandbox.Record, *sandbox.Inside, error) {
	report, inside, err := a.Service.Inspect(ctx, workspaceOf(ctx), ref)
	return report.Record, cmp.Or(inside, &sandbox.Inside{}), err
}

func (a *api) ports(ctx context.Context, in *byID) (*answer[portsView], error) {
	record, inside, err := a.inspect(ctx, in.ID)
	return &answer[portsView]{portsView{a.viewPorts(ctx, record, inside)}}, err
}

func (a *api) services(ctx context.Context, in *byID) (*answer[servicesView], error) {
	record, inside, err := a.inspect(ctx, in.ID)
	return &answer[servicesView]{servicesView{viewServices(record, inside)}}, err
}
