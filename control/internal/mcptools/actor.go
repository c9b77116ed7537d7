package mcptools

import (
	"cmp"
	"context"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// A sandbox's code runs as this user and in this folder, if the sandbox has them.
const codeUser, codeHome = "user", "/home/user"

// actor is the arguments that say in which sandbox, and as whom, to run a command or use a file.
type actor struct {
	target
	User string `json:"user,omitempty" jsonschema:"The user to act as, such as root. Default: user, who may use sudo, in a code-interpreter sandbox, and root in a sandbox with no such user."`
}

// locate returns the user to act as, and the path to give the guest. Their defaults are those of run_code, so that a
// model's code can find and change the files that its other calls have made.
func (a actor) locate(ctx context.Context, c *call, path string) (user, located string, _ error) {
	_, err := c.session.Guest(a.Sandbox).As(codeUser).Stat(ctx, codeHome)
	switch {
	case sandbox.Is(err, sandbox.CodeInvalid) || sandbox.Is(err, sandbox.CodeFileNotFound) || sandbox.Is(err, sandbox.CodeUnsupported):
		return a.User, path, nil // The sandbox lacks that user, or that folder, or an agent that knows users.
	case !strings.HasPrefix(path, "/") && !sandbox.InHome(path):
		path = codeHome + "/" + path
	}
	return cmp.Or(a.User, codeUser), path, err
}
