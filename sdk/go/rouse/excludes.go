package rouse

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Excludes says what a copy of a folder leaves out. Its zero value leaves out nothing.
type Excludes struct{ patterns []*regexp.Regexp }

// ParseExcludes reads patterns as a .gitignore has them, with *, ? and **. A pattern matches at any depth unless it
// has a slash before its end, and matches only folders if it ends in a slash. A leading !, a [ and a \ are refused.
func ParseExcludes(patterns []string) (Excludes, error) {
	var e Excludes
	for _, pattern := range patterns {
		compiled, err := compileExclude(pattern)
		if err != nil {
			return e, fmt.Errorf("cannot exclude %q: %w", pattern, err)
		}
		e.patterns = append(e.patterns, compiled)
	}
	return e, nil
}

// Match reports whether a path, or a folder that it is in, is left out. The path has slashes, and is relative to the copy.
func (e Excludes) Match(path string, isDir bool) bool {
	if path == "." {
		return false
	} else if isDir {
		path += "/"
	}
	return slices.ContainsFunc(e.patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(path) })
}

func compileExclude(pattern string) (*regexp.Regexp, error) {
	if strings.HasPrefix(pattern, "!") || strings.ContainsAny(pattern, `[\`) {
		return nil, errors.New(`a pattern has no leading !, no [ and no \; use ? for such a character`)
	}
	const anyFolders = `(?:.*/)?`
	body, onlyFolders := strings.CutSuffix(pattern, "/")
	expression := `(?s)^`
	if !strings.Contains(body, "/") {
		expression += anyFolders
	}
	names := strings.Split(body, "/")
	if len(names) > 1 && (names[0] == "" || names[0] == ".") {
		names = names[1:]
	}
	for i, name := range names {
		switch {
		case name == "" || name == "." || name == "..":
			return nil, errors.New("a pattern names something inside the folder")
		case name == "**" && i < len(names)-1:
			expression += anyFolders
		case strings.Trim(name, "*") == "":
			expression += `[^/]+/`
		default:
			expression += strings.NewReplacer(`\*`, `[^/]*`, `\?`, `[^/]`).Replace(regexp.QuoteMeta(name)) + "/"
		}
	}
	if !onlyFolders {
		expression = strings.TrimSuffix(expression, "/") + `(?:/|$)`
	}
	return regexp.Compile(expression)
}
