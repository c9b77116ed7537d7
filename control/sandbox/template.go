package sandbox

import (
	"slices"
	"strings"
	"time"
)

// EntrypointService is the name of the service that runs an image's entry point.
const EntrypointService = "entrypoint"

// Template is a name for an immutable root filesystem.
type Template struct {
	// ID is a digest of the content, and can be used in place of the name.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Workspace is empty for a template that all workspaces share.
	Workspace string    `json:"workspace"`
	CreatedAt time.Time `json:"created_at"`
	// Env, Cwd and Entrypoint come from an image's configuration.
	Env        map[string]string `json:"env,omitempty"`
	Cwd        string            `json:"cwd,omitempty"`
	Entrypoint []string          `json:"entrypoint,omitempty"`
}

// VisibleTo reports whether a workspace may use the template.
func (t Template) VisibleTo(workspace string) bool {
	return t.Workspace == "" || t.Workspace == workspace
}

// EntrypointLine returns the entry point as a shell line. It quotes only the words that need it, so that a plain command also runs in an image with no shell.
func (t Template) EntrypointLine() string {
	line := "exec"
	for _, word := range t.Entrypoint {
		if word == "" || strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789_-./:=@,+") != "" {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		line += " " + word
	}
	return line
}

// FindTemplate returns the template that a name or ID means to a workspace. The workspace's own templates come before shared ones.
func FindTemplate(all []Template, workspace, ref string) (Template, error) {
	ref = strings.ToLower(ref)
	for _, owner := range []string{workspace, ""} {
		for _, t := range all {
			if t.Workspace == owner && (t.Name == ref || t.ID == ref) {
				return t, nil
			}
		}
	}
	var names []string
	for _, t := range all {
		if t.VisibleTo(workspace) {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	return Template{}, Errorf(CodeNoTemplate, "template %.80q does not exist; there is: %.2000s. Add one with `rouse template add NAME SOURCE`",
		ref, strings.Join(slices.Compact(names), ", "))
}

// Progress is how many bytes of an image have been fetched.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}
