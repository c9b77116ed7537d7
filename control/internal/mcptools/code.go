package mcptools

import (
	"cmp"
	"context"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type codeInput struct {
	target
	Code           string `json:"code" jsonschema:"The code, as for a cell of a notebook."`
	Language       string `json:"language,omitempty" jsonschema:"python or javascript. Default: python."`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty" jsonschema:"Interrupt the code after this long. Default: 50; at most 3600."`
	Restart        bool   `json:"restart,omitempty" jsonschema:"Restart the language's kernel first, which clears its variables. Use it if earlier code is stuck."`
}

func addCodeTool(s *Server) {
	add(s, tool{
		name: "run_code", title: "Run code", effect: runs,
		description: "Run Python or JavaScript in a sandbox, as a cell of a Jupyter notebook, in /home/user. Variables and imports are kept between calls, through sleep and in forks. " +
			"It returns what the code printed, the value of its last expression, any traceback, and matplotlib's charts as images. " +
			"Of output over 16 KiB you get the start and the end. The sandbox needs the code-interpreter template.",
	}, runCode)
}

func runCode(ctx context.Context, c *call, in codeInput) error {
	seconds, err := bounded("timeout_seconds", in.TimeoutSeconds, defaultTimeout, maxTimeout)
	if err != nil {
		return err
	}
	run, output := sandbox.CodeRun{Code: in.Code, Language: in.Language, TimeoutSeconds: float64(seconds)}, cell{answer: &c.answer}
	err = withGrace(ctx, seconds, func(ctx context.Context) error {
		interpreter := c.session.Guest(in.Sandbox).Interpreter()
		if in.Restart {
			if err := interpreter.Restart(ctx, cmp.Or(in.Language, "python")); err != nil {
				return err
			}
		}
		return interpreter.Run(ctx, run, output.add)
	})
	if output.finish(); err == nil && len(c.content) == 0 {
		c.say("The code ran, and had no output.")
	}
	return err
}

// cell gathers what one run of code produces. Images go into the answer at once, and text when the run has ended.
type cell struct {
	answer                 *answer
	stdout, stderr, values clip
	exception              *sandbox.CodeError
	// leftOut counts the images that could not be shown, and whyLeftOut is the reason for the last of them.
	leftOut    int
	whyLeftOut error
}

func (c *cell) add(output sandbox.CodeOutput) {
	c.stdout.add([]byte(output.Stdout))
	c.stderr.add([]byte(output.Stderr))
	c.exception = cmp.Or(output.Error, c.exception)
	switch result := output.Result; {
	case result == nil:
	case len(result.PNG) > 0:
		c.show(result.PNG)
	case len(result.JPEG) > 0:
		c.show(result.JPEG)
	default:
		c.values.add([]byte(cmp.Or(result.Markdown, result.Text, string(result.JSON), result.LaTeX, result.HTML, result.SVG) + "\n"))
	}
}

func (c *cell) show(image []byte) {
	if err := c.answer.show(image); err != nil {
		c.leftOut, c.whyLeftOut = c.leftOut+1, err
	}
}

func (c *cell) finish() {
	if c.leftOut > 0 {
		c.answer.say("[Images left out: %d, because %v. Draw fewer or smaller ones in one call.]", c.leftOut, c.whyLeftOut)
	}
	const rest = "The variables are kept: print a smaller part, or write it to a file and use read_file."
	c.answer.sayOutput(sandbox.Stdout, &c.stdout, rest)
	c.answer.sayOutput(sandbox.Stderr, &c.stderr, rest)
	c.answer.sayOutput("result", &c.values, rest)
	if e := c.exception; e != nil {
		c.answer.fail("%s: %s\n%s", e.Name, e.Value, e.Traceback)
	}
}
