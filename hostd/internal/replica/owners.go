package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Entry is one generation of a sandbox. Entries are only ever created, each by a write that fails if that generation
// exists, so the latest is the whole truth and two hosts cannot both write the same generation.
type Entry struct {
	Generation int64  `json:"generation"`
	Host       string `json:"host"`
	// Replica is set if the sandbox cannot run in this generation, and so is exactly as it was copied.
	Replica *Replica `json:"replica,omitempty"`
	Deleted bool     `json:"deleted,omitempty"`
	// Nonce distinguishes a retry of this very write from an earlier write with the same content.
	Nonce string `json:"nonce,omitempty"`
}

// Replica is all that another host needs to take a sandbox.
type Replica struct {
	Bundle   Bundle            `json:"bundle"`
	Manifest manifest.Manifest `json:"manifest"`
	// Sealed is the real manifest if the bundle is encrypted. Use Describe and ManifestOf.
	Sealed []byte `json:"sealed,omitempty"`
}

// Superseded is the error for a host that no longer owns a sandbox.
type Superseded struct{ By Entry }

func (s Superseded) Error() string {
	return fmt.Sprintf("generation %d belongs to %s", s.By.Generation, s.By.Host)
}

// maxTries bounds the retries of a step that other hosts' writes can spoil.
const maxTries = 8

var errContended = errors.New("the sandbox's entries in object storage keep changing")

func ownersOf(id uuid.UUID) string  { return "owners/" + id.String() + "/" }
func bundlesOf(id uuid.UUID) string { return "sandboxes/" + id.String() + "/" }

func entryName(generation int64) string { return fmt.Sprintf("%019d", math.MaxInt64-generation) }

func (s *Store) latestName(ctx context.Context, id uuid.UUID) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	names, err := s.names(ctx, ownersOf(id))
	if len(names) == 0 {
		return "", err
	}
	return names[0], nil
}

// Latest returns a sandbox's latest entry, whose Generation is 0 if it has none.
func (s *Store) Latest(ctx context.Context, id uuid.UUID) (entry Entry, _ error) {
	for range maxTries {
		name, err := s.latestName(ctx, id)
		if name == "" {
			return entry, err
		}
		// The entry is gone if the owner has just written the next one and removed the old ones.
		if found, err := s.read(ctx, ownersOf(id)+name, &entry); found || err != nil {
			return entry, err
		}
	}
	return entry, errContended
}

// LastReplica returns a sandbox's latest replica, however out of date.
func (s *Store) LastReplica(ctx context.Context, id uuid.UUID) (*Replica, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	names, err := s.names(ctx, ownersOf(id))
	for _, name := range names {
		var entry Entry
		if _, err := s.read(ctx, ownersOf(id)+name, &entry); err != nil || entry.Replica != nil {
			return entry.Replica, err
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("%w: no entry under %s names a replica", ErrDamaged, ownersOf(id)))
}

// Append writes entry as this host's, in its Generation, and reports whether that made it the latest.
// After an error the write may or may not have happened, and may still happen.
func (s *Store) Append(ctx context.Context, id uuid.UUID, entry Entry) (bool, error) {
	entry.Host, entry.Nonce = s.host, rand.Text()
	name := entryName(entry.Generation)
	if created, err := s.create(ctx, ownersOf(id)+name, entry); !created {
		return false, err
	}
	// Old entries are removed, so a host that is far behind can succeed in creating an old generation again. The latest
	// entry is never removed, so the write counts only if it is the latest.
	latest, err := s.latestName(ctx, id)
	return latest == name, err
}

// Advance writes entry as the sandbox's next generation. known is the latest generation that the caller, the owner, knows
// of. Advance skips over entries that this host wrote but failed to record in its manifest.
func (s *Store) Advance(ctx context.Context, id uuid.UUID, known int64, entry Entry) (int64, error) {
	for range maxTries {
		entry.Generation = known + 1
		if won, err := s.Append(ctx, id, entry); won || err != nil {
			return entry.Generation, err
		}
		latest, err := s.Latest(ctx, id)
		if err != nil {
			return 0, err
		}
		if latest.Host != s.host || latest.Deleted {
			return 0, Superseded{latest}
		}
		known = latest.Generation
	}
	return 0, errContended
}

// Upload stores a sandbox's files, and reads back what it has sent. The bundle is not a replica until an entry names it.
func (s *Store) Upload(ctx context.Context, id uuid.UUID, generation int64, content Content) (Bundle, error) {
	return s.upload(ctx, fmt.Sprintf("%s%d-%s", bundlesOf(id), generation, rand.Text()), content)
}

// Discard removes a bundle that no entry can name, and the packs that were uploaded with it. If that fails, the next Tidy does it.
func (s *Store) Discard(ctx context.Context, bundle Bundle) {
	_ = s.sweep(ctx, bundle.Key, func(string) bool { return false })
}

// Tidy removes the bundles, packs and entries that entry has made obsolete. entry must name a replica or be a deletion. Whatever
// a later owner has stored is kept, and a later replica uses no older pack than this one does.
func (s *Store) Tidy(ctx context.Context, id uuid.UUID, entry Entry) error {
	used := map[string]bool{}
	if !entry.Deleted {
		used[entry.Replica.Bundle.Key] = true
	}
	if !entry.Deleted && entry.Replica.Bundle.IsChunked() {
		index, err := Chunks{s}.ReadIndex(ctx, entry.Replica.Bundle)
		if err != nil {
			return err
		}
		for _, pack := range index.Packs {
			used[pack.Name] = true
		}
	}
	err := s.sweep(ctx, bundlesOf(id), func(name string) bool {
		before, _, _ := strings.Cut(name, "-")
		generation, _ := strconv.ParseInt(before, 10, 64)
		return !entry.Deleted && (generation >= entry.Generation || used[bundlesOf(id)+name])
	})
	if err != nil {
		return err
	}
	return s.sweep(ctx, ownersOf(id), func(name string) bool { return name <= entryName(entry.Generation) })
}

// RecordDeletion records a sandbox as deleted, and removes its bundles and older entries. One entry stays, to stop any
// copy on a host that is away. With asOwner it refuses if another host has taken the sandbox.
func (s *Store) RecordDeletion(ctx context.Context, id uuid.UUID, asOwner bool) error {
	for range maxTries {
		latest, err := s.Latest(ctx, id)
		switch {
		case err != nil:
			return err
		case latest.Deleted:
			return s.Tidy(ctx, id, latest)
		case asOwner && latest.Generation > 0 && latest.Host != s.host:
			return Superseded{latest}
		}
		// A sandbox starts in generation 1 with no entry, so its first entry is generation 2.
		if _, err := s.Append(ctx, id, Entry{Generation: max(latest.Generation, 1) + 1, Deleted: true}); err != nil {
			return err
		}
	}
	return errContended
}
