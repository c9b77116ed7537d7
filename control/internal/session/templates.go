package session

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

// copyTTLSeconds removes the copy that SaveTemplate reads, if its edge dies.
const copyTTLSeconds = 300

// SaveTemplate makes a template of a sandbox's files, with the configuration of the sandbox's own template and the overrides.
// The sandbox stays as it is: the files are read from a copy, in which every process has ended cleanly.
func (w Workspace) SaveTemplate(ctx context.Context, ref, name string, shared bool, overrides sandbox.Overrides) (saved sandbox.Template, _ error) {
	owner, err := w.templateOwner(shared)
	if err = cmp.Or(err, sandbox.CheckName("name", name)); err != nil {
		return saved, err
	}
	source, err := w.Sandbox(ref).Live(ctx)
	if err != nil {
		return saved, err
	}
	like, err := w.Template(ctx, source.TemplateID)
	if sandbox.Is(err, sandbox.CodeNoRoute) {
		w.session.warn("the template has no environment or entry point from the sandbox's own template, whose name now means another")
	} else if err != nil {
		return saved, err
	}
	if like.Image == nil && len(like.Entrypoint) > 0 && !overrides.IsZero() && len(overrides.Entrypoint) == 0 {
		return saved, sandbox.Invalid("overrides", "need an entrypoint too, because an earlier release added the sandbox's template")
	}
	if like, err = like.With(overrides); err != nil {
		return saved, err
	}
	err = w.withQuietCopy(ctx, source, func(copied Guest) error {
		copied.needs = sandbox.FeatureSaveTemplate
		return copied.callAgent(ctx, http.MethodGet, "/fs/archive", nil, func(rootfs io.ReadCloser) (err error) {
			saved, err = w.service.AddTemplate(ctx, owner, name, control.TemplateSource{Archive: rootfs, Like: &like})
			return err
		})
	})
	return saved, err
}

// withQuietCopy calls use with a copy of a sandbox that runs nothing and reaches nothing, and then deletes the copy.
func (w Workspace) withQuietCopy(ctx context.Context, source sandbox.Record, use func(Guest) error) error {
	const label = "temporary, for a template"
	cleanUp := func(err error) {
		if err != nil {
			w.session.warn("a copy marked %+q could not be removed; delete it", label)
		}
	}
	snapshot, err := w.service.TakeSnapshot(ctx, w.name, source.ID.String(), label)
	if err != nil {
		return err
	}
	request := sandbox.Request{
		FromSnapshot: snapshot.ID, Metadata: map[string]string{"rouse": label}, Ports: []sandbox.Port{}, Services: []sandbox.Service{},
		Egress: sandbox.EgressRequest{Deny: []string{"0.0.0.0/0"}},
	}
	request.TTLSeconds, request.BeforeSleep, request.AfterWake = new(int64(copyTTLSeconds)), &sandbox.Hook{}, &sandbox.Hook{}
	copied, err := w.service.Create(ctx, w.name, request)
	if cleanUp(w.RemoveSnapshot(context.WithoutCancel(ctx), snapshot.ID)); err != nil {
		return err
	}
	id := copied.ID.String()
	defer func() { cleanUp(w.Sandbox(id).Delete(context.WithoutCancel(ctx))) }()
	// A restart ends the processes that came with the snapshot's memory, and brings the host's own agent.
	if snapshot.HasMemory {
		if _, err := w.Sandbox(id).Act(ctx, sandbox.Restart); err != nil {
			return err
		}
	}
	return use(w.session.Guest(id))
}
