package host

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rouse-proxy/rouse/internal/durable"
)

// folderFormat is the version of the layout of a host's folder.
const folderFormat = 1

// loadID returns the host's ID, which belongs to its folder and is made once.
func loadID(dir string) (string, error) {
	var identity struct {
		Format int    `json:"format"`
		ID     string `json:"id"`
	}
	path := filepath.Join(dir, "host.json")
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

func (h *Host) agentPath(digest string) string { return filepath.Join(h.Dir, "agents", digest) }

// installAgent keeps a copy of the agent under its digest, so that an upgrade
// does not change the file under a guest that runs or sleeps with it mapped.
func (h *Host) installAgent() error {
	binary, err := os.ReadFile(h.Agent)
	if err != nil {
		return err
	}
	h.agent = fmt.Sprintf("%x", sha256.Sum256(binary))
	if _, err := os.Stat(h.agentPath(h.agent)); err == nil {
		return nil
	}
	if err := durable.MkdirAll(h.agentPath(""), 0o700); err != nil {
		return err
	}
	_, err = durable.Write(h.agentPath(h.agent), bytes.NewReader(binary), 0o555, nil)
	return err
}

// pruneAgents removes the copies that no machine or memory image needs.
func (h *Host) pruneAgents() {
	if len(h.unreadable) > 0 {
		return
	}
	needed := map[string]bool{h.agent: true}
	for _, b := range h.all() {
		if m := b.manifest(); m.Image != nil || m.Record.State.HasMachine() {
			needed[m.Agent] = true
		}
	}
	for _, s := range h.allSnapshots() {
		needed[s.Source.Agent] = true
	}
	entries, _ := os.ReadDir(h.agentPath("")) // What stays costs only a little disk.
	for _, entry := range entries {
		if !needed[entry.Name()] {
			_ = os.RemoveAll(h.agentPath(entry.Name()))
		}
	}
}
