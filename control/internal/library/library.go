// Package library adds and removes the templates and snapshots that the hosts hold.
package library

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/internal/directory"
	"github.com/rouse-proxy/rouse/control/internal/fleet"
	"github.com/rouse-proxy/rouse/control/internal/placement"
	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// removalTimeout bounds the calls that remove one snapshot from the hosts.
const removalTimeout = 15 * time.Second

// Library lists, adds and removes templates and removes snapshots, by calling the hosts that hold them.
type Library struct {
	store     *store.Store
	fleet     *fleet.Fleet
	directory *directory.Directory
}

// New returns a Library.
func New(store *store.Store, fleet *fleet.Fleet, directory *directory.Directory) *Library {
	return &Library{store, fleet, directory}
}

// Templates lists the templates that a workspace may use, by name.
func (s *Library) Templates(ctx context.Context, workspace string) ([]sandbox.Template, error) {
	known, err := s.fleet.Templates(ctx)
	return slices.DeleteFunc(known.All(), func(t sandbox.Template) bool { return !t.VisibleTo(workspace) }), err
}

// TemplateSource is an image reference or, if that is empty, an archive.
type TemplateSource struct {
	Image   string
	Archive io.Reader
	// Progress, if set, is called as an image is fetched.
	Progress func(sandbox.Progress)
	// Credentials, if set, log in to the image's registry. Otherwise AsOperator lets the host use its own Docker configuration.
	Credentials *sandbox.Credentials
	AsOperator  bool
	// Like, if set, has the configuration of the new template, and Archive is a plain tar archive of its root filesystem.
	Like *sandbox.Template
}

// needs returns the features that the host must have.
func (s TemplateSource) needs() sandbox.Features {
	switch {
	case s.Like != nil:
		return sandbox.FeatureSaveTemplate
	case s.Credentials != nil:
		return sandbox.FeatureRegistryLogin
	}
	return ""
}

func (s TemplateSource) sendTo(ctx context.Context, host *hostapi.Client, name hostapi.TemplateName) (sandbox.Template, error) {
	if s.Like != nil {
		return host.AddTemplateLike(ctx, name, *s.Like, s.Archive)
	}
	if s.Progress == nil {
		s.Progress = func(sandbox.Progress) {}
	}
	if s.Image != "" {
		s.Archive = hostapi.Login{Credentials: s.Credentials, AsOperator: s.AsOperator}.Body()
	}
	return host.AddTemplate(ctx, name, s.Image, s.Archive, s.Progress)
}

func templateName(workspace, name string) (hostapi.TemplateName, error) {
	if name = strings.ToLower(name); name == sandbox.DefaultTemplate {
		return hostapi.TemplateName{}, sandbox.Invalid("name", "cannot be %s, which is built in", name)
	}
	return hostapi.TemplateName{Workspace: workspace, Name: name}, sandbox.CheckName("name", name)
}

// AddTemplate makes a template on one host. With an empty workspace, all workspaces share it.
func (s *Library) AddTemplate(ctx context.Context, workspace, name string, source TemplateSource) (sandbox.Template, error) {
	named, err := templateName(workspace, name)
	if err != nil {
		return sandbox.Template{}, err
	}
	known, err := s.fleet.Templates(ctx)
	if err != nil {
		return sandbox.Template{}, err
	}
	// The host that has the name's latest template is preferred, so that the same clock dates the old and the new template.
	old, _ := sandbox.FindTemplate(known.All(), workspace, named.Name)
	hosts := placement.Rank(known.Hosts, placement.Need{Prefers: func(host store.Host) bool { return known.Has(host, old) }})
	// A host of the first release would leave out the image's user, so such hosts come last.
	current, _ := placement.WithFeatures(hosts, sandbox.FeatureUsers)
	hosts = append(current, slices.DeleteFunc(hosts, func(host store.Host) bool { return host.Features.Has(sandbox.FeatureUsers) })...)
	if hosts, err = placement.WithFeatures(hosts, source.needs()); err != nil {
		return sandbox.Template{}, err
	}
	host, err := s.fleet.First(ctx, hosts)
	if err != nil {
		return sandbox.Template{}, err
	}
	added, err := source.sendTo(ctx, s.fleet.Client(host), named)
	if err == nil {
		err = s.fleet.Client(host).Sync(ctx) // Sync tells Redis of the template, so that it can be used at once.
	}
	return added, err
}

// RemoveTemplate removes a template that no sandbox uses.
func (s *Library) RemoveTemplate(ctx context.Context, template sandbox.Template) error {
	named, err := templateName(template.Workspace, template.Name)
	if err != nil {
		return err
	}
	known, err := s.fleet.Templates(ctx)
	if err != nil {
		return err
	}
	// The latest template is removed last. Otherwise, if a host then refused, the name would point to an older template.
	var older, latest []store.Host
	for _, host := range known.Hosts {
		if _, named := known.Named(host, template); known.Has(host, template) {
			latest = append(latest, host)
		} else if named {
			older = append(older, host)
		}
	}
	for _, host := range append(older, latest...) {
		if host.Lost {
			err = s.store.PutTemplates(ctx, host.ID, slices.DeleteFunc(known.Held[host.ID], func(t hostapi.HeldTemplate) bool { return placement.SameName(t.Template, template) }))
		} else if err = s.fleet.Client(host).RemoveTemplate(ctx, named); err == nil {
			err = s.fleet.Client(host).Sync(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// RemoveSnapshot deletes a snapshot. The sandboxes made from it are not affected.
func (s *Library) RemoveSnapshot(ctx context.Context, workspace, ref string) error {
	snapshot, err := s.directory.Snapshot(ctx, workspace, ref)
	if err != nil {
		return err
	}
	all, err := s.fleet.List(ctx)
	if err != nil {
		return err
	}
	// Any host with storage may have fetched a copy. A lost host finds the deletion in object storage when it returns.
	holders := slices.DeleteFunc(all.Hosts, func(host store.Host) bool { return host.Lost || !host.HasStorage && host.ID != snapshot.Host })
	if len(holders) == 0 {
		return s.fleet.HostLost()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	defer cancel()
	id, _ := sandbox.ParseSnapshotID(snapshot.ID)
	// Only one host removes the replica. The snapshot's own host does so if it is not lost, because it may
	// still be uploading the replica.
	first := max(0, slices.IndexFunc(holders, func(host store.Host) bool { return host.ID == snapshot.Host }))
	if err := s.fleet.Client(holders[first]).RemoveSnapshot(ctx, id, false); err != nil {
		return err
	}
	var removals errgroup.Group
	for _, host := range slices.Delete(holders, first, first+1) {
		removals.Go(func() error { return s.fleet.Client(host).RemoveSnapshot(ctx, id, true) })
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	return s.store.RemoveSnapshot(ctx, snapshot)
}
