// Package replication copies sleepers, snapshots and templates to object storage, moves sandboxes between
// hosts through those copies, and keeps each sandbox to one owner.
//
// A replica is published when the latest entry in object storage names it. Another host may then take the
// sandbox at any time. So the owner must unpublish the replica, by writing a later entry, before the sandbox runs again.
package replication

import (
	"errors"
	"os"
	"sync/atomic"

	"github.com/google/uuid"
	"golang.org/x/sync/singleflight"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
)

// Replicator uploads one host's sleeping sandboxes, takes this host's part in moves, and checks in object storage that the
// host still owns its sandboxes.
type Replicator struct {
	Shared *Shared
	// ArchiveBelowMB is the free disk space under which replicated sleepers are archived.
	ArchiveBelowMB int64

	registry   *instance.Registry
	driver     *transition.Driver
	storage    *replica.Store // nil if the host has none
	adopting   singleflight.Group
	audits     audits
	roomWanted atomic.Pointer[roomWanted]
}

// New returns the Replicator of a host. Without storage, it refuses every call that needs object storage.
func New(registry *instance.Registry, driver *transition.Driver, storage *replica.Store) (*Replicator, error) {
	r := &Replicator{
		Shared:   &Shared{registry: registry, library: driver.Library, pacer: driver.Pacer, storage: storage},
		registry: registry, driver: driver, storage: storage, audits: audits{wanted: make(chan struct{}, 1)},
	}
	return r, os.RemoveAll(r.incomingFolder())
}

// Start begins the uploads, the audits and the archiving, which end with the registry's Life.
func (r *Replicator) Start() {
	if r.storage == nil {
		return
	}
	r.registry.Unreplicated.Add(uuid.Nil)
	for range uploaders {
		r.registry.Workers.Go(r.keepUploading)
	}
	r.registry.Workers.Go(r.keepAuditing)
	r.registry.Workers.Go(archiver{r}.keepArchiving)
}

// storageError turns a failure of object storage into an error for the client. what says which operation failed.
func storageError(what string, err error) error {
	switch _, named := errors.AsType[*sandbox.Error](err); {
	case named || err == nil:
		return err
	case errors.Is(err, replica.ErrWrongKey):
		return sandbox.Errorf(sandbox.CodeNoStorage, "%s, because %v", what, replica.ErrWrongKey)
	case errors.Is(err, replica.ErrDamaged):
		return sandbox.Errorf(sandbox.CodeReplicaDamaged, "%s, because %v", what, replica.ErrDamaged).Because(err)
	}
	return sandbox.Errorf(sandbox.CodeNoStorage, "%s, because a call to object storage failed", what).Because(err)
}

func noStorage() error {
	return sandbox.Errorf(sandbox.CodeNoStorage, "this needs object storage, and the host daemon was started without --storage")
}
