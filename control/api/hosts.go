package api

import (
	"context"
	"net/http"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

type hostInput struct {
	ID string `path:"host_id"`
}

func addHostRoutes(a *api) {
	const tag, hostPath = "Operators", "/v1/hosts/{host_id}"
	drain := func(draining bool) func(context.Context, *hostInput) (*answer[control.Host], error) {
		return func(ctx context.Context, in *hostInput) (*answer[control.Host], error) {
			host, err := operatorOf(ctx).Drain(ctx, in.ID, draining)
			return &answer[control.Host]{host}, err
		}
	}
	route(a, operation{id: "list-hosts", pattern: "GET /v1/hosts", tag: tag, access: operators, summary: "List the hosts"},
		paged(func(ctx context.Context) ([]control.Host, error) { return operatorOf(ctx).Hosts(ctx) }, func(host control.Host) string { return host.ID }))
	route(a, operation{id: "get-host", pattern: "GET " + hostPath, tag: tag, access: operators, summary: "Get a host, with what a drain has left to move"},
		func(ctx context.Context, in *hostInput) (*answer[control.Host], error) {
			host, err := operatorOf(ctx).Host(ctx, in.ID)
			return &answer[control.Host]{host}, err
		})
	route(a, operation{id: "get-savings", pattern: "GET " + hostPath + "/savings", tag: tag, access: operators, summary: "Get how much memory and disk sleep saves a host"},
		func(ctx context.Context, in *hostInput) (*answer[hostapi.Savings], error) {
			return answerWith(operatorOf(ctx).Savings(ctx, in.ID))
		})
	route(a, operation{id: "drain-host", pattern: "POST " + hostPath + "/drain", tag: tag, access: operators, summary: "Place nothing more on a host, and move what it has to others"}, drain(true))
	route(a, operation{id: "end-drain", pattern: "DELETE " + hostPath + "/drain", tag: tag, access: operators, summary: "Put a draining or drained host back in use"}, drain(false))
	route(a, operation{id: "remove-host", pattern: "DELETE " + hostPath, tag: tag, status: http.StatusNoContent, access: operators, summary: "Take a lost host off the list"},
		func(ctx context.Context, in *hostInput) (*struct{}, error) {
			return nil, operatorOf(ctx).ForgetHost(ctx, in.ID)
		})
}
