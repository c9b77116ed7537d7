package e2b

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/session"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// codePingInterval is also how long a silent run's answer waits to begin. Until it begins, an error can have its own status.
const codePingInterval = 5 * time.Second

func execute(c *call) error {
	var in struct {
		Code, Language string
		ContextID      string            `json:"context_id"`
		EnvVars        map[string]string `json:"env_vars"`
	}
	if err := c.read(&in); err != nil {
		return err
	}
	run := sandbox.CodeRun{Code: in.Code, Language: in.Language, Context: in.ContextID, Env: in.EnvVars}
	if strings.EqualFold(run.Language, "bash") {
		run.Language, run.Code = "python", "%%bash\n"+run.Code
	}
	out := &stream{w: c.w, mediaType: "application/x-ndjson", frame: func(data []byte) []byte { return append(data, '\n') }}
	stop := out.keepAlive(c.ctx, codePingInterval, object{"type": "keepalive"})
	err := c.guest().Interpreter().Run(c.ctx, run, func(output sandbox.CodeOutput) {
		if view := viewOutput(output); view != nil {
			out.send(view)
		}
	})
	switch stop(); {
	case err == nil:
		out.send(object{"type": "end_of_execution"})
	case !out.begun:
		return err
	default:
		refused := c.explain(err)
		if refused.code == "unavailable" {
			panic(http.ErrAbortHandler) // After a cut answer the SDKs ask whether the sandbox was killed.
		}
		out.send(viewOutput(sandbox.CodeOutput{Error: &sandbox.CodeError{Name: "SandboxError", Value: refused.message}}))
	}
	return nil
}

func viewOutput(output sandbox.CodeOutput) object {
	switch {
	case output.Stdout != "":
		return object{"type": "stdout", "text": output.Stdout, "timestamp": time.Now().UnixNano()}
	case output.Stderr != "":
		return object{"type": "stderr", "text": output.Stderr, "timestamp": time.Now().UnixNano()}
	case output.Result != nil:
		return viewResult(output.Result)
	case output.Error != nil:
		return object{"type": "error", "name": output.Error.Name, "value": output.Error.Value, "traceback": output.Error.Traceback}
	case output.ExecutionCount != 0:
		return object{"type": "number_of_executions", "execution_count": output.ExecutionCount}
	}
	return nil
}

func viewResult(result *sandbox.CodeResult) object {
	view := object{"type": "result", "is_main_result": result.IsMain}
	for form, text := range map[string]string{
		"text": unquoted(result.Text), "html": result.HTML, "markdown": result.Markdown, "svg": result.SVG, "latex": result.LaTeX, "javascript": result.JavaScript,
	} {
		if text != "" {
			view[form] = text
		}
	}
	for form, data := range map[string][]byte{"png": result.PNG, "jpeg": result.JPEG, "pdf": result.PDF} {
		if len(data) > 0 {
			view[form] = data
		}
	}
	for form, value := range map[string]json.RawMessage{"json": result.JSON, "data": result.Table} {
		if len(value) > 0 {
			view[form] = value
		}
	}
	return view
}

// unquoted drops the quotes in which a kernel shows a string, as E2B does.
func unquoted(text string) string {
	if last := len(text) - 1; last > 0 && text[0] == text[last] && (text[0] == '\'' || text[0] == '"') {
		return text[1:last]
	}
	return text
}

func viewContext(context sandbox.CodeContext) object {
	return object{"id": context.ID, "language": context.Language, "cwd": context.Cwd}
}

func createContext(c *call, contexts session.Contexts) error {
	var in struct{ Language, Cwd string }
	if err := c.read(&in); err != nil {
		return err
	}
	made, err := contexts.Create(c.ctx, sandbox.CodeContextRequest{Language: in.Language, Cwd: in.Cwd})
	return c.answer(http.StatusOK, viewContext(made), err)
}

func listContexts(c *call, contexts session.Contexts) error {
	all, err := contexts.List(c.ctx)
	views := []object{}
	for _, context := range all {
		views = append(views, viewContext(context))
	}
	return c.answer(http.StatusOK, views, err)
}

func removeContext(c *call, contexts session.Contexts) error {
	return c.done(contexts.Remove(c.ctx, c.r.PathValue("context")))
}

func restartContext(c *call, contexts session.Contexts) error {
	return c.done(contexts.Restart(c.ctx, c.r.PathValue("context")))
}
