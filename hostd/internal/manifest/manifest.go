// Package manifest is the stored form of a sandbox on its host: a JSON manifest, and the memory image that the manifest lists.
package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/keptconn"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// The versions of the manifest and of the folder around it. The second adds Needs, and is written only when Needs is set,
// so that the first release refuses just the sandboxes whose settings it would drop.
const plainFormat, format = 1, 2

const fileName = "manifest.json"

// ErrNewer marks a manifest from a later release.
var ErrNewer = errors.New("upgrade Rouse")

// Manifest is the truth about one sandbox.
type Manifest struct {
	Format int `json:"format"`
	// Needs are the features that a host must have to keep the record whole.
	Needs  sandbox.Features  `json:"needs,omitempty"`
	Record sandbox.Record    `json:"record"`
	Env    map[string]string `json:"env,omitempty"`
	// Cwd is the template's working folder.
	Cwd string `json:"cwd,omitempty"`
	// Agent is the digest of the agent that the guest booted with. A memory image maps that file, so the image cannot
	// be restored with another agent.
	Agent  string `json:"agent,omitempty"`
	Secret string `json:"secret,omitempty"`
	// RuntimeVersion is that of the runtime which started the latest machine.
	RuntimeVersion string `json:"runtime_version,omitempty"`
	// CPUFeatures are the instruction sets that the guest found when it booted, and so may use at any time. The
	// first release did not record them.
	CPUFeatures sandbox.Features `json:"cpu_features,omitempty"`
	// Image is set only while the disk is exactly as it was when the image was taken.
	Image Image `json:"image,omitempty"`
	// Secrets has each secret's value, sealed with the host secret. EnvChanges counts the edits of those and of Env.
	Secrets    map[string][]byte `json:"secrets,omitempty"`
	EnvChanges int               `json:"env_changes,omitempty"`
	// Connections are the direct connections that the guest has in Image. A wake ends those that the host no longer has.
	Connections []keptconn.Ends `json:"connections,omitempty"`
	// Peers has the ports of each name that the guest has looked up in its network since it booted.
	Peers map[string][]int `json:"peers,omitempty"`
	// Runs are the schedules whose latest run has had no event yet.
	Runs []string `json:"runs,omitempty"`
	// Releases are the latest deploys, oldest first. It is nil until the first deploy begins, and then decides which files the guest has.
	Releases []Release `json:"releases,omitzero"`
	// LastRelease is the number of the latest deploy that succeeded, even if it has been rolled back.
	LastRelease int `json:"last_release,omitempty"`
	// Base is the template's configuration, if it came from an image. With it an upgrade tells the image's settings from the user's.
	Base *sandbox.Template `json:"base,omitempty"`
	// Family is the sandbox from which this one was first copied, if any. The images of a family share their chunks.
	Family uuid.UUID `json:"family,omitzero"`
	// ResumeOnStart marks a sandbox that is meant to be running: only a shutdown, a move or a fault has ended its machine.
	ResumeOnStart bool `json:"resume_on_start,omitempty"`
	// Published is set while object storage may call the replica current. The sandbox must not run until it is unpublished.
	Published bool `json:"offered,omitempty"`
	// Stored is set once object storage may hold anything of the sandbox.
	Stored bool `json:"stored,omitempty"`
}

// Release is a deploy, with what a rollback needs.
type Release struct {
	sandbox.Release
	// Upload names its files in the guest.
	Upload string `json:"upload"`
	// Replaced is the service as it was before, if there was one, and ReplacedMetadata has the labels that it overwrote.
	Replaced         *sandbox.Service  `json:"replaced,omitempty"`
	ReplacedMetadata map[string]string `json:"replaced_metadata,omitempty"`
}

// In returns m moved to state, with the fields cleared that do not apply in that state.
func (m Manifest) In(state sandbox.State) Manifest {
	m.Record.State, m.Record.Since = state, time.Now().UTC()
	if state != sandbox.Hibernated {
		m.Image, m.Connections, m.ResumeOnStart = nil, nil, false
	}
	if !AtRest(state) {
		m.Record.Durability = ""
	}
	return m
}

// MustBeResumed reports whether the sandbox is running, and no request would wake it if it slept.
func (m Manifest) MustBeResumed() bool {
	return m.Record.State == sandbox.Running && (!m.Record.Persistent || m.Record.NeverSleeps())
}

// FamilyID names the sandboxes and snapshots whose images may share chunks with this one's. They are all of one workspace.
func (m Manifest) FamilyID() uuid.UUID { return cmp.Or(m.Family, m.Record.ID) }

// AtRest reports whether the disk of a sandbox in this state is whole, and cannot change.
func AtRest(state sandbox.State) bool {
	return state == sandbox.Hibernated || state == sandbox.Stopped || state == sandbox.Failed
}

// Load reads the manifest in a sandbox's folder.
func Load(dir string) (Manifest, error) {
	var m Manifest
	data, err := os.ReadFile(filepath.Join(dir, fileName))
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(data, &m)
	if err := m.Check(); err != nil {
		return m, err
	}
	if err != nil {
		return m, fmt.Errorf("%s is damaged: %w", fileName, err)
	}
	if m.Format < 1 || !m.Record.State.Valid() || m.Record.ID.String() != filepath.Base(dir) {
		return m, fmt.Errorf("%s does not describe this sandbox", fileName)
	}
	return m, nil
}

// Check refuses a manifest from a later release.
func (m Manifest) Check() error {
	if m.Format > format {
		return fmt.Errorf("%s has format %d, and this release reads up to %d; %w", fileName, m.Format, format, ErrNewer)
	}
	if lacking := m.Needs.Without(sandbox.HostFeatures); lacking != "" {
		return fmt.Errorf("%s needs the feature %s, which this release lacks; %w", fileName, lacking, ErrNewer)
	}
	return nil
}

// Stamped returns m marked with its format, for storing.
func (m Manifest) Stamped() Manifest { return m.StampedFor(m.Image.IsChunked() || m.Record.Archived) }

// StampedFor is Stamped for a manifest that goes with chunks, or that does not.
func (m Manifest) StampedFor(chunks bool) Manifest {
	if m.Format, m.Needs = plainFormat, m.Record.Needs(); chunks {
		m.Needs += " " + sandbox.FeatureChunks
	}
	if m.Releases != nil {
		m.Needs += " " + sandbox.FeatureDeploys
	}
	if m.Needs = sandbox.Features(strings.TrimSpace(string(m.Needs))); m.Needs != "" {
		m.Format = format
	}
	return m
}

// Save replaces the manifest in a sandbox's folder, and syncs it.
func (m Manifest) Save(dir string) error { return save(filepath.Join(dir, fileName), m.Stamped()) }

func save(path string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = durable.Write(path, bytes.NewReader(data), 0o600, nil)
	}
	if err != nil {
		return fmt.Errorf("save %s: %w", filepath.Base(path), err)
	}
	return nil
}

// Content lists the files in a sandbox's or snapshot's folder that a replica holds, apart from the memory image: the disk and the logs.
func Content(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name == "disk.img" || strings.HasPrefix(name, "log.") {
			names = append(names, name)
		}
	}
	return names, err
}

// Strip removes everything in a sandbox's folder but its manifest.
func Strip(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != fileName && err == nil {
			err = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
	return err
}
