package api

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// This file has what PandaStack's clients need that the other routes do not give.

// fromPandaStack reports whether a request is from PandaStack's Python client. That client asks for JSON on every route, but
// reads logs as text and snapshots under another key, so only its name tells it apart.
func fromPandaStack(r *http.Request) bool { return strings.HasPrefix(r.UserAgent(), "pandastack-py/") }

// listSnapshotsForPandaStack answers with every snapshot, newest first, because the client does not page.
func listSnapshotsForPandaStack(w http.ResponseWriter, r *http.Request, of uuid.UUID) error {
	const pageSize = 500
	all := []snapshotView{}
	for cursor, more := "", true; more; more = cursor != "" {
		views, next, err := viewSnapshots(r.Context(), of, cursor, pageSize)
		if err != nil {
			return err
		}
		all, cursor = append(all, views...), next
	}
	slices.Reverse(all)
	writeJSON(w, map[string]any{"snapshots": all})
	return nil
}

type replRun struct {
	Code      string `json:"code"`
	TimeoutMS int64  `json:"timeout_ms,omitempty" minimum:"0"`
}

type replRunInput struct {
	ID      string `path:"id" doc:"The sandbox's ID or name."`
	Context string `path:"context_id"`
	Body    replRun
}

type replExecution struct {
	Stdout     string              `json:"stdout"`
	Stderr     string              `json:"stderr"`
	Results    []map[string]string `json:"results" doc:"Each result by media type. Images are in base64."`
	Error      string              `json:"error,omitempty" doc:"The traceback."`
	ExitCode   int                 `json:"exit_code" doc:"1 after an error."`
	DurationMS int64               `json:"duration_ms"`
}

func addPandaStackRoutes(a *api) {
	const tag, path = "PandaStack", sandboxPath + "/repl/sessions"
	route(a, operation{id: "create-repl-session", pattern: "POST " + path, tag: tag, status: http.StatusCreated, summary: "Start a code context, for PandaStack's clients"}, createContext)
	route(a, operation{id: "run-in-repl-session", pattern: "POST " + path + "/{context_id}/run", tag: tag, summary: "Run code, for PandaStack's clients"}, runInRepl)
	route(a, operation{id: "remove-repl-session", pattern: "DELETE " + path + "/{context_id}", tag: tag, status: http.StatusNoContent, summary: "End a code context, for PandaStack's clients"}, removeContext)
}

func runInRepl(ctx context.Context, in *replRunInput) (*answer[replExecution], error) {
	if in.Body.TimeoutMS < 0 || in.Body.TimeoutMS > 1000*sandbox.MaxClockSeconds {
		return nil, sandbox.Invalid("timeout_ms", "must be between 0 and ten years")
	}
	began := time.Now()
	run, err := interpreterOf(ctx, in.ID).RunToEnd(ctx, sandbox.CodeRun{Code: in.Body.Code, Context: in.Context, TimeoutSeconds: float64(in.Body.TimeoutMS) / 1000})
	if err != nil {
		return nil, err
	}
	out := replExecution{Stdout: run.Stdout, Stderr: run.Stderr, Results: []map[string]string{}, DurationMS: time.Since(began).Milliseconds()}
	if run.Error != nil && run.Error.TimedOut {
		// The clients raise their timeout exception for a 5xx with this word in its message.
		return nil, sandbox.Errorf(sandbox.CodeInterrupted, "timeout: %.500s", run.Error.Value)
	} else if run.Error != nil {
		out.Error, out.ExitCode = run.Error.Traceback, 1
	}
	if run.Truncated {
		out.Stderr += "rouse: the rest of the output was left out, because it is too large\n"
	}
	encode := base64.StdEncoding.EncodeToString
	for _, r := range run.Results {
		forms := map[string]string{
			"text/plain": r.Text, "text/html": r.HTML, "text/markdown": r.Markdown, "text/latex": r.LaTeX, "application/json": string(r.JSON),
			"image/svg+xml": r.SVG, "image/png": encode(r.PNG), "image/jpeg": encode(r.JPEG), "application/pdf": encode(r.PDF),
		}
		maps.DeleteFunc(forms, func(_, value string) bool { return value == "" })
		out.Results = append(out.Results, forms)
	}
	return &answer[replExecution]{out}, nil
}
