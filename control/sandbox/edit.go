package sandbox

import (
	"cmp"
	"maps"
	"slices"

	"github.com/google/uuid"
)

const maxSecrets, maxAliases = 128, 32

// Edit changes what a sandbox was created with. What it leaves out stays as it is.
type Edit struct {
	Name           *string           `json:"name,omitempty" doc:"Empty text removes the name."`
	Metadata       map[string]string `json:"metadata,omitempty" doc:"Labels to add or replace."`
	RemoveMetadata []string          `json:"remove_metadata,omitempty"`
	Env            map[string]string `json:"env,omitempty" doc:"Variables to add or replace. A change of env or secrets restarts the services."`
	RemoveEnv      []string          `json:"remove_env,omitempty"`
	Secrets        map[string]string `json:"secrets,omitempty" doc:"Variables to add or replace, whose values are sealed and never shown."`
	RemoveSecrets  []string          `json:"remove_secrets,omitempty"`
	Egress         *EgressRequest    `json:"egress,omitempty" doc:"The rules that replace the sandbox's."`
}

// Edited returns a new map with some keys removed and then others put, or nil if that is empty.
func Edited[V any](old, put map[string]V, remove []string) map[string]V {
	edited := maps.Collect(maps.All(old))
	for _, key := range remove {
		delete(edited, key)
	}
	if maps.Copy(edited, put); len(edited) == 0 {
		return nil
	}
	return edited
}

// applyTo changes what the record holds of the edit. The host keeps the values of env and secrets.
func (e *Edit) applyTo(s *Spec) (err error) {
	s.Name, s.Metadata = valueOr(e.Name, s.Name), Edited(s.Metadata, e.Metadata, e.RemoveMetadata)
	if e.Egress != nil {
		s.Egress, err = e.Egress.parse()
	}
	return cmp.Or(err, checkSandboxName(s.Name), checkMetadata(s.Metadata), checkEnv("env", e.Env), s.editSecrets(e.Secrets, e.RemoveSecrets))
}

func (s *Spec) editSecrets(put map[string]string, remove []string) error {
	names := slices.DeleteFunc(slices.Clone(s.SecretNames), func(name string) bool { return slices.Contains(remove, name) })
	if s.SecretNames = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(names, maps.Keys(put))))); len(s.SecretNames) > maxSecrets {
		return Invalid("secrets", "is limited to %d variables", maxSecrets)
	}
	return checkEnv("secrets", put)
}

// CheckEnvSize refuses an environment that has grown too large through edits.
func CheckEnvSize(env map[string]string) error {
	size := 0
	for name, value := range env {
		size += len(name) + len(value)
	}
	// A template, a create's env and its secrets can each bring the most that one request may have.
	if size > 3*maxEnvBytes {
		return Invalid("env", "and secrets together are over the limit of %d bytes", 3*maxEnvBytes)
	}
	return nil
}

// Identity is all that leads to a sandbox, apart from its ID.
type Identity struct {
	Name    string         `json:"name,omitempty"`
	Domains map[string]int `json:"domains,omitempty"`
	Ports   []Port         `json:"ports,omitempty"`
	Aliases []uuid.UUID    `json:"aliases,omitempty"`
}

// IdentityToPassOn returns what a successor takes over. The sandbox's own ID is among the aliases.
func (r *Record) IdentityToPassOn() Identity {
	return Identity{r.Name, r.Domains, r.Ports, append(slices.Clip(r.Aliases), r.ID)}
}

// AliasAddress returns the address by which the previews of an ID lead to the sandbox that has taken it over.
func AliasAddress(id uuid.UUID) string { return "alias:" + id.String() }

func (s *Spec) takeOver(from *Identity) (err error) {
	s.Name, s.Domains = cmp.Or(from.Name, s.Name), Edited(s.Domains, from.Domains, nil)
	for _, port := range from.Ports {
		err = cmp.Or(err, s.putPort("", port))
	}
	s.Aliases = append(slices.Clip(from.Aliases), slices.DeleteFunc(slices.Clone(s.Aliases), func(id uuid.UUID) bool { return slices.Contains(from.Aliases, id) })...)
	if extra := len(s.Aliases) - maxAliases; extra > 0 {
		s.Aliases = slices.Delete(s.Aliases, 1, 1+extra) // The first is the one whose URLs people have had longest.
	}
	return err
}

func (s *Spec) passOn(to uuid.UUID) {
	s.Name, s.Domains, s.Ports, s.Aliases, s.Successor = "", nil, nil, nil, to
}
