package sandbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
)

// MaxList is the most elements in a List.
const MaxList = 10_000

// List is a JSON array from a guest, with a bounded number of elements. A limit on bytes is not enough, since the two
// bytes {} decode to a whole struct.
type List[T any] []T

// UnmarshalJSON refuses more than MaxList elements.
func (l *List[T]) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, err := decoder.Token()
	for *l = (List[T]{}); err == nil && decoder.More(); {
		if len(*l) == MaxList {
			return fmt.Errorf("a list of over %d elements", MaxList)
		}
		*l = append(*l, *new(T))
		err = decoder.Decode(&(*l)[len(*l)-1])
	}
	return err
}

// MaxExecOutput is how much of a command's output, both streams together, a buffered exec keeps.
const MaxExecOutput = 8 << 20

// Exec asks for a command to be run to its end.
type Exec struct {
	Cmd            string            `json:"cmd,omitempty" doc:"A line for /bin/sh. Give this or command."`
	Command        string            `json:"command,omitempty" doc:"A program to run with args and no shell."`
	Args           []string          `json:"args,omitempty" doc:"The arguments of command."`
	Cwd            string            `json:"cwd,omitempty" doc:"The folder that it starts in. Default: the template's."`
	Env            map[string]string `json:"env,omitempty" doc:"Variables to add to the sandbox's."`
	User           string            `json:"user,omitempty" doc:"A name or a UID, with an optional :GROUP. Default: root."`
	Stdin          string            `json:"stdin,omitempty" doc:"Its whole input."`
	StdinBase64    []byte            `json:"stdin_base64,omitempty" doc:"Input that is not text, in place of stdin."`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty" doc:"Kill the command after this long; 0 is never."`
	Service        string            `json:"service,omitempty" doc:"Run it with this service's environment, folder and user, unless those are given."`
	Upload         string            `json:"upload,omitempty" doc:"Build this upload of a deploy: the command sees a copy of its folder, with the uploaded files in it."`
}

// Input returns the command's standard input, in whichever form it was given.
func (e *Exec) Input() string { return e.Stdin + string(e.StdinBase64) }

// Resolved returns the command with what it takes from its Service, which must be one of services.
func (e Exec) Resolved(services []Service) (Exec, error) {
	if e.Service == "" {
		return e, nil
	}
	at := slices.IndexFunc(services, func(s Service) bool { return strings.EqualFold(s.Name, e.Service) })
	if at < 0 {
		return e, Invalid("service", "%.80q is not one of the sandbox's services", e.Service)
	}
	if !path.IsAbs(e.Cwd) && !InHome(e.Cwd) {
		e.Cwd = path.Join(services[at].Cwd, e.Cwd)
	}
	e.Service, e.User, e.Env = "", cmp.Or(e.User, services[at].User), MergeEnv(services[at].Env, e.Env)
	return e, nil
}

// Check refuses a command that cannot be run as given.
func (e *Exec) Check() error {
	var err error
	switch {
	case e.Cmd != "" && e.Command != "":
		err = Invalid("cmd", "and command cannot both be given")
	case e.Stdin != "" && len(e.StdinBase64) > 0:
		err = Invalid("stdin", "and stdin_base64 cannot both be given")
	case e.Command != "":
		err = checkCommand("command", e.Command)
	case len(e.Args) > 0:
		err = Invalid("args", "needs command; put the arguments of cmd in its line")
	default:
		err = checkCommand("cmd", e.Cmd)
	}
	for _, arg := range e.Args {
		err = cmp.Or(err, checkText("args", arg, maxCommandBytes))
	}
	if e.TimeoutSeconds < 0 || e.TimeoutSeconds > MaxClockSeconds {
		err = cmp.Or(err, Invalid("timeout_seconds", "must be between 0 and %d", MaxClockSeconds))
	}
	return cmp.Or(err, checkText("cwd", e.Cwd, maxPathBytes), checkEnv("env", e.Env), CheckUser("user", e.User), checkOptionalName("upload", e.Upload))
}

// ExecResult is how a command ended, with its output.
type ExecResult struct {
	Stdout []byte `json:"stdout"`
	Stderr []byte `json:"stderr"`
	Exit
	Truncated bool `json:"truncated"`
}

// Inside is what the agent sees in a running guest.
type Inside struct {
	Listening []int                    `json:"listening"`
	Services  map[string]ServiceStatus `json:"services"`
	// DiskUsedBytes and DiskBytes need FeatureFileDetails.
	DiskUsedBytes int64 `json:"disk_used_bytes,omitempty"`
	DiskBytes     int64 `json:"disk_bytes,omitempty"`
}

// ServiceStatus is how a service has fared since the guest booted.
type ServiceStatus struct {
	Running  bool `json:"running"`
	Restarts int  `json:"restarts"`
	// LastExit says how the previous run ended, with the tail of its output.
	LastExit string `json:"last_exit,omitempty"`
	// Crashes counts the latest runs in a row that have failed within seconds.
	Crashes int `json:"crashes,omitempty"`
}
