package compose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// makePrivate closes every port to those who have neither a key nor a link.
func makePrivate(plans []plan) {
	for _, p := range plans {
		for i := range p.spec.Ports {
			port := &p.spec.Ports[i]
			port.Visibility, port.EdgePort, port.AllowFrom = sandbox.Private, 0, nil
		}
	}
}

// giveSubdomain names the one HTTP port or, of several, the one that is public.
func giveSubdomain(plans []plan, subdomain string) error {
	var all, public []*sandbox.Port
	var names []string
	for _, p := range plans {
		for i, port := range p.spec.Ports {
			if !speaksHTTP(port) {
				continue
			}
			all, names = append(all, &p.spec.Ports[i]), append(names, fmt.Sprintf("%s:%d", p.service, port.Port))
			if port.Visibility == sandbox.Public {
				public = append(public, &p.spec.Ports[i])
			}
		}
	}
	switch {
	case len(public) == 1:
		public[0].Subdomain = subdomain
	case len(all) == 1:
		all[0].Subdomain = subdomain
	case len(all) == 0:
		return fmt.Errorf("--subdomain needs a published HTTP port; give one app_protocol: %s", protocolHTTP)
	default:
		return fmt.Errorf("--subdomain needs one published HTTP port, and there are %s; give each its own subdomain under %s", strings.Join(names, ", "), extensionKey)
	}
	return nil
}

// keepSubdomains leaves each HTTP port that names no subdomain the one that it has, unless another port now asks for it.
// If an app moves to a new port, its subdomain follows.
func keepSubdomains(plans []plan, existing stack) {
	isAskedFor := func(subdomain string) bool {
		return slices.ContainsFunc(plans, func(p plan) bool { return p.spec.PortAt(sandbox.SubdomainAddress(subdomain)) != 0 })
	}
	for _, p := range plans {
		info, _ := existing.of(p.service)
		had := sandbox.Spec{Ports: recast[[]sandbox.Port](info.Ports)}
		leaving := slices.DeleteFunc(slices.Clone(had.Ports), func(port sandbox.Port) bool { return p.spec.Declares(port.Port) })
		for i, port := range p.spec.Ports {
			subdomain := had.SettingsOf(port.Port).Subdomain
			if !had.Declares(port.Port) {
				subdomain = subdomainIn(leaving)
			}
			if port.Subdomain == "" && speaksHTTP(port) && !isAskedFor(subdomain) {
				p.spec.Ports[i].Subdomain = subdomain
			}
		}
	}
}
