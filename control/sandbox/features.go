package sandbox

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/internal/setting"
)

// Features is a set of names, separated by spaces. Edges, hosts and agents of adjacent releases meet in every
// upgrade, and each says which of these it has. A program of the first release has none.
type Features string

// The features that came after the first release.
const (
	// FeatureRefuseLoopback means that a host or an edge knows the port setting refuse_loopback.
	FeatureRefuseLoopback Features = "refuse_loopback"
	// FeatureCleanStop means that a host signals a hibernated guest's processes at a stop, unless told to discard its memory.
	FeatureCleanStop Features = "clean_stop"
	// FeatureVisitorAddress means that an agent's connections to an app come from VisitorIP.
	FeatureVisitorAddress Features = "visitor_address"
	// FeatureUsers means that a program knows the setting user, of commands, services, hooks and file calls.
	FeatureUsers Features = "users"
	// FeatureStopSignal means that a program knows a service's stop_signal and stop_timeout_seconds.
	FeatureStopSignal Features = "stop_signal"
	// FeatureReadiness means that a program knows a port's ready_path and a service's ready_cmd.
	FeatureReadiness Features = "readiness"
	// FeaturePIDNamespace means that a program knows a service's pid_namespace.
	FeaturePIDNamespace Features = "pid_namespace"
	// FeatureRegistryLogin means that a host logs in to a registry with the credentials that an edge sends.
	FeatureRegistryLogin Features = "registry_login"
	// FeatureChunks means that a host reads memory images and replicas that are stored as chunks.
	FeatureChunks Features = "chunks"
	// FeatureSaveTemplate means that an agent can archive its guest's files, and that a host can make a template of that archive.
	FeatureSaveTemplate Features = "save_template"
	// FeatureTCP means that a program knows the protocol tcp and its port settings.
	FeatureTCP Features = "tcp"
	// FeatureSubdomains means that a program knows a port's subdomain.
	FeatureSubdomains Features = "subdomains"
	// FeatureSchedules means that a program knows schedules, and a hook's service.
	FeatureSchedules Features = "schedules"
	// FeatureUpgrades means that a program knows volumes and upgrades.
	FeatureUpgrades Features = "upgrades"
	// FeatureDeploys means that an agent packs and unpacks archives and keeps releases, and that a host switches between releases.
	FeatureDeploys Features = "deploys"
	// FeatureEdits means that a program knows secrets, take-overs, and changes of a name, metadata, env and egress.
	FeatureEdits Features = "edits"
	// FeatureEgressNames means that a program knows host names in egress rules.
	FeatureEgressNames Features = "egress_names"
	// FeatureBinaryInput means that an agent takes a command's stdin_base64, and reads ~ in a path as the user's home.
	FeatureBinaryInput Features = "binary_input"
	// FeatureFileDetails means that an agent gives a file's owner, target and attributes, the cause of a change and the use
	// of the disk. It also keeps watches for callers that poll, and makes privileged file calls.
	FeatureFileDetails Features = "file_details"
	// FeatureProcessControl means that an agent knows a process's tag, close_stdin and await_reader, gives its config, and takes input with no attachment.
	FeatureProcessControl Features = "process_control"
	// FeatureHistory means that a host keeps the events that Redis has no room for.
	FeatureHistory Features = "history"
	// FeatureExports means that a host exports and imports sandboxes.
	FeatureExports Features = "exports"
	// FeatureSavings means that a host says how much memory and disk sleep saves it.
	FeatureSavings Features = "savings"
	// FeatureFreeSpace means that the agent of a virtual machine lists the free blocks of its disk.
	FeatureFreeSpace Features = "free_space"
)

// settingsOfAgents are the features for settings that an edge and a host pass on, and that the agent obeys.
const settingsOfAgents = FeatureUsers + " " + FeatureStopSignal + " " + FeatureReadiness + " " + FeaturePIDNamespace

// settingsOfHosts are the features for settings that an edge passes on, and that the host obeys.
const settingsOfHosts = FeatureRefuseLoopback + " " + FeatureTCP + " " + FeatureSubdomains + " " + FeatureSchedules + " " + FeatureUpgrades +
	" " + FeatureEdits + " " + FeatureEgressNames

// The features of this release's programs.
var (
	EdgeFeatures = (settingsOfHosts + " " + settingsOfAgents).withSettings(func(setting.Setting) bool { return true })
	HostFeatures = EdgeFeatures + " " + FeatureCleanStop + " " + FeatureRegistryLogin + " " + FeatureSaveTemplate + " " + FeatureChunks + " " + FeatureDeploys +
		" " + FeatureHistory + " " + FeatureExports + " " + FeatureSavings
	AgentFeatures = FeatureVisitorAddress + " " + FeatureSaveTemplate + " " + FeatureDeploys + " " + FeatureBinaryInput + " " + settingsOfAgents +
		" " + FeatureFileDetails + " " + FeatureProcessControl + " " + FeatureFreeSpace
)

// withSettings adds the settings that are newer than the first release, and for which inUse returns true. The name of such
// a setting is also the name of its feature.
func (f Features) withSettings(inUse func(setting.Setting) bool) Features {
	return Features(strings.Join(append(strings.Fields(string(f)), setting.Features[ClockChange](inUse)...), " "))
}

// Without returns the features of f that other lacks.
func (f Features) Without(other Features) Features {
	others := strings.Fields(string(other))
	lacking := slices.DeleteFunc(strings.Fields(string(f)), func(name string) bool { return slices.Contains(others, name) })
	return Features(strings.Join(lacking, " "))
}

// Has reports whether f has all that is needed.
func (f Features) Has(needed Features) bool { return needed.Without(f) == "" }

// Require refuses a request that needs what f lacks. owner names the program that has f, as in "the sandbox's host".
func (f Features) Require(needed Features, owner string) error {
	if lacking := needed.Without(f); lacking != "" {
		return Errorf(CodeUnsupported, "this needs the feature %s, which %s lacks; the operator has to upgrade it", lacking, owner)
	}
	return nil
}

// RequireOfAgent refuses a request that needs what the agent in the sandbox's memory lacks. It ignores the features that are not an agent's.
func (s *Status) RequireOfAgent(needed Features) error {
	if lacking := needed.Without(needed.Without(AgentFeatures)).Without(s.AgentFeatures); lacking != "" {
		return Errorf(CodeUnsupported, "this needs the feature %s, which the sandbox's agent lacks; restart the sandbox, on a host of this release", lacking)
	}
	return nil
}

// Needs returns the features without which a host would drop part of the spec.
func (s *Spec) Needs() Features {
	var needs Features
	note := func(feature Features, inUse bool) {
		if inUse && !needs.Has(feature) {
			needs += " " + feature
		}
	}
	for _, port := range s.Ports {
		note(FeatureRefuseLoopback, port.RefuseLoopback)
		note(FeatureReadiness, port.ReadyPath != "")
		note(FeatureTCP, keyword(port.Protocol) == TCP || port.AnswerWaitSeconds != 0)
		note(FeatureSubdomains, port.Subdomain != "")
	}
	for _, schedule := range s.Schedules {
		note(FeatureUsers, schedule.User != "")
	}
	note(FeatureSchedules, len(s.Schedules) > 0 || s.BeforeSleep.Service != "" || s.AfterWake.Service != "")
	note(FeatureUpgrades, len(s.Volumes) > 0)
	note(FeatureEdits, len(s.SecretNames)+len(s.Aliases) > 0 || s.Successor != uuid.Nil)
	note(FeatureEgressNames, s.Egress.hasNames())
	for _, service := range s.Services {
		note(FeatureUsers, service.User != "")
		note(FeatureStopSignal, service.StopSignal != "" || service.StopTimeoutSeconds != 0)
		note(FeatureReadiness, service.HasReadyCmd())
		note(FeaturePIDNamespace, service.IsProcessOne())
	}
	note(FeatureUsers, s.BeforeSleep.User != "" || s.AfterWake.User != "")
	// An earlier host behaves as if a setting that it lacks were zero.
	return needs.withSettings(func(declared setting.Setting) bool { return !declared.Stored(s.Clocks).IsZero() })
}

// Needs returns the features without which a host would drop part of the change.
func (c *Change) Needs() Features {
	var changed Spec
	if c.PutPort != nil {
		changed.Ports = []Port{*c.PutPort}
	}
	if c.PutService != nil {
		changed.Services = []Service{*c.PutService}
	}
	for _, schedule := range valueOr(c.Clocks.Schedules, nil) {
		changed.Schedules = append(changed.Schedules, PlannedSchedule{Schedule: schedule})
	}
	if c.Edit != nil && c.Edit.Egress != nil {
		changed.Egress, _ = c.Edit.Egress.parse() // The change itself meets any error.
	}
	changed.BeforeSleep, changed.AfterWake = valueOr(c.Clocks.BeforeSleep, Hook{}), valueOr(c.Clocks.AfterWake, Hook{})
	needs := changed.Needs()
	if c.Edit != nil || c.TakeOver != nil || c.PassOn != uuid.Nil {
		needs += " " + FeatureEdits
	}
	return needs.withSettings(func(declared setting.Setting) bool { return declared.IsGiven(c.Clocks) })
}
