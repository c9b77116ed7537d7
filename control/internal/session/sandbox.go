package session

import (
	"context"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// Sandbox is what an API key may do with one of its workspace's sandboxes. Only Act, Resume, IssueToken and the rollouts can wake it.
type Sandbox struct {
	session        *Session
	service        *control.Service
	workspace, ref string
}

// Get returns the record, even of a deleted sandbox.
func (s Sandbox) Get(ctx context.Context) (sandbox.Record, error) {
	return s.service.Get(ctx, s.workspace, s.ref)
}

// Live is like Get, but treats a deleted sandbox as not found.
func (s Sandbox) Live(ctx context.Context) (sandbox.Record, error) {
	return s.service.Live(ctx, s.workspace, s.ref)
}

// Inspect asks the host about the sandbox.
func (s Sandbox) Inspect(ctx context.Context) (hostapi.Inspection, error) {
	return s.service.Inspect(ctx, s.workspace, s.ref)
}

// Logs passes on the output of the sandbox's services.
func (s Sandbox) Logs(ctx context.Context, query sandbox.LogQuery, read func([]sandbox.LogLine)) error {
	return s.service.Logs(ctx, s.workspace, s.ref, query, read)
}

// Delete deletes the sandbox in any state.
func (s Sandbox) Delete(ctx context.Context) error { return s.service.Delete(ctx, s.workspace, s.ref) }

// Act makes a transition other than deletion.
func (s Sandbox) Act(ctx context.Context, action sandbox.Action) (sandbox.Record, error) {
	var before sandbox.Record
	if action == sandbox.Stop {
		before, _ = s.Live(ctx) // Act reports the same error.
	}
	report, err := s.service.Act(ctx, s.workspace, s.ref, action)
	if err == nil {
		s.session.warnOfSleep(ctx, action, before, report.Record)
	}
	return report.Record, err
}

// Stop stops the sandbox. With discardMemory its processes get no signal.
func (s Sandbox) Stop(ctx context.Context, discardMemory bool) (sandbox.Record, error) {
	if !discardMemory {
		return s.Act(ctx, sandbox.Stop)
	}
	report, err := s.service.StopAndDiscard(ctx, s.workspace, s.ref)
	return report.Record, err
}

// Resume makes a change, unless that is empty, and then wakes the sandbox. With acceptRollback it may use a replica that is out of date.
func (s Sandbox) Resume(ctx context.Context, change sandbox.Change, acceptRollback bool) (record sandbox.Record, err error) {
	if acceptRollback {
		err = s.service.AcceptRollback(ctx, s.workspace, s.ref)
	}
	if err == nil && change != (sandbox.Change{}) {
		_, err = s.Change(ctx, change)
	}
	if err != nil {
		return record, err
	}
	return s.Act(ctx, sandbox.Resume)
}

// Change edits the sandbox's settings.
func (s Sandbox) Change(ctx context.Context, change sandbox.Change) (sandbox.Record, error) {
	before, err := s.Live(ctx)
	if err != nil {
		return before, err
	}
	report, err := s.service.Change(ctx, s.workspace, before.ID.String(), change)
	if err == nil {
		s.session.warnOfNothingRemoved(change, before)
		s.session.warnOfIdleClocks(change.Clocks, report.Record)
	}
	return report.Record, err
}

// Deploy switches a service to a new release.
func (s Sandbox) Deploy(ctx context.Context, deploy sandbox.Deploy) error {
	_, err := s.service.Deploy(ctx, s.workspace, s.ref, deploy)
	return err
}

// Rollback undoes the latest deploy.
func (s Sandbox) Rollback(ctx context.Context, rollback hostapi.Rollback) error {
	_, err := s.service.Rollback(ctx, s.workspace, s.ref, rollback)
	return err
}

// Upgrade changes the sandbox's template or size.
func (s Sandbox) Upgrade(ctx context.Context, upgrade sandbox.Upgrade) (sandbox.Record, error) {
	report, err := s.service.Upgrade(ctx, s.workspace, s.ref, upgrade)
	return report.Record, err
}

// TakeSnapshot copies the sandbox, and leaves it in its state.
func (s Sandbox) TakeSnapshot(ctx context.Context, name string) (sandbox.Snapshot, error) {
	return s.service.TakeSnapshot(ctx, s.workspace, s.ref, name)
}

// Export returns a file from which Import makes the sandbox again, here or in another installation.
func (s Sandbox) Export(ctx context.Context) (io.ReadCloser, error) {
	return s.service.Export(ctx, s.workspace, s.ref)
}

// Fork makes count running copies, or none.
func (s Sandbox) Fork(ctx context.Context, count int, request sandbox.ForkRequest) ([]sandbox.Record, error) {
	return s.service.Fork(ctx, s.workspace, s.ref, count, request)
}

// Promote makes a fork a sandbox in its own right. The report's Forks are the siblings that were deleted.
func (s Sandbox) Promote(ctx context.Context, promote hostapi.Promote) (sandbox.Report, error) {
	takesOver := promote.TakeOver
	promote.TakeOver = false
	report, err := s.service.Promote(ctx, s.workspace, s.ref, promote)
	if err == nil && takesOver {
		report.Record, err = s.service.TakeOver(ctx, s.workspace, report.Record.ID.String())
	}
	return report, err
}

// IssueToken returns a token for the sandbox's Guest at its present epoch, and the token's text.
func (s Sandbox) IssueToken(ctx context.Context, expires time.Time) (token control.Token, text string, err error) {
	err = s.session.Guest(s.ref).use(ctx, func(_ context.Context, claim sandbox.Claim) error {
		record, _ := claim.Grant()
		token = control.Token{Workspace: record.Workspace, SandboxID: record.ID, Epoch: record.Epoch, ExpiresAt: expires}
		text = s.service.SealToken(token)
		return nil
	})
	return token, text, err
}

// Share is a token for one private port.
type Share struct {
	SandboxID uuid.UUID
	ID, Token string
	Port      sandbox.Port
}

// Share returns a token for one of the sandbox's ports.
func (s Sandbox) Share(ctx context.Context, port int, expires time.Time) (share Share, _ error) {
	if err := sandbox.CheckPort("port", port); err != nil {
		return share, err
	}
	record, err := s.Live(ctx)
	if err != nil {
		return share, err
	}
	if share.SandboxID, share.Port = record.ID, (sandbox.Port{Port: port, PortSettings: record.SettingsOf(port)}); record.IsPublic(port) {
		s.session.warn("port %d is public, so anyone can use it with no link, also after this one has expired; make the port private", port)
	}
	// A token's expiry is in whole seconds, so round up: the token must last at least as long as was asked.
	share.ID, share.Token = s.session.edge.config.Previews.Issue(&record, port, expires.Add(time.Second-1))
	return share, nil
}

// SetDomain points a custom domain at a port. ownHost is the name by which the caller reached the API, which cannot be taken.
func (s Sandbox) SetDomain(ctx context.Context, domain string, port int, ownHost string) (sandbox.Record, error) {
	config := &s.session.edge.config
	domain, err := sandbox.ParseHostName(domain)
	if err != nil {
		return sandbox.Record{}, err
	}
	// If ownHost is an IP address, it does not parse, and so matches no domain.
	if own, _ := sandbox.ParseHostName(ownHost); config.Previews.Covers(domain) || domain == own {
		return sandbox.Record{}, sandbox.Invalid("domain", "cannot be %s, which belongs to this service", domain)
	}
	record, err := s.service.SetDomain(ctx, s.workspace, s.ref, domain, port)
	if err == nil && config.Domains != nil && !config.Domains.ServesDomains() {
		s.session.warn("the domain is saved, but this edge serves no custom domains; that needs a Caddyfile with rouse_domains, or `rouse up` with HTTPS")
	}
	return record, err
}
