package sandbox

import (
	"slices"
	"strings"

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
)

// The features of this release's programs.
var (
	EdgeFeatures  = FeatureRefuseLoopback.withSettings(func(setting.Setting) bool { return true })
	HostFeatures  = EdgeFeatures + " " + FeatureCleanStop
	AgentFeatures = FeatureVisitorAddress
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

// Needs returns the features without which a host would drop part of the spec.
func (s *Spec) Needs() Features {
	var needs Features
	if slices.ContainsFunc(s.Ports, func(p Port) bool { return p.RefuseLoopback }) {
		needs = FeatureRefuseLoopback
	}
	// An earlier host behaves as if a setting that it lacks were zero.
	return needs.withSettings(func(declared setting.Setting) bool { return !declared.Stored(s.Clocks).IsZero() })
}

// Needs returns the features without which a host would drop part of the change.
func (c *Change) Needs() Features {
	var changed Spec
	if c.PutPort != nil {
		changed.Ports = []Port{*c.PutPort}
	}
	return changed.Needs().withSettings(func(declared setting.Setting) bool { return declared.IsGiven(c.Clocks) })
}
