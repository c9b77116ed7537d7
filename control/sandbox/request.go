package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/google/uuid"
)

// DefaultTemplate is the template of a sandbox that names none.
const DefaultTemplate = "base"

// MaxMetadataPairs is the most metadata that a sandbox has.
const MaxMetadataPairs = 64

const (
	maxMetadataBytes = 1 << 10
	maxCommandBytes  = 64 << 10
	maxEnvBytes      = 64 << 10
	maxPathBytes     = 4095
)

// Request asks for a new sandbox. What it leaves out gets its default.
type Request struct {
	Template     string            `json:"template,omitempty" doc:"The name or the ID of the template that its files start from. Default: base."`
	FromSnapshot string            `json:"from_snapshot,omitempty" doc:"The ID or the name of a snapshot to copy. It wins over template."`
	Entrypoint   bool              `json:"entrypoint,omitempty" doc:"Run the template's entry point as a service."`
	Overrides    Overrides         `json:"overrides,omitzero" doc:"Changes to the image's settings for its entry point. It needs entrypoint."`
	Name         string            `json:"name,omitempty" doc:"Up to 63 letters, digits, dots, dashes and underscores, unique in the workspace. It can stand for the ID in any route."`
	Metadata     map[string]string `json:"metadata,omitempty" doc:"Labels by which it can be found: up to 64 pairs of 1 KiB."`
	Env          map[string]string `json:"env,omitempty" doc:"Variables for every command and service, up to 64 KiB."`
	Secrets      map[string]string `json:"secrets,omitempty" doc:"Variables like env, whose values are sealed and never shown."`
	CPU          *float64          `json:"cpu,omitempty" doc:"Cores' worth of time, from 0.1 to 64. Default: 1."`
	MemoryMB     *int              `json:"memory_mb,omitempty" doc:"At least 128, of which the guest's kernel uses some. Default: 512."`
	DiskGB       *int              `json:"disk_gb,omitempty" enum:"10,20,40" doc:"The size of its disk, which takes only the room that is used. Default: 10."`
	Ports        []Port            `json:"ports,omitempty" doc:"Up to 64 ports with their settings. A port that is not listed is private."`
	Services     []Service         `json:"services,omitempty" doc:"Up to 32 commands that start at every boot, and again when they exit."`
	Egress       EgressRequest     `json:"egress,omitzero" doc:"What it may reach on the network, within what the operator allows."`
	Volumes      []string          `json:"volumes,omitempty" doc:"The folders that an upgrade to another template keeps. Default: the image's VOLUMEs."`
	ClockChange
}

// Spec checks the request, made at now, and fills in the defaults.
func (r Request) Spec(now time.Time) (Spec, error) {
	return r.over(Spec{Template: keyword(cmp.Or(r.Template, DefaultTemplate)), CPU: valueOr(r.CPU, 1), MemoryMB: valueOr(r.MemoryMB, 512), DiskGB: 10, Clocks: initialClocks()}, now)
}

// SpecFrom is Spec for a copy of a snapshot, whose size, ports, services and egress are the defaults.
func (r Request) SpecFrom(snapshot Snapshot, now time.Time) (Spec, error) {
	base, clocks := snapshot.Spec.forCopy(), initialClocks()
	clocks.Idleness, clocks.Rates = base.Idleness, base.Rates
	base.Clocks = clocks
	if cpu, memory := valueOr(r.CPU, base.CPU), valueOr(r.MemoryMB, base.MemoryMB); !snapshot.HasMemory {
		base.CPU, base.MemoryMB = cpu, memory
	} else if cpu != base.CPU || memory != base.MemoryMB {
		return Spec{}, Invalid("cpu", "and memory_mb cannot differ from those of a snapshot that has memory, which are %v and %d", base.CPU, base.MemoryMB)
	}
	if r.Entrypoint {
		return Spec{}, Invalid("entrypoint", "cannot be given with from_snapshot, whose services are kept")
	}
	return r.over(base, now)
}

// over returns spec with the request's fields applied over it.
func (r Request) over(spec Spec, now time.Time) (Spec, error) {
	spec.Name, spec.Metadata = r.Name, r.Metadata
	spec, err := spec.With(Change{Clocks: r.ClockChange, DiskGB: r.DiskGB}, now)
	if err = cmp.Or(err, checkSandboxName(r.Name), checkMetadata(r.Metadata), checkEnv("env", r.Env), spec.editSecrets(r.Secrets, nil), r.Overrides.Check("overrides.")); err != nil {
		return Spec{}, err
	}
	if r.Egress.Allow != nil || r.Egress.Deny != nil {
		if spec.Egress, err = r.Egress.parse(); err != nil {
			return Spec{}, err
		}
	}
	if r.Volumes != nil {
		if spec.Volumes, err = cleanVolumes(r.Volumes); err != nil {
			return Spec{}, err
		}
	}
	if r.Ports != nil {
		spec.Ports = nil
	}
	for i, port := range r.Ports {
		if err := spec.putPort(fmt.Sprintf("ports[%d].", i), port); err != nil {
			return Spec{}, err
		}
		if len(spec.Ports) <= i {
			return Spec{}, Invalid("ports", "lists port %d twice", port.Port)
		}
	}
	if r.Services != nil {
		spec.Services = nil
	}
	for i, service := range r.Services {
		if err := spec.putService(fmt.Sprintf("services[%d].", i), service); err != nil {
			return Spec{}, err
		}
		if len(spec.Services) <= i {
			return Spec{}, Invalid("services", "lists %q twice", service.Name)
		}
	}
	return spec, nil
}

// Change edits the spec of an existing sandbox. Zero fields change nothing.
type Change struct {
	Clocks        ClockChange  `json:"clocks,omitzero"`
	DiskGB        *int         `json:"disk_gb,omitempty"`
	PutPort       *Port        `json:"put_port,omitempty"`
	RemovePort    int          `json:"remove_port,omitempty"`
	PutService    *Service     `json:"put_service,omitempty"`
	RemoveService string       `json:"remove_service,omitempty"`
	Doors         AccessChange `json:"doors,omitzero"`
	Edit          *Edit        `json:"edit,omitempty"`
	// TakeOver gives the sandbox another's identity, and PassOn takes its own away in favour of the sandbox with that ID.
	TakeOver *Identity `json:"take_over,omitempty"`
	PassOn   uuid.UUID `json:"pass_on,omitzero"`
}

// With returns s after change, made at now. It shares no edited slice with s.
func (s Spec) With(change Change, now time.Time) (Spec, error) {
	var err error
	if s.Clocks, err = s.Clocks.With(change.Clocks, now); err != nil {
		return s, err
	}
	if s.Doors, err = change.Doors.applyTo(s.Doors, now); err != nil {
		return s, err
	}
	had := s.DiskGB
	if s.DiskGB = valueOr(change.DiskGB, had); s.checkSize() != nil {
		return s, s.checkSize()
	} else if s.DiskGB < had {
		return s, Errorf(CodeCannotResize, "the disk has %d GB and cannot shrink to %d", had, s.DiskGB)
	}
	s.removePort(change.RemovePort)
	s.removeService(change.RemoveService)
	if change.PutPort != nil {
		err = s.putPort("", *change.PutPort)
	}
	if err == nil && change.PutService != nil {
		err = s.putService("", *change.PutService)
	}
	if err == nil && change.Edit != nil {
		err = change.Edit.applyTo(&s)
	}
	if err == nil && change.TakeOver != nil {
		err = s.takeOver(change.TakeOver)
	}
	if change.PassOn != uuid.Nil {
		s.passOn(change.PassOn)
	}
	return s, err
}

func (s *Spec) checkSize() error {
	switch {
	case s.CPU < 0.1 || s.CPU > 64:
		return Invalid("cpu", "must be between 0.1 and 64, not %v", s.CPU)
	case s.MemoryMB < 128 || s.MemoryMB > 1<<20:
		return Invalid("memory_mb", "must be between 128 and %d, not %d", 1<<20, s.MemoryMB)
	case s.DiskGB != 10 && s.DiskGB != 20 && s.DiskGB != 40:
		return Invalid("disk_gb", "must be 10, 20 or 40, not %d", s.DiskGB)
	}
	return nil
}

// CheckName refuses a name that is not safe in a URL path, a file name or a log.
func CheckName(field, name string) error {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > 63 || !strings.Contains(alphanumeric, name[:1]) || strings.Trim(name, alphanumeric+"._-") != "" {
		return Invalid(field, "must be 1 to 63 letters, digits, dots, dashes or underscores, starting with a letter or digit, not %.80q", name)
	}
	return nil
}

func checkOptionalName(field, name string) error {
	if name == "" {
		return nil
	}
	return CheckName(field, name)
}

func checkSandboxName(name string) error {
	if name == "" {
		return nil
	}
	if _, isID := ParseID(name); isID {
		return Invalid("name", "cannot have the form of a sandbox ID")
	}
	return CheckName("name", name)
}

// ParseID reads a sandbox ID: a UUID with its dashes, in either letter case.
func ParseID(text string) (uuid.UUID, bool) {
	if len(text) != 36 {
		return uuid.Nil, false
	}
	id, err := uuid.Parse(text)
	return id, err == nil
}

// CheckPath refuses text that cannot be a path in a guest.
func CheckPath(field, path string) error {
	if path == "" {
		return Invalid(field, "is required")
	}
	return checkText(field, path, maxPathBytes)
}

func checkMetadata(metadata map[string]string) error {
	if len(metadata) > MaxMetadataPairs {
		return Invalid("metadata", "is limited to %d pairs, and has %d", MaxMetadataPairs, len(metadata))
	}
	for key, value := range metadata {
		if key == "" || strings.Contains(key, "=") {
			return Invalid("metadata", "key %.40q must not be empty or contain \"=\"", key)
		}
		if len(key)+len(value) > maxMetadataBytes {
			return Invalid("metadata", "pair %.40q is over the limit of 1 KiB", key)
		}
	}
	return nil
}

func checkEnv(field string, env map[string]string) error {
	size := 0
	for key, value := range env {
		if key == "" || strings.ContainsAny(key, "=\x00") || strings.Contains(value, "\x00") {
			return Invalid(field, "variable %.40q needs a name without \"=\", and no NUL byte", key)
		}
		size += len(key) + len(value)
	}
	if size > maxEnvBytes {
		return Invalid(field, "is over the limit of %d bytes", maxEnvBytes)
	}
	return nil
}

// MergeEnv returns a new map with the variables of both. Where both have one, over wins.
func MergeEnv(under, over map[string]string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, under)
	maps.Copy(env, over)
	return env
}

func checkCommand(field, command string) error {
	if strings.TrimSpace(command) == "" {
		return Invalid(field, "is required")
	}
	return checkText(field, command, maxCommandBytes)
}

func checkText(field, text string, limit int) error {
	if len(text) > limit {
		return Invalid(field, "is over the limit of %d bytes", limit)
	}
	if strings.Contains(text, "\x00") {
		return Invalid(field, "cannot contain a NUL byte")
	}
	return nil
}
