package api

import (
	"cmp"
	"context"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type portsView struct {
	Ports []portStateView `json:"ports"`
}

type servicesView struct {
	Services []serviceStateView `json:"services"`
}

type putPortInput struct {
	ID   string `path:"id"`
	Port int    `path:"port"`
	Body sandbox.PortSettings
}

type removePortInput struct {
	ID   string `path:"id"`
	Port int    `path:"port" minimum:"1" maximum:"65535"`
}

type putServiceInput struct {
	ID   string `path:"id"`
	Name string `path:"name"`
	Body struct {
		Cmd string            `json:"cmd" doc:"A line for /bin/sh that stays in the foreground."`
		Cwd string            `json:"cwd,omitempty" doc:"The folder that it starts in. Default: the template's."`
		Env map[string]string `json:"env,omitempty" doc:"Variables for this service alone. Every list shows them, so use secrets for passwords."`
		sandbox.ServiceSettings
	}
}

type removeServiceInput struct {
	ID   string `path:"id"`
	Name string `path:"name"`
}

// addSettingRoutes adds the routes for clocks, ports and services. None of them wakes a sandbox.
func addSettingRoutes(a *api) {
	const tag = "Settings"
	route(a, operation{id: "get-lifecycle", pattern: "GET " + sandboxPath + "/lifecycle", tag: tag, summary: "Get the clocks, why the sandbox last woke, and what keeps it awake"},
		lifecycle)
	route(a, operation{id: "set-lifecycle", pattern: "PATCH " + sandboxPath + "/lifecycle", tag: tag, summary: "Change the clocks"},
		func(ctx context.Context, in *withBody[sandbox.ClockChange]) (*answer[lifecycleView], error) {
			return changeThen(ctx, in.ID, sandbox.Change{Clocks: in.Body}, lifecycle)
		})

	route(a, operation{id: "list-ports", pattern: "GET " + sandboxPath + "/ports", tag: tag, summary: "List the ports that are declared or listening"}, ports)
	route(a, operation{id: "put-port", pattern: "PUT " + sandboxPath + "/ports/{port}", tag: tag, summary: "Declare a port, or replace its settings"},
		func(ctx context.Context, in *putPortInput) (*answer[portsView], error) {
			return changeThen(ctx, in.ID, sandbox.Change{PutPort: &sandbox.Port{Port: in.Port, PortSettings: in.Body}}, ports)
		})
	route(a, operation{id: "remove-port", pattern: "DELETE " + sandboxPath + "/ports/{port}", tag: tag, summary: "Remove a declaration, which makes the port private"},
		func(ctx context.Context, in *removePortInput) (*answer[portsView], error) {
			return changeThen(ctx, in.ID, sandbox.Change{RemovePort: in.Port}, ports)
		})

	route(a, operation{id: "list-services", pattern: "GET " + sandboxPath + "/services", tag: tag, summary: "List the services"}, services)
	route(a, operation{id: "put-service", pattern: "PUT " + sandboxPath + "/services/{name}", tag: tag, summary: "Add or replace a service, which starts at once and at every boot"},
		func(ctx context.Context, in *putServiceInput) (*answer[servicesView], error) {
			service := sandbox.Service{Name: in.Name, Cmd: in.Body.Cmd, Cwd: in.Body.Cwd, Env: in.Body.Env, ServiceSettings: in.Body.ServiceSettings}
			return changeThen(ctx, in.ID, sandbox.Change{PutService: &service}, services)
		})
	route(a, operation{id: "remove-service", pattern: "DELETE " + sandboxPath + "/services/{name}", tag: tag, summary: "End and remove a service"},
		func(ctx context.Context, in *removeServiceInput) (*answer[servicesView], error) {
			return changeThen(ctx, in.ID, sandbox.Change{RemoveService: in.Name}, services)
		})
}

// changeThen makes a change and answers with the list that it changed.
func changeThen[T any](ctx context.Context, ref string, change sandbox.Change, list func(context.Context, *byID) (*T, error)) (*T, error) {
	if _, err := sandboxOf(ctx, ref).Change(ctx, change); err != nil {
		return nil, err
	}
	return list(ctx, &byID{ID: ref})
}

// inspect returns a sandbox's record and the agent's view. A guest that is asleep, or does not answer,
// counts as having nothing running.
func inspect(ctx context.Context, ref string) (sandbox.Record, *sandbox.Inside, error) {
	seen, err := sandboxOf(ctx, ref).Inspect(ctx)
	return seen.Report.Record, cmp.Or(seen.Inside, &sandbox.Inside{}), err
}

func lifecycle(ctx context.Context, in *byID) (*answer[lifecycleView], error) {
	seen, err := sandboxOf(ctx, in.ID).Inspect(ctx)
	return &answer[lifecycleView]{viewLifecycle(seen.Report, seen.Obstacles)}, err
}

func ports(ctx context.Context, in *byID) (*answer[portsView], error) {
	record, inside, err := inspect(ctx, in.ID)
	return &answer[portsView]{portsView{viewPorts(ctx, record, inside)}}, err
}

func services(ctx context.Context, in *byID) (*answer[servicesView], error) {
	record, inside, err := inspect(ctx, in.ID)
	return &answer[servicesView]{servicesView{viewServices(record, inside)}}, err
}
