package deploy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rouse-proxy/rouse/cmd/rouse/internal/transfer"
)

// tree is the folder to deploy.
type tree struct {
	root    string
	entries []transfer.Entry
	stamps  map[string]stamp
}

func scan(root string, log io.Writer) (t tree, err error) {
	if info, err := os.Stat(root); err != nil {
		return t, err
	} else if !info.IsDir() {
		return t, fmt.Errorf("%s is not a folder", root)
	}
	if root, err = filepath.Abs(root); err != nil {
		return t, err
	}
	ignored, listed, err := ignoredIn(root, log)
	if err != nil {
		return t, err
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
	if !listed {
		warnOfSecrets(t.entries, log)
	}
	return t, err
}

func digest[R io.ReadCloser](content R, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer content.Close()
	sum := sha256.New()
	// A large buffer for each of many small files would cost more than reading them.
	var buffer [8 << 10]byte
	_, err = io.CopyBuffer(sum, struct{ io.Reader }{content}, buffer[:])
	return hex.EncodeToString(sum.Sum(nil)), err
}
