package deploy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/transfer"
)

const ignoreFile = ".rouseignore"

// tree is the folder to deploy.
type tree struct {
	root    string
	entries []transfer.Entry
	stamps  map[string]stamp
}

func scan(root string) (t tree, err error) {
	if info, err := os.Stat(root); err != nil {
		return t, err
	} else if !info.IsDir() {
		return t, fmt.Errorf("%s is not a folder", root)
	}
	if root, err = filepath.Abs(root); err != nil {
		return t, err
	}
	ignored, err := ignoredIn(root)
	if err != nil {
		return t, fmt.Errorf("%s: %w", ignoreFile, err)
	}
	t = tree{root: root, stamps: map[string]stamp{}}
	t.entries, err = transfer.Scan(root, func(path string, isDir bool) (bool, error) {
		skip, err := ignored.MatchesOrParentMatches(path)
		if skip && isDir && !ignored.Exclusions() {
			err = fs.SkipDir
		}
		return skip, err
	})
	for _, entry := range t.entries {
		content := entry.Link
		if entry.Mode.IsRegular() && err == nil {
			content, err = digest(os.Open(filepath.Join(root, entry.Path)))
		}
		t.stamps[entry.Path] = stamp{Mode: entry.Mode, Content: content}
	}
	return t, err
}

func ignoredIn(root string) (*patternmatcher.PatternMatcher, error) {
	text, err := os.ReadFile(filepath.Join(root, ignoreFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if strings.ContainsRune(string(text), 0) {
		return nil, errors.New("it is not UTF-8; save it in that encoding") // Or nothing would match, and secrets would be sent.
	}
	patterns, err := ignorefile.ReadAll(strings.NewReader(strings.ReplaceAll(string(text), "\r", "\n")))
	if err != nil {
		return nil, err
	}
	return patternmatcher.New(append([]string{"**/.git", ignoreFile}, patterns...))
}

func digest[R io.ReadCloser](content R, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer content.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, content)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}
