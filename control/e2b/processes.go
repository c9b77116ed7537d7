package e2b

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

type terminal struct{ Size *sandbox.Terminal }

type startRequest struct {
	Process struct {
		Cmd, Cwd string
		Args     []string
		Envs     map[string]string
	}
	PTY   terminal
	Tag   string
	Stdin *bool
}

// selector names a process. The SDKs do not select by tag.
type selector struct{ Process struct{ PID int } }

type inputRequest struct {
	selector
	Input struct{ Stdin, PTY []byte }
}

// startProcess starts a command that goes on if the caller hangs up, and is killed at the RPC's timeout.
func startProcess(c *call, in startRequest, out *stream) error {
	exec := sandbox.Exec{
		Command: in.Process.Cmd, Args: in.Process.Args, Cwd: inHome(in.Process.Cwd), User: c.user, TimeoutSeconds: c.timeout().Seconds(),
		Env: sandbox.MergeEnv(map[string]string{"E2B_SANDBOX_ID": c.id.String()}, in.Process.Envs),
	}
	process, err := c.guest().StartProcess(c.ctx, sandbox.ProcessRequest{
		Exec: exec, PTY: in.PTY.Size, Tag: in.Tag, CloseStdin: in.PTY.Size == nil && isFalse(in.Stdin), AwaitReader: true,
	})
	if err != nil {
		return err
	}
	return follow(c, process, 0, out)
}

// running returns a process unless it has ended. Rouse remembers an ended process, and E2B does not.
func running(c *call, in selector) (sandbox.Process, error) {
	process, err := c.guest().Process(c.ctx, in.Process.PID)
	if err == nil && !process.Running {
		err = sandbox.Errorf(sandbox.CodeNoProcess, "process %d has ended", in.Process.PID)
	}
	return process, err
}

func joinProcess(c *call, in selector, out *stream) error {
	process, err := running(c, in)
	if err != nil {
		return err
	}
	return follow(c, process, process.OutputBytes, out)
}

// follow sends a process's output from an offset on, and then how it has ended.
func follow(c *call, process sandbox.Process, offset int64, out *stream) error {
	outputs, _, err := c.guest().Attach(c.ctx, process.PID, offset)
	if err != nil {
		return err
	}
	event := func(kind string, fields object) object { return object{"event": object{kind: fields}} }
	data := func(stream string, data []byte) {
		if process.PTY {
			stream = "pty"
		} else if stream != sandbox.Stderr {
			stream = sandbox.Stdout
		}
		out.send(event("data", object{stream: data}))
	}
	out.send(event("start", object{"pid": process.PID}))
	defer out.keepAlive(c.ctx, pingInterval, event("keepalive", object{}))()
	for output := range outputs {
		if output.Offset > offset {
			data(sandbox.Stderr, fmt.Appendf(nil, "\n[rouse: %d bytes of output were dropped, because they were not read in time]\n", output.Offset-offset))
		}
		if offset = output.Offset + int64(len(output.Data)); len(output.Data) > 0 {
			data(output.Stream, output.Data)
		}
		if output.Exit != nil && output.Exit.TimedOut {
			return timedOut
		} else if output.Exit != nil {
			out.send(event("end", viewExit(output.Exit)))
			return nil
		}
	}
	return c.cutShort()
}

func viewExit(exit *sandbox.Exit) object {
	status := fmt.Sprint("exit status ", exit.ExitCode)
	if exit.OutOfMemory {
		status += ", out of memory"
	}
	view := object{"exitCode": exit.ExitCode, "exited": true, "status": status}
	if exit.ExitCode != 0 {
		view["error"] = status
	}
	return view
}

func listProcesses(c *call, _ struct{}) (object, error) {
	all, err := c.guest().Processes(c.ctx)
	views := []object{}
	for _, process := range all {
		if !process.Running {
			continue
		} else if process.Config == nil || len(process.Config.Argv) == 0 {
			return nil, new(sandbox.Status).RequireOfAgent(sandbox.FeatureProcessControl)
		}
		config := object{"cmd": process.Config.Argv[0], "args": process.Config.Argv[1:]}
		if cwd := process.Config.Cwd; cwd != home {
			config["cwd"] = strings.TrimPrefix(cwd, home)
		}
		view := object{"pid": process.PID, "config": config}
		if process.Tag != "" {
			view["tag"] = process.Tag
		}
		views = append(views, view)
	}
	return object{"processes": views}, err
}

func sendInput(c *call, in inputRequest) (object, error) {
	return nil, c.guest().SendInput(c.ctx, in.Process.PID, sandbox.Input{Data: append(in.Input.Stdin, in.Input.PTY...)})
}

// streamInput takes a message that names a process, and then any number with its input.
func streamInput(c *call, out *stream) (err error) {
	var process selector
	for err == nil {
		var in struct {
			Start *selector
			Data  *inputRequest
		}
		switch err = readFrame(c.r.Body, &in); {
		case errors.Is(err, io.EOF):
			out.send(object{})
			return nil
		case err != nil:
		case in.Start != nil:
			process = *in.Start
			_, err = running(c, process)
		case in.Data != nil:
			_, err = sendInput(c, inputRequest{process, in.Data.Input})
		}
	}
	return err
}

func closeStdin(c *call, in selector) (object, error) {
	return nil, c.guest().SendInput(c.ctx, in.Process.PID, sandbox.Input{EOF: true})
}

type resizeRequest struct {
	selector
	PTY terminal
}

func resize(c *call, in resizeRequest) (object, error) {
	return nil, c.guest().SendInput(c.ctx, in.Process.PID, sandbox.Input{Resize: cmp.Or(in.PTY.Size, &sandbox.Terminal{})})
}

type signalRequest struct {
	selector
	// Signal is a name such as SIGNAL_SIGKILL, or a number.
	Signal any
}

func sendSignal(c *call, in signalRequest) (object, error) {
	signal, err := sandbox.ParseSignal(strings.TrimPrefix(fmt.Sprint(in.Signal), "SIGNAL_"))
	if err == nil {
		_, err = running(c, in.selector)
	}
	if err != nil {
		return nil, err
	}
	return nil, c.guest().Signal(c.ctx, in.Process.PID, signal)
}
