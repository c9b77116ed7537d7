package deploy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/transfer"
)

const ignoreFile, fallbackIgnoreFile = ".rouseignore", ".dockerignore"

// ignoredIn returns what a deploy leaves out of a folder, and whether the folder has a file that lists it.
func ignoredIn(root string, log io.Writer) (_ *patternmatcher.PatternMatcher, listed bool, _ error) {
	patterns := []string{"**/.git", ignoreFile}
	for _, name := range []string{ignoreFile, fallbackIgnoreFile} {
		text, err := os.ReadFile(filepath.Join(root, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, true, err
		} else if name == fallbackIgnoreFile {
			fmt.Fprintf(log, "Leaving out what %s lists, since there is no %s\n", name, ignoreFile)
		}
		own, err := parseIgnoreFile(name, string(text), log)
		if err != nil {
			return nil, true, err
		}
		patterns, listed = append(patterns, own...), true
		break
	}
	matcher, err := patternmatcher.New(patterns)
	return matcher, listed, err
}

// misreadings match the lines of an ignore file that probably do not mean what their author intended.
var misreadings = []struct {
	line   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`\s#`), "a # starts a comment only at the start of a line, so here it is part of the name"},
	{regexp.MustCompile(`\\([\pL\pN._*]|$)`), `a \ escapes the next character; separate folders with /`},
}

func parseIgnoreFile(name, text string, log io.Writer) (patterns []string, _ error) {
	if strings.ContainsRune(text, 0) {
		return nil, fmt.Errorf("%s: it is not UTF-8; save it in that encoding", name) // Otherwise nothing would match, and secrets would be sent.
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		found, err := ignorefile.ReadAll(strings.NewReader(line))
		if err == nil {
			err = checkPatterns(found)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %.200q is not a pattern: %w", name, i+1, line, err)
		}
		for _, misreading := range misreadings {
			if len(found) > 0 && misreading.line.MatchString(line) {
				fmt.Fprintf(log, "Warning: %s:%d: %.200q may not match what you mean: %s\n", name, i+1, line, misreading.advice)
			}
		}
		patterns = append(patterns, found...)
	}
	return patterns, nil
}

// checkPatterns compiles each pattern and matches a name against it, because the library finds some faults only during a match.
func checkPatterns(patterns []string) error {
	for _, pattern := range patterns {
		_, err := patternmatcher.New([]string{pattern})
		var matcher *patternmatcher.PatternMatcher
		if err == nil {
			matcher, err = patternmatcher.New([]string{strings.TrimLeft(pattern, "!")}) // The library would not try an exception, so the ! is dropped.
		}
		if err == nil {
			_, err = matcher.MatchesOrParentMatches("name")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var (
	secretName  = regexp.MustCompile(`(?i)(^|/)(\.env(\.[^/]*)?|[^/]*\.(env|pem|key|p12|pfx|tfstate)|id_(rsa|ecdsa|ed25519)|\.(npmrc|netrc|pypirc|pgpass|htpasswd)|(credentials|secrets)(\.(json|ya?ml|toml))?)$`)
	exampleName = regexp.MustCompile(`(?i)\.(example|sample|template|dist)$|(^|/)(node_modules|site-packages)/`)
)

func warnOfSecrets(entries []transfer.Entry, log io.Writer) {
	var names []string
	for _, entry := range entries {
		if entry.Mode.IsRegular() && secretName.MatchString(entry.Path) && !exampleName.MatchString(entry.Path) {
			names = append(names, entry.Path)
		}
	}
	if len(names) > 0 {
		fmt.Fprintf(log, "Warning: sending files that look like secrets, which the app may serve: %q. List them in %s to leave them out.\n", names[:min(len(names), 20)], ignoreFile)
	}
}
