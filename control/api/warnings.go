package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// warningHeader is on the answer to a call that succeeds and does less than it seems to. An error would break the programs that make such calls.
const warningHeader = "Rouse-Warning"

// warn adds a warning. A header holds only ASCII, so give it users' text with %+q.
func warn(ctx context.Context, format string, args ...any) {
	callOf(ctx).response.Header().Add(warningHeader, fmt.Sprintf(format, args...))
}

// createAndWarn creates a sandbox, and warns of the parts of the request that had no effect.
func (a *api) createAndWarn(ctx context.Context, request sandbox.Request) (sandbox.Record, error) {
	record, err := a.Service.Create(ctx, workspaceOf(ctx), request)
	if err != nil {
		return record, err
	}
	if asked := strings.TrimSpace(request.Template); request.FromSnapshot != "" && asked != "" && !strings.EqualFold(asked, record.Template) && asked != record.TemplateID {
		warn(ctx, "template %+.80q was ignored: a copy of a snapshot has the snapshot's template, %+q", asked, record.Template)
	}
	if request.FromSnapshot != "" && len(request.Env) > 0 && record.BootMode == sandbox.BootSnapshot {
		warn(ctx, "env applies only to new processes: those that came with the snapshot's memory keep their environments")
	}
	warnOfIdleClocks(ctx, request.ClockChange, record)
	return record, nil
}

// warnOfIdleClocks takes the record as it is after the change.
func warnOfIdleClocks(ctx context.Context, change sandbox.ClockChange, record sandbox.Record) {
	if record.Persistent && change.TTLSeconds != nil {
		warn(ctx, "ttl_seconds has no effect while the sandbox is persistent; to have it deleted, turn persistent off or set deadline_seconds")
	}
	if !record.Persistent && (change.IdleTimeoutSeconds != nil || change.IdleAction != nil) {
		warn(ctx, "idle_timeout_seconds and idle_action have no effect until the sandbox is persistent; it is deleted after %d idle seconds", record.TTLSeconds)
	}
	if record.State != sandbox.Running && record.Persistent && change.KeepAwakeSeconds != nil && *change.KeepAwakeSeconds > 0 {
		warn(ctx, "keep_awake_seconds does not wake the sandbox, which is %s; resume it", record.State)
	}
}

// warnOfNothingRemoved takes the record as it was before the change.
func warnOfNothingRemoved(ctx context.Context, change sandbox.Change, record sandbox.Record) {
	isService := func(s sandbox.Service) bool { return strings.EqualFold(s.Name, change.RemoveService) }
	switch doors := change.Doors; {
	case change.RemoveService != "" && !slices.ContainsFunc(record.Services, isService):
		warn(ctx, "the sandbox had no service %+.80q, so nothing was removed", change.RemoveService)
	case change.RemovePort != 0 && record.SettingsOf(change.RemovePort) == sandbox.PortSettings{}:
		warn(ctx, "port %d was not declared, so nothing was removed", change.RemovePort)
	case doors.Domain != "" && doors.Port == 0 && record.Domains[doors.Domain] == 0:
		warn(ctx, "the sandbox did not have the domain %s, so nothing was removed", doors.Domain)
	case doors.RevokeToken != "":
		if fits, sure := sandbox.TokenIDFits(doors.RevokeToken, record.ID); !fits && sure {
			warn(ctx, "%s is not the ID of a link to this sandbox, so no link was ended", doors.RevokeToken)
		} else if !fits {
			warn(ctx, "%s could not be checked: if an earlier release made that link for this sandbox it has ended, and otherwise no link has", doors.RevokeToken)
		}
	}
}

// warnOfSleep takes the record before and after a transition.
func (a *api) warnOfSleep(ctx context.Context, action sandbox.Action, before, after sandbox.Record) {
	switch {
	case action == sandbox.Hibernate && after.State == sandbox.Paused:
		warn(ctx, "the sandbox is %s", strings.Trim(fmt.Sprintf("%+q", after.LastError), `"`))
	case action == sandbox.Stop && before.State == sandbox.Hibernated:
		if features, err := a.Service.HostFeatures(ctx, after.ID); err == nil && !features.Has(sandbox.FeatureCleanStop) {
			warn(ctx, "the sandbox's processes got no signal, because its host lacks the feature %s", sandbox.FeatureCleanStop)
		}
	}
}

func warnOfInexactNames(ctx context.Context, folder sandbox.Folder) {
	if slices.ContainsFunc(folder.Entries, func(e sandbox.FileEntry) bool { return e.NameBase64 == "" && sandbox.ExactName(e.Name) != "" }) {
		warn(ctx, "names that are not UTF-8 are not given exactly, because the sandbox's agent is from an earlier release; restart the sandbox")
	}
}
