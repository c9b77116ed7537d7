package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type execView struct {
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	ExitCode  int    `json:"exit_code"`
	TimedOut  bool   `json:"timed_out"`
	Truncated bool   `json:"truncated"`
}

// addGuestRoutes adds the calls that run in the guest. They wake a persistent sleeper.
func (a *api) addGuestRoutes() {
	route(a, "exec", "POST "+sandboxPath+"/exec", http.StatusOK, a.exec)
	a.handle("GET "+sandboxPath+"/fs", a.readFile)
	a.handle("PUT "+sandboxPath+"/fs", a.writeFile)
}

// callAgent sends one call to a sandbox's agent, and passes the answer to read.
// The answer is the guest's: none of its headers reach the client.
func (a *api) callAgent(ctx context.Context, ref, method, target string, body io.Reader, read func(io.Reader) error) error {
	workspace := workspaceOf(ctx)
	id, err := a.Service.Resolve(ctx, workspace, ref)
	if err != nil {
		return err
	}
	owned := func(record *sandbox.Record) error {
		if record.Workspace != workspace {
			return sandbox.NotFound()
		}
		return nil
	}
	return a.Gate.Use(ctx, id, owned, func(ctx context.Context, claim sandbox.Claim) error {
		resp, err := claim.Call(ctx, method, target, body)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return read(resp.Body)
	})
}

func decodeAnswer(into any, limit int64) func(io.Reader) error {
	return func(answer io.Reader) error {
		if err := json.NewDecoder(io.LimitReader(answer, limit)).Decode(into); err != nil {
			return sandbox.Errorf(sandbox.CodeBadGateway, "the sandbox's answer did not arrive whole").Because(err)
		}
		return nil
	}
}

func (a *api) exec(ctx context.Context, in *withBody[sandbox.Exec]) (*answer[execView], error) {
	if err := in.Body.Check(); err != nil {
		return nil, err
	}
	body, err := json.Marshal(in.Body)
	if err != nil {
		return nil, err
	}
	var result sandbox.ExecResult
	err = a.callAgent(ctx, in.ID, http.MethodPost, "/exec", bytes.NewReader(body), decodeAnswer(&result, 2*sandbox.MaxExecOutput))
	return &answer[execView]{execView{string(result.Stdout), string(result.Stderr), result.ExitCode, result.TimedOut, result.Truncated}}, err
}

// fileTarget checks the query of a file call, and returns the agent's form of it.
func fileTarget(r *http.Request) (string, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return "", sandbox.Invalid("path", "must be URL-encoded: %v", err)
	}
	for name, values := range query {
		if name != "path" && (name != "mode" || r.Method != http.MethodPut) {
			return "", sandbox.Errorf(sandbox.CodeInvalid, "%.40q: unknown query parameter", name)
		}
		if len(values) > 1 {
			return "", sandbox.Invalid(name, "is given twice")
		}
	}
	if _, err := strconv.ParseUint(query.Get("mode"), 8, 9); err != nil && query.Has("mode") {
		return "", sandbox.Invalid("mode", "must be octal permissions such as 0644, not %.40q", query.Get("mode"))
	}
	return "/fs?" + query.Encode(), sandbox.CheckPath("path", query.Get("path"))
}

func (a *api) readFile(w http.ResponseWriter, r *http.Request) error {
	target, err := fileTarget(r)
	if err != nil {
		return err
	}
	return a.callAgent(r.Context(), r.PathValue("id"), http.MethodGet, target, nil, func(content io.Reader) error {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if _, err := io.Copy(w, content); err != nil {
			panic(http.ErrAbortHandler) // A cut file must not look whole.
		}
		return nil
	})
}

func (a *api) writeFile(w http.ResponseWriter, r *http.Request) error {
	target, err := fileTarget(r)
	if err != nil {
		return err
	}
	var written struct {
		Path  string `json:"path"`
		Bytes int64  `json:"bytes"`
	}
	err = a.callAgent(r.Context(), r.PathValue("id"), http.MethodPut, target, io.NopCloser(r.Body), decodeAnswer(&written, 64<<10))
	if err == nil {
		writeJSON(w, written)
	}
	return err
}
