// Package hostpath takes the host's paths out of the errors that a tenant sees. The host's log has them whole.
package hostpath

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// absolute matches a path with the character before it. The two slashes of a URL do not begin one.
var absolute = regexp.MustCompile(`(^|[\s"'=:,>(\[])(/[^\s"':,()\]/][^\s"':,()\]]*)`)

// Hide cuts every absolute path in text down to its last name. dir is the host's folder, whose name may have any character.
func Hide(dir, text string) string {
	if !strings.Contains(text, "/") {
		return text
	}
	return absolute.ReplaceAllStringFunc(strings.ReplaceAll(text, dir, "/host"), func(match string) string {
		before, _, _ := strings.Cut(match, "/")
		return before + path.Base(match[len(before):])
	})
}

// ofTheHost are the failures in which every path is the host's. Any other may name a guest's files.
var ofTheHost = []sandbox.Code{
	sandbox.CodeFailed, sandbox.CodeSleepFailed, sandbox.CodeSnapshotFailed, sandbox.CodeInterrupted, sandbox.CodeHostFull, sandbox.CodeNoStorage, sandbox.CodeReplicaDamaged,
}

// Problem describes an error for an edge, which passes it on to a tenant.
func Problem(dir string, err error) sandbox.Problem {
	problem := sandbox.ProblemFor(err, "")
	names := func(folder string) bool { return strings.Contains(problem.Detail, path.Join(dir, folder)+"/") }
	if slices.Contains(ofTheHost, problem.Code) || slices.ContainsFunc([]string{"sandboxes", "templates", "incoming"}, names) {
		problem.Detail = Hide(dir, problem.Detail)
	}
	return problem
}

// Describe returns the text of an error that may be the host's or the guest's. Only a sandbox.Error can be the guest's.
func Describe(dir string, err error) string {
	if named, ok := errors.AsType[*sandbox.Error](err); ok && named.Cause == nil && !slices.Contains(ofTheHost, named.Code) {
		return err.Error()
	}
	return Hide(dir, err.Error())
}
