package sandbox

import (
	"slices"
	"strings"
)

// Features is a set of names, separated by spaces. Edges, hosts and agents of adjacent releases meet in every
// upgrade, and each says which of these it has. A program of the first release has none.
type Features string

// The features that came after the first release.
const (
	// FeatureRefuseLoopback is a host's and an edge's: it knows the port setting refuse_loopback.
	FeatureRefuseLoopback Features = "refuse_loopback"
	// FeatureCleanStop is a host's: it signals a hibernated guest's processes at a stop, unless told to discard its memory.
	FeatureCleanStop Features = "clean_stop"
	// FeatureVisitorAddress is an agent's: its connections to an app come from VisitorIP.
	FeatureVisitorAddress Features = "visitor_address"
)

// The features of this release's programs.
const (
	EdgeFeatures  = FeatureRefuseLoopback
	HostFeatures  = FeatureRefuseLoopback + " " + FeatureCleanStop
	AgentFeatures = FeatureVisitorAddress
)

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
	if slices.ContainsFunc(s.Ports, func(p Port) bool { return p.RefuseLoopback }) {
		return FeatureRefuseLoopback
	}
	return ""
}

// Needs returns the features without which a host would drop part of the change.
func (c *Change) Needs() Features {
	var changed Spec
	if c.PutPort != nil {
		changed.Ports = []Port{*c.PutPort}
	}
	return changed.Needs()
}
