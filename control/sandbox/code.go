package sandbox

import "encoding/json"

// CodeRun asks for code to be run by a Jupyter kernel in the guest.
type CodeRun struct {
	Code           string            `json:"code"`
	Language       string            `json:"language,omitempty" doc:"python or javascript, for that language's default context. Default: python."`
	Context        string            `json:"context,omitempty" doc:"The ID of a context, in place of language."`
	Env            map[string]string `json:"env,omitempty" doc:"Variables for this run alone."`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty" doc:"Interrupt the code after this long; 0 is never."`
}

// CodeContext is a kernel, which keeps its variables between runs.
type CodeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

// CodeContextRequest asks for a new context.
type CodeContextRequest struct {
	Language string `json:"language,omitempty" doc:"python or javascript. Default: python."`
	Cwd      string `json:"cwd,omitempty" doc:"Default: the user's home."`
}

// CodeOutput is one thing that a run has produced. One of its fields is set.
type CodeOutput struct {
	Stdout string      `json:"stdout,omitempty"`
	Stderr string      `json:"stderr,omitempty"`
	Result *CodeResult `json:"result,omitempty"`
	Error  *CodeError  `json:"error,omitempty"`
	// ExecutionCount is the run's number in its context.
	ExecutionCount int `json:"execution_count,omitempty"`
}

// CodeResult is a value that code has displayed, in each form that it has.
type CodeResult struct {
	IsMain     bool            `json:"is_main" doc:"It is the value of the last expression."`
	Text       string          `json:"text,omitempty"`
	HTML       string          `json:"html,omitempty"`
	Markdown   string          `json:"markdown,omitempty"`
	SVG        string          `json:"svg,omitempty"`
	LaTeX      string          `json:"latex,omitempty"`
	JavaScript string          `json:"javascript,omitempty"`
	PNG        []byte          `json:"png,omitempty"`
	JPEG       []byte          `json:"jpeg,omitempty"`
	PDF        []byte          `json:"pdf,omitempty"`
	JSON       json.RawMessage `json:"json,omitempty"`
	Table      json.RawMessage `json:"table,omitempty" doc:"A data frame, as an object with a list of values for each column."`
}

// CodeError is an exception that code has not caught.
type CodeError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}
