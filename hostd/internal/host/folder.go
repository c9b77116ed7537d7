package host

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// folderFormat is the version of the layout of a host's folder.
const folderFormat = 1

// loadID returns the host's ID, which belongs to its folder. It sets up a folder that is new.
func loadID(dir string) (string, error) {
	var identity struct {
		Format int    `json:"format"`
		ID     string `json:"id"`
	}
	path := filepath.Join(dir, "host.json")
	if err := durable.MkdirAll(filepath.Join(dir, "sandboxes"), 0o700); err != nil {
		return "", err
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		identity.Format, identity.ID = folderFormat, "host-"+strings.ToLower(rand.Text()[:10])
		if data, err = json.Marshal(identity); err == nil {
			_, err = durable.Write(path, bytes.NewReader(data), 0o600, nil)
		}
	}
	if err != nil {
		return "", err
	}
	if err := json.Unmarshal(data, &identity); err != nil {
		return "", fmt.Errorf("%s is damaged: %w", path, err)
	}
	if identity.Format != folderFormat {
		return "", fmt.Errorf("%s has format %d, and this release reads %d; upgrade Rouse", path, identity.Format, folderFormat)
	}
	return identity.ID, nil
}

// drainFile is there while the host is draining.
func (h *Host) drainFile() string { return filepath.Join(h.Dir, "draining") }

func (h *Host) loadDrain() error {
	_, err := os.Stat(h.drainFile())
	if h.draining.Store(err == nil); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// Drain starts or ends the host's drain. The edges do the moving.
func (h *Host) Drain(draining bool) (err error) {
	if draining {
		_, err = durable.Write(h.drainFile(), strings.NewReader(""), 0o600, nil)
	} else {
		err = errors.Join(os.RemoveAll(h.drainFile()), durable.Sync(h.Dir))
	}
	return errors.Join(err, h.loadDrain())
}

func (h *Host) loadSandboxes() error {
	entries, err := os.ReadDir(h.Registry.Folder(""))
	for _, entry := range entries {
		id, ok := sandbox.ParseID(entry.Name())
		if !ok {
			continue
		}
		dir := h.Registry.Folder(entry.Name())
		m, err := manifest.Load(dir)
		if made := m.Record.Runtime; err == nil && made != h.Runtime.Name() && m.Record.State != sandbox.Deleted {
			// The runtimes' disks differ, and the host must never mount a disk that a guest's kernel wrote.
			err = fmt.Errorf("it was made by the %s runtime, and this daemon uses %s", made, h.Runtime.Name())
		}
		if err != nil {
			// This includes a folder with no manifest. Such a folder is most likely a create that was cut short, but it
			// could hold somebody's only disk.
			h.Log.Error("leaving a sandbox untouched", "folder", dir, "error", err)
			h.Registry.AddUnreadable(id, err)
			continue
		}
		if m.CPUFeatures == h.CPUFeatures {
			m.CPUFeatures = h.CPUFeatures // Sleepers then share one copy of the string.
		}
		h.Registry.AddLoaded(m)
	}
	return err
}

// releaseStrays frees the machines that no manifest accounts for. A machine whose manifest cannot be read is left running.
func (h *Host) releaseStrays(ctx context.Context) error {
	ids, err := h.Runtime.Holding()
	for _, id := range ids {
		if _, missing := h.Registry.Find(id); missing != nil && (!sandbox.Is(missing, sandbox.CodeFailed) || errors.Is(missing, os.ErrNotExist)) {
			err = errors.Join(err, h.Runtime.Release(ctx, machine.Guest{ID: id, Dir: h.Registry.Folder(id.String())}))
		}
	}
	return err
}
