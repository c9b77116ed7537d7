package deploy

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/transfer"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const (
	ignoreFile = ".rouseignore"
	// ledgerPath is in the sandbox. It tells the files that a deploy put there from those that the app made.
	ledgerPath    = "/var/lib/rouse-deploy.json"
	ledgerVersion = 1
)

type ledger struct {
	Version int              `json:"version"`
	Files   map[string]stamp `json:"files"`
}

// stamp is what a path held when it was sent.
type stamp struct {
	Mode fs.FileMode `json:"mode"`
	// Content is a file's digest or a link's target.
	Content string `json:"content,omitempty"`
	// Unsure marks a path that a deploy has begun to change.
	Unsure bool `json:"unsure,omitempty"`
}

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
	patterns, err := ignorefile.ReadAll(strings.NewReader(string(text)))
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

// sync makes the app's folder match the tree, apart from what the app itself has written.
func (t tree) sync(ctx context.Context, s *rouse.Sandbox, all bool, log io.Writer) (sent, removed int, err error) {
	old, err := readLedger(ctx, s)
	if err != nil {
		return 0, 0, err
	}
	var changed []transfer.Entry
	pending := maps.Clone(old)
	for _, entry := range t.entries {
		now := t.stamps[entry.Path]
		before, known := old[entry.Path]
		if all || before != now {
			if !known {
				before = now
			}
			before.Unsure = true
			pending[entry.Path], changed = before, append(changed, entry)
		}
	}
	// If this deploy is cut short, the next one knows what to send again.
	if err := writeLedger(ctx, s, pending); err != nil {
		return 0, 0, err
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(old))) {
		if now, stays := t.stamps[name]; stays && now.Mode.Type() == old[name].Mode.Type() {
			continue
		}
		switch err := removeUnchanged(ctx, s, path.Join(appFolder, name), old[name]); {
		case errors.Is(err, errChanged):
			fmt.Fprintf(log, "Kept %q, which has changed in the sandbox\n", name)
		case err != nil && !errors.Is(err, rouse.ErrNotFound):
			return 0, removed, err
		case err == nil && !old[name].Mode.IsDir():
			removed++
		}
	}
	if err := transfer.Upload(ctx, s, t.root, appFolder, changed); err != nil {
		return 0, removed, err
	}
	sent = len(slices.DeleteFunc(changed, func(entry transfer.Entry) bool { return entry.Mode.IsDir() }))
	return sent, removed, writeLedger(ctx, s, t.stamps)
}

var errChanged = errors.New("it holds what no deploy sent")

func removeUnchanged(ctx context.Context, s *rouse.Sandbox, file string, sent stamp) error {
	if sent.Mode.IsRegular() {
		if content, err := digest(s.Open(ctx, file)); errors.Is(err, rouse.ErrInvalid) || err == nil && content != sent.Content {
			return errChanged
		} else if err != nil {
			return err
		}
	}
	err := s.Remove(ctx, file, false)
	if refusal, ok := errors.AsType[*rouse.Error](err); ok && refusal.Code == "FILE_EXISTS" {
		return errChanged
	}
	return err
}

func readLedger(ctx context.Context, s *rouse.Sandbox) (map[string]stamp, error) {
	kept := ledger{Files: map[string]stamp{}}
	data, err := s.ReadFile(ctx, ledgerPath)
	if errors.Is(err, rouse.ErrNotFound) {
		return kept.Files, nil
	} else if err != nil {
		return nil, err
	}
	if json.Unmarshal(data, &kept) != nil || kept.Version != ledgerVersion || kept.Files == nil {
		return nil, fmt.Errorf("%s in the sandbox is damaged, or from a newer Rouse; remove it to send every file again", ledgerPath)
	}
	return kept.Files, nil
}

func writeLedger(ctx context.Context, s *rouse.Sandbox, files map[string]stamp) error {
	data, _ := json.Marshal(ledger{ledgerVersion, files}) // It has only strings and numbers.
	return s.WriteFile(ctx, ledgerPath, data, 0o600)
}
