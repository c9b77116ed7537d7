package sandbox

import (
	"cmp"
	"encoding/json"
)

// CodeRun asks for code to be run by a Jupyter kernel in the guest.
type CodeRun struct {
	Code           string            `json:"code"`
	Language       string            `json:"language,omitempty" doc:"python or javascript, for that language's default context. Default: python."`
	Context        string            `json:"context,omitempty" doc:"The ID of a context, in place of language."`
	Env            map[string]string `json:"env,omitempty" doc:"Variables for this run alone."`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty" doc:"Interrupt the code after this long; 0 is never."`
}

// maxLanguageBytes bounds the name of a language, which the guest's kernels decide on.
const maxLanguageBytes = 64

// Check refuses code that cannot be run as given.
func (r *CodeRun) Check() error {
	if r.Language != "" && r.Context != "" {
		return Invalid("language", "and context cannot both be given")
	} else if r.TimeoutSeconds < 0 || r.TimeoutSeconds > MaxClockSeconds {
		return Invalid("timeout_seconds", "must be between 0 and %d", MaxClockSeconds)
	}
	return cmp.Or(checkText("language", r.Language, maxLanguageBytes), checkEnv("env", r.Env))
}

// CodeContext is a kernel, which keeps its variables between runs.
type CodeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
	User     string `json:"user"`
}

// CodeContextRequest asks for a new context.
type CodeContextRequest struct {
	Language string `json:"language,omitempty" doc:"python or javascript. Default: python."`
	Cwd      string `json:"cwd,omitempty" doc:"Default: the user's home."`
	User     string `json:"user,omitempty" doc:"A name or a UID in /etc/passwd. Default: user if the sandbox has it, or else root."`
}

// Check refuses a context that cannot be started as given.
func (r *CodeContextRequest) Check() error {
	return cmp.Or(checkText("language", r.Language, maxLanguageBytes), checkText("cwd", r.Cwd, maxPathBytes), CheckUser("user", r.User))
}

// CodeExecution is all that a run has produced.
type CodeExecution struct {
	Stdout         string       `json:"stdout"`
	Stderr         string       `json:"stderr"`
	Results        []CodeResult `json:"results"`
	Error          *CodeError   `json:"error,omitempty"`
	ExecutionCount int          `json:"execution_count" doc:"The run's number in its context, or 0 if it did not start."`
	Truncated      bool         `json:"truncated" doc:"Output stops at 7 MiB or 1,000 results."`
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
	TableRows  int             `json:"table_rows,omitempty" doc:"The rows that the data frame has. table has only the first 100,000 cells."`
}

// CodeError is an exception that code has not caught, or another reason why the code did not reach its end.
type CodeError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
	TimedOut  bool   `json:"timed_out,omitempty" doc:"The run reached timeout_seconds."`
}
