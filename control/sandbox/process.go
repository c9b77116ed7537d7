package sandbox

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Terminal is the size of a pseudo-terminal.
type Terminal struct {
	Cols int `json:"cols" minimum:"1" maximum:"1000"`
	Rows int `json:"rows" minimum:"1" maximum:"1000"`
}

// Check refuses a size that no screen has.
func (t *Terminal) Check(prefix string) error {
	const most = 1000
	if t != nil && (min(t.Cols, t.Rows) < 1 || max(t.Cols, t.Rows) > most) {
		return Invalid(prefix+"cols", "and rows must be between 1 and %d", most)
	}
	return nil
}

// ProcessRequest asks for a command that outlives the call.
type ProcessRequest struct {
	Exec
	PTY         *Terminal `json:"pty,omitempty" doc:"Run it on a terminal of this size."`
	Tag         string    `json:"tag,omitempty" doc:"A label of up to 256 bytes, which the list shows."`
	CloseStdin  bool      `json:"close_stdin,omitempty" doc:"End its input after stdin."`
	AwaitReader bool      `json:"await_reader,omitempty" doc:"Drop none of its output before the first attachment, if that comes within 10 seconds."`
}

// Check refuses a command that cannot be run as given.
func (r *ProcessRequest) Check() error {
	return cmp.Or(r.Exec.Check(), r.PTY.Check("pty."), checkText("tag", r.Tag, 256))
}

// Exit is how a command ended.
type Exit struct {
	ExitCode    int  `json:"exit_code" doc:"After a signal, 128 plus its number."`
	TimedOut    bool `json:"timed_out"`
	OutOfMemory bool `json:"out_of_memory,omitempty" doc:"The guest's kernel killed a process for lack of memory, and the command failed."`
}

// Process is a background command.
type Process struct {
	PID         int            `json:"pid"`
	Cmd         string         `json:"cmd" doc:"The start of its command line."`
	PTY         bool           `json:"pty"`
	StartedAt   time.Time      `json:"started_at"`
	Running     bool           `json:"running"`
	OutputBytes int64          `json:"output_bytes" doc:"The offset of its next byte of output."`
	Exit        *Exit          `json:"exit,omitempty"`
	Tag         string         `json:"tag,omitempty"`
	Config      *ProcessConfig `json:"config,omitempty"`
}

// ProcessConfig is how a background command was started. It leaves out the environment, which may hold secrets.
type ProcessConfig struct {
	Argv List[string] `json:"argv" doc:"The program and its arguments, cut after 16 KiB."`
	Cwd  string       `json:"cwd,omitempty"`
	User string       `json:"user,omitempty"`
}

// The streams of a command's output. A terminal has only Stdout.
const (
	Stdout = "stdout"
	Stderr = "stderr"
)

// Output is one message from a command: some bytes, or the last, which has Exit or Problem.
type Output struct {
	Stream string `json:"stream,omitempty"`
	// Offset is that of Data's first byte, counted over both streams.
	Offset  int64    `json:"offset,omitempty"`
	Data    []byte   `json:"data,omitempty"`
	Exit    *Exit    `json:"exit,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
}

// Input is one message to a background command. It has one field set.
type Input struct {
	Data   []byte    `json:"data,omitempty"`
	EOF    bool      `json:"eof,omitempty"`
	Resize *Terminal `json:"resize,omitempty"`
	Signal int       `json:"signal,omitempty"`
}

// signals are in the order of Linux's numbers, which the edge's own system need not share.
var signals = strings.Fields("- hup int quit ill trap abrt bus fpe kill usr1 segv usr2 pipe alrm term stkflt chld cont stop tstp ttin ttou urg xcpu xfsz vtalrm prof winch")

// ParseSignal reads a signal as TERM, SIGTERM or 15.
func ParseSignal(text string) (int, error) {
	number, err := strconv.Atoi(keyword(text))
	if err != nil {
		number = slices.Index(signals, strings.TrimPrefix(keyword(text), "sig"))
	}
	if number < 1 || number > 64 {
		return 0, Invalid("signal", "must be a name such as TERM or a number from 1 to 64, not %.40q", text)
	}
	return number, nil
}

// LogLine is one line of a service's output, without its line end.
type LogLine struct {
	Time    time.Time `json:"time"`
	Service string    `json:"service"`
	Stream  string    `json:"stream" enum:"stdout,stderr,system" doc:"Lines of the system stream are Rouse's own, such as an exit code."`
	Line    string    `json:"line"`
}

// LogQuery selects lines of a sandbox's log. An empty field selects all.
type LogQuery struct {
	Service string `json:"service,omitempty"`
	Stream  string `json:"stream,omitempty"`
	// Tail is how many of the past lines to give.
	Tail   int  `json:"tail"`
	Follow bool `json:"follow,omitempty"`
}

// Selects reports whether the query asks for line.
func (q LogQuery) Selects(line LogLine) bool {
	return (q.Service == "" || strings.EqualFold(q.Service, line.Service)) && (q.Stream == "" || q.Stream == line.Stream)
}
