package sandbox

import (
	"slices"
	"strings"
	"time"
)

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
	Entrypoint []string          `json:"entrypoint,omitempty" doc:"The image's ENTRYPOINT and then its CMD."`
	// Image is nil for a root filesystem, and for a template that the first release added.
	Image   *ImageConfig `json:"image,omitempty" doc:"The rest of the image's configuration."`
	Dropped []string     `json:"dropped,omitempty" doc:"What the import left out."`
}

// VisibleTo reports whether a workspace may use the template.
func (t Template) VisibleTo(workspace string) bool {
	return t.Workspace == "" || t.Workspace == workspace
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

// Credentials are a login to a registry, for one pull.
type Credentials struct {
	Username string `json:"username"`
	Password string `json:"password" doc:"A password or an access token."`
}
