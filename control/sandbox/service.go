package sandbox

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	maxServices = 32
	// maxStopSeconds keeps a stop, with the ending of what its services left behind, within the minute that a host gives a call to a guest.
	maxStopSeconds = 45
)

// DefaultStopTimeout is how long a process has between the signal to stop and SIGKILL, unless its service says otherwise.
const DefaultStopTimeout = 5 * time.Second

// NoReadyCmd is the ReadyCmd that turns an image's health check off.
const NoReadyCmd = "none"

// Service is a command that starts at every boot and restarts when it exits.
type Service struct {
	Name string            `json:"name" doc:"Up to 63 letters, digits, dots, dashes and underscores."`
	Cmd  string            `json:"cmd" doc:"A line for /bin/sh that stays in the foreground."`
	Cwd  string            `json:"cwd,omitempty" doc:"The folder that it starts in. Default: the template's."`
	Env  map[string]string `json:"env,omitempty" doc:"Variables for this service alone. Every list shows them, so use secrets for passwords."`
	ServiceSettings
}

// ServiceSettings say who a service runs as, when it is ready, and how it is stopped. An image has them for its entry point.
type ServiceSettings struct {
	User               string `json:"user,omitempty" doc:"A name or a UID, with an optional :GROUP. Default: root."`
	StopSignal         string `json:"stop_signal,omitempty" doc:"The signal that asks it to end. Default: TERM."`
	StopTimeoutSeconds int    `json:"stop_timeout_seconds,omitempty" maximum:"45" doc:"How long it has to end before it is killed. Default: 5."`
	ReadyCmd           string `json:"ready_cmd,omitempty" doc:"A line for /bin/sh. After the service starts, requests are held until this exits with 0."`
	PIDNamespace       string `json:"pid_namespace,omitempty" doc:"private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared."`
}

// The values of PIDNamespace.
const (
	PIDsPrivate = "private"
	PIDsShared  = "shared"
)

// IsProcessOne reports whether the service has a PID namespace of its own.
func (s ServiceSettings) IsProcessOne() bool { return keyword(s.PIDNamespace) == PIDsPrivate }

// Over returns the settings, with those of base in place of the ones that are not set.
func (s ServiceSettings) Over(base ServiceSettings) ServiceSettings {
	return ServiceSettings{
		cmp.Or(s.User, base.User), cmp.Or(s.StopSignal, base.StopSignal), cmp.Or(s.StopTimeoutSeconds, base.StopTimeoutSeconds),
		cmp.Or(s.ReadyCmd, base.ReadyCmd), cmp.Or(s.PIDNamespace, base.PIDNamespace),
	}
}

// Check refuses settings that no agent could obey. prefix goes before a field's name in the error.
func (s ServiceSettings) Check(prefix string) error {
	if _, err := ParseSignal(cmp.Or(s.StopSignal, "TERM")); err != nil {
		return Invalid(prefix+"stop_signal", "must be a name such as TERM or a number from 1 to 64, not %.40q", s.StopSignal)
	}
	if s.StopTimeoutSeconds < 0 || s.StopTimeoutSeconds > maxStopSeconds {
		return Invalid(prefix+"stop_timeout_seconds", "must be between 1 and %d, not %d", maxStopSeconds, s.StopTimeoutSeconds)
	}
	if !slices.Contains([]string{"", PIDsPrivate, PIDsShared}, keyword(s.PIDNamespace)) {
		return Invalid(prefix+"pid_namespace", "must be private or shared, not %.40q", s.PIDNamespace)
	}
	return cmp.Or(CheckUser(prefix+"user", s.User), checkText(prefix+"ready_cmd", s.ReadyCmd, maxCommandBytes))
}

// HasReadyCmd reports whether requests wait for a command to say that the service is ready.
func (s ServiceSettings) HasReadyCmd() bool {
	return s.ReadyCmd != "" && keyword(s.ReadyCmd) != NoReadyCmd
}

// CheckUser refuses text that is not USER or USER:GROUP. Only the guest knows whether they exist. Empty text means root.
func CheckUser(field, user string) error {
	parts := strings.Split(user, ":")
	isOdd := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	if user != "" && (len(parts) > 2 || slices.Contains(parts, "") || len(user) > 128 || strings.ContainsFunc(user, isOdd)) {
		return Invalid(field, "must be a name or a UID, with an optional :GROUP, not %.80q", user)
	}
	return nil
}

func (s *Spec) removeService(name string) {
	s.Services = slices.DeleteFunc(slices.Clone(s.Services), func(v Service) bool { return strings.EqualFold(v.Name, name) })
}

func (s *Spec) putService(prefix string, service Service) error {
	err := cmp.Or(CheckName(prefix+"name", service.Name), checkCommand(prefix+"cmd", service.Cmd),
		checkText(prefix+"cwd", service.Cwd, maxPathBytes), checkEnv(prefix+"env", service.Env), service.Check(prefix))
	if err != nil {
		return err
	}
	s.removeService(service.Name)
	if len(s.Services) == maxServices {
		return Invalid("services", "is limited to %d entries", maxServices)
	}
	s.Services = append(s.Services, service)
	return nil
}
