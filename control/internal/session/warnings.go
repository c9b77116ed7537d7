package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// warn tells the caller of something that the call did not do. A warning holds only ASCII, so give it users' text with %+q.
func (s *Session) warn(format string, args ...any) { s.call.Warn(fmt.Sprintf(format, args...)) }

// warnOfCreate warns of the parts of a request that had no effect on the sandbox that it made.
func (s *Session) warnOfCreate(request sandbox.Request, record sandbox.Record) {
	if asked := strings.TrimSpace(request.Template); request.FromSnapshot != "" && asked != "" && !strings.EqualFold(asked, record.Template) && asked != record.TemplateID {
		s.warn("template %+.80q was ignored: a copy of a snapshot has the snapshot's template, %+q", asked, record.Template)
	}
	if request.FromSnapshot != "" && len(request.Env)+len(request.Secrets) > 0 && record.BootMode == sandbox.BootSnapshot {
		s.warn("env applies only to new processes: those that came with the snapshot's memory keep their environments")
	}
	s.warnOfIdleClocks(request.ClockChange, record)
}

// warnOfIdleClocks warns of clocks that were set and have no effect. record is the record after the change.
func (s *Session) warnOfIdleClocks(change sandbox.ClockChange, record sandbox.Record) {
	if record.Persistent && change.TTLSeconds != nil {
		s.warn("ttl_seconds has no effect while the sandbox is persistent; to have it deleted, turn persistent off or set deadline_seconds")
	}
	if !record.Persistent && (change.IdleTimeoutSeconds != nil || change.IdleAction != nil) {
		s.warn("idle_timeout_seconds and idle_action have no effect until the sandbox is persistent; it is deleted after %d idle seconds", record.TTLSeconds)
	}
	if change.RunLimitAction != nil && record.RunLimitSeconds == 0 {
		s.warn("run_limit_action has no effect until run_limit_seconds is set")
	}
	if record.State != sandbox.Running && record.Persistent && change.KeepAwakeSeconds != nil && *change.KeepAwakeSeconds > 0 {
		s.warn("keep_awake_seconds does not wake the sandbox, which is %s; resume it", record.State)
	}
}

// warnOfNothingRemoved warns of the removal of something that the sandbox did not have. record is the record before the change.
func (s *Session) warnOfNothingRemoved(change sandbox.Change, record sandbox.Record) {
	isService := func(service sandbox.Service) bool { return strings.EqualFold(service.Name, change.RemoveService) }
	switch access := change.Doors; {
	case change.RemoveService != "" && !slices.ContainsFunc(record.Services, isService):
		s.warn("the sandbox had no service %+.80q, so nothing was removed", change.RemoveService)
	case change.RemovePort != 0 && record.SettingsOf(change.RemovePort) == sandbox.PortSettings{}:
		s.warn("port %d was not declared, so nothing was removed", change.RemovePort)
	case change.Edit != nil && slices.ContainsFunc(change.Edit.RemoveSecrets, func(name string) bool { return !slices.Contains(record.SecretNames, name) }):
		s.warn("the sandbox did not have every secret that was to be removed; their names match in letter case")
	case access.Domain != "" && access.Port == 0 && record.Domains[access.Domain] == 0:
		s.warn("the sandbox did not have the domain %s, so nothing was removed", access.Domain)
	case access.RevokeToken != "":
		if fits, sure := sandbox.TokenIDFits(access.RevokeToken, record.ID); !fits && sure {
			s.warn("%s is not the ID of a link to this sandbox, so no link was ended", access.RevokeToken)
		} else if !fits {
			s.warn("%s could not be checked: if an earlier release made that link for this sandbox it has ended, and otherwise no link has", access.RevokeToken)
		}
	}
}

// warnOfSleep warns if a hibernation only paused the sandbox, or if a stop could not signal its processes.
func (s *Session) warnOfSleep(ctx context.Context, action sandbox.Action, before, after sandbox.Record) {
	switch {
	case action == sandbox.Hibernate && after.State == sandbox.Paused:
		s.warn("the sandbox is %s", strings.Trim(fmt.Sprintf("%+q", after.LastError), `"`))
	case action == sandbox.Stop && before.State == sandbox.Hibernated:
		if features, err := s.service.HostFeatures(ctx, after.ID); err == nil && !features.Has(sandbox.FeatureCleanStop) {
			s.warn("the sandbox's processes got no signal, because its host lacks the feature %s", sandbox.FeatureCleanStop)
		}
	}
}
