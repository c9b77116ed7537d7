package kernels

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const (
	// maxLine is checked here as well as by the server, which a guest could replace.
	maxLine = sandbox.MaxExecOutput
	// MaxResults is the most results, or contexts, in an answer that is held whole.
	MaxResults = 1000
	// notInstalled is the client's exit code if the guest lacks Python or jupyter_client.
	notInstalled = 127
)

// Message is one line of an answer. The last has End or Problem.
type Message struct {
	sandbox.CodeOutput
	Context   *sandbox.CodeContext `json:"context"`
	Problem   *sandbox.Problem     `json:"problem"`
	End       bool                 `json:"end"`
	Truncated bool                 `json:"truncated"`
}

// refusals are the codes that a guest may answer with. Others could pass for the edge's own, such as a lapsed key.
var refusals = []sandbox.Code{sandbox.CodeInvalid, sandbox.CodeNoRoute, sandbox.CodeUnsupported, sandbox.CodeQuota}

// Answer reads the output of a request's command.
type Answer struct {
	// Receive is given each message but a problem.
	Receive func(Message)

	line, stderr []byte
	ended        bool
}

// Pending returns the size of the message that has not yet arrived whole.
func (a *Answer) Pending() int { return len(a.line) }

// Add takes the next bytes of one of the command's streams.
func (a *Answer) Add(stream string, data []byte) error {
	if stream != sandbox.Stdout {
		const kept = 300
		a.stderr = append(a.stderr, data[max(0, len(data)-kept):]...)
		a.stderr = a.stderr[max(0, len(a.stderr)-kept):]
		return nil
	}
	for part := range bytes.Lines(data) {
		if len(a.line)+len(part) > maxLine {
			return sandbox.Errorf(sandbox.CodeBadGateway, "the sandbox sent a result of over %d MiB", maxLine>>20)
		}
		if a.line = append(a.line, part...); part[len(part)-1] != '\n' {
			break
		}
		line := a.line
		a.line = nil
		if err := a.read(line); err != nil {
			return err
		}
	}
	return nil
}

func (a *Answer) read(line []byte) error {
	var message Message
	if json.Unmarshal(line, &message) != nil {
		message = Message{CodeOutput: sandbox.CodeOutput{Stderr: "rouse: a result was left out, because it is malformed\n"}}
	}
	if problem := message.Problem; problem != nil {
		if !slices.Contains(refusals, problem.Code) {
			problem.Code = sandbox.CodeBadGateway
		}
		return sandbox.Errorf(problem.Code, "%.500s", problem.Detail)
	}
	a.ended = a.ended || message.End
	a.Receive(message)
	return nil
}

// Finish explains an answer that the command has not completed.
func (a *Answer) Finish(exit sandbox.Exit) error {
	switch {
	case a.ended:
		return nil
	case exit.ExitCode == notInstalled:
		return sandbox.Errorf(sandbox.CodeUnsupported, "the sandbox has no Jupyter kernels; create it from the template code-interpreter, or install python3 and ipykernel in it")
	case exit.OutOfMemory:
		return sandbox.Errorf(sandbox.CodeBadGateway, "the sandbox ran out of memory")
	}
	detail := cmp.Or(string(bytes.TrimSpace(a.stderr)), "its log is /run/rouse-code/log in the sandbox")
	return sandbox.Errorf(sandbox.CodeBadGateway, "the sandbox's kernel server did not finish its answer: %s", detail)
}
