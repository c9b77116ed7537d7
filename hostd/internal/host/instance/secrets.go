package instance

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

func purposeOf(m *manifest.Manifest, name string) string {
	return "secret\n" + m.Record.Workspace + "\n" + name
}

// EditSecrets seals the values in put, and removes the secrets that m's record no longer names.
func (r *Registry) EditSecrets(m *manifest.Manifest, put map[string]string) {
	sealed := map[string][]byte{}
	for name, value := range put {
		sealed[name] = r.Sealer.Seal(purposeOf(m, name), []byte(value))
	}
	m.Secrets = sandbox.Edited(m.Secrets, sealed, nil)
	maps.DeleteFunc(m.Secrets, func(name string, _ []byte) bool { return !slices.Contains(m.Record.SecretNames, name) })
}

// OpenSecrets returns the values of m's secrets, and the names of those that were sealed with another host secret.
func (r *Registry) OpenSecrets(m *manifest.Manifest) (values map[string]string, lost []string) {
	values = map[string]string{}
	for name, sealed := range m.Secrets {
		var value []byte
		if r.Sealer.Open(purposeOf(m, name), sealed, &value) != nil {
			lost = append(lost, name)
		} else {
			values[name] = string(value)
		}
	}
	return values, lost
}

// Redactor returns a function that hides the values of m's secrets in text from its guest. Logs are kept line by line, so
// it hides each line of a value. It leaves lines so short that they would match ordinary text.
func (r *Registry) Redactor(m *manifest.Manifest) func(string) string {
	const shortest = 6
	if len(m.Secrets) == 0 {
		return func(text string) string { return text }
	}
	var lines, pairs []string
	values, _ := r.OpenSecrets(m)
	for _, value := range values {
		lines = append(lines, strings.FieldsFunc(value, func(c rune) bool { return c == '\n' || c == '\r' })...)
	}
	slices.SortFunc(lines, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, line := range lines {
		if line = strings.TrimSpace(line); len(line) >= shortest {
			pairs = append(pairs, line, "[secret]")
		}
	}
	return strings.NewReplacer(pairs...).Replace
}
