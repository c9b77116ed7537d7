package instance

import (
	"cmp"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/hostpath"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/memimage"
)

// VersionGap is more than the number of versions that a daemon ever reports without saving them. A daemon adds VersionGap
// to each version at its start, so that its reports outrank whatever the previous daemon reported and did not save.
const VersionGap = 1 << 16

// maxUnreported bounds the events that are kept during an outage of the control API. The oldest are dropped.
const maxUnreported = 128

// Saving says whether Set also writes the manifest to disk.
type Saving bool

const (
	// Save is for a state that is already a fact. It is set even if it cannot be written.
	Save Saving = true
	// NoSave is for a state that WriteAhead has written, or that recovery can work out again.
	NoSave Saving = false
)

// Event describes something to record other than a change of state. Set records an event for each change of state by itself.
type Event struct{ Type, Detail string }

// Set makes m the sandbox's state. It is the only function that does. It gives m the
// next version, brings its meter up to date, records an event, and queues it for Redis and for object storage.
func (t *Turn) Set(m manifest.Manifest, saving Saving, event ...Event) {
	if saving == Save {
		if err := t.WriteAhead(m); err != nil {
			t.Log.Error("could not record the sandbox's state", "error", err)
		}
	}
	if m = t.next(m); m.Record.State != sandbox.Running && m.Record.State != sandbox.Creating {
		t.Visited.Store(false)
	}
	if t.Registry.Replicates && IsLive(m.Record) && manifest.AtRest(m.Record.State) && m.Record.Durability == "" {
		m.Record.Durability = sandbox.Replicating
	}
	t.mu.Lock()
	was := t.manifest.Record
	t.manifest, t.unmetered, t.machineWasGone = m, sandbox.Usage{}, false
	if m.Record.State != was.State {
		t.noteNewState(was, append(event, Event{})[0].Detail)
	} else if len(event) > 0 {
		t.addEvent(event[0], was.State)
	}
	t.mu.Unlock()
	if m.Record.Version-t.savedVersion > VersionGap/2 && m.Save(t.Dir) == nil {
		t.savedVersion = m.Record.Version
	}
	if m.Record.State != was.State {
		facts := []any{"was", was.State, "epoch", m.Record.Epoch, "reason", t.Cause.Reason}
		if t.requestID != "" {
			facts = append(facts, "request_id", t.requestID)
		}
		t.Log.Info("sandbox is "+string(m.Record.State), facts...)
	}
	t.Registry.noteChange(was, m)
}

// WriteAhead syncs m to disk without yet making it the state, for a step that recovery must know of before it happens.
func (t *Turn) WriteAhead(m manifest.Manifest) error {
	if t.OnTrial {
		return nil
	}
	m = t.next(m)
	if err := m.Save(t.Dir); err != nil {
		return err
	}
	t.savedVersion = m.Record.Version
	return nil
}

// Commit is WriteAhead and then Set, for a change that must not happen unless it is on disk.
func (t *Turn) Commit(m manifest.Manifest) error {
	if err := t.WriteAhead(m); err != nil {
		return sandbox.Errorf(sandbox.CodeFailed, "the host could not record the change: %v", err)
	}
	t.Set(m, NoSave)
	return nil
}

// Note records an event that comes with no change of state.
func (t *Turn) Note(kind, detail string) {
	// A sandbox with no machine is saved, because recovery relies on every version of such a sandbox being on disk.
	t.Set(t.Manifest(), Saving(t.Run() == nil), Event{kind, detail})
}

// CountAsStopped has the next Set meter the time since the previous Set as stopped. It is for a machine
// that ended at an unknown time.
func (t *Turn) CountAsStopped() { t.machineWasGone = true }

// next returns m with the next version, and with the sandbox's meter, last visit and peers as of now.
func (t *Turn) next(m manifest.Manifest) manifest.Manifest {
	t.mu.Lock()
	was, unmetered := t.manifest.Record, t.unmetered
	t.mu.Unlock()
	if t.machineWasGone {
		was.State = sandbox.Stopped
	}
	m.Record.Version, m.Record.Meter = was.Version+1, was.Meter.Until(time.Now(), was.State).Plus(unmetered)
	m.Record.LastError = t.ForTenant(m.Record.LastError)
	if m.Record.VisitedAt = was.VisitedAt; t.Visited.Load() && m.Record.DeleteAfterSeconds > 0 {
		m.Record.VisitedAt = time.Now().UTC()
	}
	if link := t.Link.Load(); link != nil {
		m.Peers = link.Peers.Known()
	}
	switch {
	case m.Record.State == sandbox.Deleted:
		m.Record.Meter.StoredBytes = 0
	case m.Record.Archived:
		m.Record.Meter.StoredBytes = was.Meter.StoredBytes
	default:
		m.Record.Meter.StoredBytes = StoredBytes(t.Dir, m.Image)
	}
	return m
}

// ForTenant returns the text of a fault of the host without the host's paths.
func (i *Instance) ForTenant(text string) string { return hostpath.Hide(i.Registry.Dir, text) }

// noteNewState adds the event for a change of state, and resets what belonged to the old state. The caller holds t.mu.
func (t *Turn) noteNewState(was sandbox.Record, detail string) {
	record := &t.manifest.Record
	if record.LastError != was.LastError {
		detail = record.LastError
	}
	t.addEvent(Event{sandbox.EventState, detail}, was.State)
	switch record.State {
	case sandbox.Running:
		t.portWait.port, t.portWait.took, t.delays.Unsavable = t.Cause.Port, 0, ""
	case sandbox.Paused:
		t.portWait.dialledEarly = false
	}
}

// addEvent records an event, and drops the oldest beyond maxUnreported. The caller holds t.mu.
func (t *Turn) addEvent(e Event, from sandbox.State) {
	record := &t.manifest.Record
	t.events = append(t.events[max(0, len(t.events)+1-maxUnreported):], sandbox.Event{
		Type: e.Type, SandboxID: t.ID, At: time.Now().UTC(), From: from, To: record.State, Epoch: record.Epoch, Version: record.Version,
		Reason: cmp.Or(sandbox.Reason(record.DeletedReason), t.Cause.Reason), Detail: t.Registry.Redactor(&t.manifest)(cmp.Or(e.Detail, t.Cause.Detail)),
		DurationMS: sandbox.Milliseconds(time.Since(t.Cause.began)),
	})
	t.Cause.began = time.Now()
}

// DropEvents forgets the events up to a version, which Redis has taken.
func (i *Instance) DropEvents(version int64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.events = slices.DeleteFunc(i.events, func(e sandbox.Event) bool { return e.Version <= version }); len(i.events) == 0 {
		i.events = nil // Free the array, so that a sleeping sandbox costs less memory.
	}
}

// StoredBytes returns the room that the disk and the memory image in dir take.
func StoredBytes(dir string, image manifest.Image) int64 {
	return disk.Allocated(disk.Path(dir)) + memimage.StoredBytes(dir, image)
}
