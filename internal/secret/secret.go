// Package secret reads secrets from the files that people keep them in.
package secret

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/rouse-proxy/rouse/internal/durable"
)

// Clean drops what an editor puts around a value: a byte order mark, spaces and a line end.
func Clean(value string) string { return strings.TrimSpace(strings.TrimPrefix(value, "\ufeff")) }

// Read returns the secret in a file.
func Read(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	value := Clean(string(data))
	if value == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return value, nil
}

// Keep returns the secret in a file, first writing fresh to it if there is no such file.
func Keep(path, fresh string) (string, error) {
	value, err := Read(path)
	if errors.Is(err, os.ErrNotExist) {
		value = fresh
		_, err = durable.Write(path, strings.NewReader(fresh+"\n"), 0o600, nil)
	}
	return value, err
}
