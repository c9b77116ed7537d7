package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// EventQuery is exported because huma skips an embedded struct that is not.
type EventQuery struct {
	Follow      bool   `query:"follow" doc:"Stream them, as does Accept: text/event-stream."`
	Cursor      string `query:"cursor" doc:"Start after this event. Without it a list starts at the oldest, and a stream at the next; 0-0 is the oldest."`
	Limit       int    `query:"limit" default:"100" minimum:"1" maximum:"500"`
	LastEventID string `header:"Last-Event-ID" doc:"Wins over cursor."`
}

type sandboxEventsInput struct {
	ID string `path:"id" doc:"The sandbox's ID or name."`
	EventQuery
}

type logsInput struct {
	ID      string `path:"id" doc:"The sandbox's ID or name."`
	Follow  bool   `query:"follow" doc:"Stream the past lines and then the new ones, each as an event named log."`
	Service string `query:"service"`
	Stream  string `query:"stream" doc:"stdout, stderr, system, or both for all."`
	Tail    int    `query:"tail" default:"1000" minimum:"0" doc:"How many past lines to give."`
}

type usageView struct {
	State    sandbox.State `json:"state"`
	CPU      float64       `json:"cpu"`
	MemoryMB int           `json:"memory_mb"`
	RSSBytes int64         `json:"rss_bytes" doc:"What its machine holds now."`
	sandbox.Meter
}

func viewUsage(r sandbox.Record, now sandbox.Usage) usageView {
	return usageView{r.State, r.CPU, r.MemoryMB, now.RSSBytes, r.Meter.Until(time.Now(), r.State).Plus(now)}
}

// addHistoryRoutes adds events, logs and usage. None of them wakes a sandbox or renews a clock.
func addHistoryRoutes(a *api) {
	const tag = "History"
	eventAnswers := map[string]any{"application/json": page[sandbox.Event]{}, eventStream: nil}
	stream(a, operation{id: "list-events", pattern: "GET /v1/events", tag: tag, answers: eventAnswers, details: overWebSocket, summary: "List or stream the workspace's events, of which about 10,000 are kept"},
		func(w http.ResponseWriter, r *http.Request, in *EventQuery) error { return serveEvents(w, r, "", *in) })
	stream(a, operation{id: "list-sandbox-events", pattern: "GET " + sandboxPath + "/events", tag: tag, answers: eventAnswers, details: overWebSocket, summary: "List or stream a sandbox's events, of which 1,000 are kept"},
		func(w http.ResponseWriter, r *http.Request, in *sandboxEventsInput) error {
			return serveEvents(w, r, in.ID, in.EventQuery)
		})
	stream(a, operation{
		id: "get-logs", pattern: "GET " + sandboxPath + "/logs", tag: tag, summary: "Read or follow the output of the sandbox's services", details: overWebSocket,
		answers: map[string]any{"application/json": page[sandbox.LogLine]{}, "text/plain": nil, eventStream: nil},
	}, logs)
	route(a, operation{id: "get-usage", pattern: "GET " + sandboxPath + "/usage", tag: tag, summary: "Get what the sandbox has used over its life"},
		func(ctx context.Context, in *byID) (*answer[usageView], error) {
			seen, err := sandboxOf(ctx, in.ID).Inspect(ctx)
			return &answer[usageView]{viewUsage(seen.Report.Record, seen.Report.Usage)}, err
		})
}

func serveEvents(w http.ResponseWriter, r *http.Request, ref string, in EventQuery) error {
	workspace, after := workspaceOf(r.Context()), cmp.Or(in.LastEventID, in.Cursor)
	if !in.Follow && !accepts(r, eventStream) && !isHandshake(r) {
		found, next, err := workspace.Events(r.Context(), ref, after, in.Limit)
		if err == nil {
			writeJSON(w, pageOf(found, next).Body)
		}
		return err
	}
	if after == "" {
		var err error
		if after, err = workspace.LatestEvent(r.Context()); err != nil {
			return err
		}
	}
	w.Header().Set("Last-Event-ID", after) // A client that is cut off before its first event resumes from here.
	return followEvents(w, r, func(ctx context.Context, e *events) error {
		return workspace.FollowEvents(ctx, ref, after, func(batch []sandbox.Event) {
			e.begin()
			for _, event := range batch {
				e.sendWithID(event.ID, event.Type, event)
			}
		})
	})
}

func logs(w http.ResponseWriter, r *http.Request, in *logsInput) error {
	query := sandbox.LogQuery{Service: in.Service, Stream: strings.ToLower(in.Stream), Tail: in.Tail, Follow: in.Follow || isHandshake(r)}
	switch query.Stream {
	case "both":
		query.Stream = ""
	case "", sandbox.Stdout, sandbox.Stderr, "system":
	default:
		return sandbox.Invalid("stream", "must be stdout, stderr, system or both, not %.40q", in.Stream)
	}
	if query.Follow {
		return followEvents(w, r, func(ctx context.Context, e *events) error {
			return sandboxOf(ctx, in.ID).Logs(ctx, query, func(lines []sandbox.LogLine) {
				e.begin()
				for _, line := range lines {
					e.send("log", line)
				}
			})
		})
	}
	var lines []sandbox.LogLine
	if err := sandboxOf(r.Context(), in.ID).Logs(r.Context(), query, func(past []sandbox.LogLine) { lines = past }); err != nil {
		return err
	}
	if (!accepts(r, "text/plain") || accepts(r, "application/json")) && !fromPandaStack(r) {
		writeJSON(w, pageOf(lines, "").Body)
		return nil
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	for _, line := range lines {
		fmt.Fprintln(w, line.Line)
	}
	return nil
}
