package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// Item names something that never changes, and that any host may therefore hold.
type Item string

// Template returns the item for a template's files.
func Template(id string) Item { return Item("templates/" + id + "/") }

// Agent returns the item for an agent's binary.
func Agent(digest string) Item { return Item("agents/" + digest + "/") }

// Snapshot returns the item for a snapshot.
func Snapshot(id string) Item { return Item("snapshots/" + id + "/") }

const indexName, deletedName = "index.json", "deleted"

// Index names an item's bundle. It is written only once the bundle has been verified.
type Index struct {
	Bundle Bundle `json:"bundle"`
	// Snapshot is set for a snapshot.
	Snapshot *manifest.Snapshot `json:"snapshot,omitempty"`
	// Sealed is the real Snapshot if the bundle is encrypted.
	Sealed []byte `json:"sealed,omitempty"`
}

// Share stores files as an item, unless it is there. snapshot is nil for any other item.
func (s *Store) Share(ctx context.Context, item Item, content Content, snapshot *manifest.Snapshot) error {
	if found, err := s.Has(ctx, item); found || err != nil {
		return err
	}
	bundle, err := s.upload(ctx, string(item)+rand.Text(), content)
	index := Index{Bundle: bundle}
	if err == nil && snapshot != nil {
		index.Snapshot = &manifest.Snapshot{Format: snapshot.Format, Snapshot: snapshot.Snapshot, Source: portable(bundle, snapshot.Source)}
		if index.Sealed, err = s.seal(bundle, index.Snapshot); index.Sealed != nil {
			index.Snapshot = &manifest.Snapshot{Format: snapshot.Format, Source: refusal(index.Snapshot.Source)}
		}
	}
	if err != nil {
		return err
	}
	if _, err := s.create(ctx, string(item)+indexName, index); err != nil {
		return err
	}
	// Another host may have written the index first. Only the bundle that the index names will ever be
	// read, so the others are removed.
	if index, err = s.Index(ctx, item); err != nil {
		return err
	}
	return s.sweep(ctx, string(item), func(name string) bool {
		return name == indexName || name == deletedName || strings.HasPrefix(string(item)+name, index.Bundle.Key)
	})
}

// Has reports whether an item has been stored.
func (s *Store) Has(ctx context.Context, item Item) (bool, error) {
	return s.read(ctx, string(item)+indexName, new(Index))
}

// Index returns the index of an item that should be there.
func (s *Store) Index(ctx context.Context, item Item) (index Index, _ error) {
	found, err := s.read(ctx, string(item)+indexName, &index)
	if !found && err == nil {
		err = fmt.Errorf("%w: %s is missing", ErrDamaged, string(item)+indexName)
	}
	if err == nil {
		err = s.unseal(index.Bundle, index.Sealed, index.Snapshot)
	}
	return index, err
}

// Fetch is Download for an item. If the item is damaged, Fetch removes its index, so that a host which
// has the item uploads it again.
func (s *Store) Fetch(ctx context.Context, item Item, dir string) error {
	index, err := s.Index(ctx, item)
	if err != nil {
		return err
	}
	// The bundle could be the last copy, so it is read a second time before its index is removed.
	if err = s.Download(ctx, index.Bundle, dir); errors.Is(err, ErrDamaged) && errors.Is(Chunks{s}.Verify(ctx, index.Bundle), ErrDamaged) {
		_ = s.bucket.Delete(ctx, prefix+string(item)+indexName) // The next Fetch tries again.
	}
	return err
}

// Remove deletes an item, and leaves a mark for the hosts that are away.
func (s *Store) Remove(ctx context.Context, item Item) error {
	if _, err := s.create(ctx, string(item)+deletedName, nil); err != nil {
		return err
	}
	return s.sweep(ctx, string(item), func(name string) bool { return name == deletedName })
}

// Removed reports whether Remove has been called for an item.
func (s *Store) Removed(ctx context.Context, item Item) (bool, error) {
	return s.read(ctx, string(item)+deletedName, new(any))
}
