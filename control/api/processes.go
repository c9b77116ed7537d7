package api

import (
	"context"
	"net/http"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type processInput struct {
	ID  string `path:"id" doc:"The sandbox's ID or name."`
	PID int    `path:"pid" minimum:"1"`
}

type signalInput struct {
	ID     string `path:"id" doc:"The sandbox's ID or name."`
	PID    int    `path:"pid" minimum:"1"`
	Signal string `query:"signal" default:"KILL" doc:"A name or a number. KILL ends all its descendants before the answer; any other goes to its process group."`
}

func addProcessRoutes(a *api) {
	const tag, path = "Processes", sandboxPath + "/processes"
	route(a, operation{
		id: "start-process", pattern: "POST " + path, tag: tag, access: keysAndTokens, status: http.StatusCreated, creates: never,
		summary: "Start a command that outlives the call, with or without a terminal",
	}, func(ctx context.Context, in *withBody[sandbox.ProcessRequest]) (*answer[sandbox.Process], error) {
		return answerWith(guestOf(ctx, in.ID).StartProcess(ctx, in.Body))
	})
	route(a, operation{id: "list-processes", pattern: "GET " + path, tag: tag, access: keysAndTokens, summary: "List those that run, and the last 32 that have ended"},
		func(ctx context.Context, in *byID) (*answer[page[sandbox.Process]], error) {
			all, err := guestOf(ctx, in.ID).Processes(ctx)
			return pageOf(all, ""), err
		})
	route(a, operation{id: "get-process", pattern: "GET " + path + "/{pid}", tag: tag, access: keysAndTokens, summary: "Get a process"},
		func(ctx context.Context, in *processInput) (*answer[sandbox.Process], error) {
			return answerWith(guestOf(ctx, in.ID).Process(ctx, in.PID))
		})
	route(a, operation{id: "kill-process", pattern: "DELETE " + path + "/{pid}", tag: tag, access: keysAndTokens, status: http.StatusNoContent, summary: "Kill or signal a process"},
		func(ctx context.Context, in *signalInput) (*struct{}, error) {
			signal, err := sandbox.ParseSignal(in.Signal)
			if err != nil {
				return nil, err
			}
			return nil, guestOf(ctx, in.ID).Signal(ctx, in.PID, signal)
		})
	stream(a, operation{
		id: "attach-process", pattern: "GET " + path + "/{pid}/attach", tag: tag, access: keysAndTokens, status: http.StatusSwitchingProtocols,
		summary: "Attach to a process over a WebSocket", details: attachDetails,
	}, attach)
}
