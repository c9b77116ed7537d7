package compose

import (
	"context"
	"slices"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// setPorts gives a sandbox exactly these ports, and leaves alone those that are as wanted. It wakes nothing.
func setPorts(ctx context.Context, box *rouse.Sandbox, ports []sandbox.Port) (changed bool, _ error) {
	info, err := box.Info(ctx)
	if err != nil {
		return false, err
	}
	had, wanted := sandbox.Spec{Ports: recast[[]sandbox.Port](info.Ports)}, sandbox.Spec{Ports: ports}
	for _, port := range had.Ports {
		// A port must let go of an address before another port can take it.
		losesAddress := slices.ContainsFunc(port.Addresses(), func(address string) bool { return !slices.Contains([]int{0, port.Port}, wanted.PortAt(address)) })
		if !wanted.Declares(port.Port) || losesAddress {
			if err := box.RemovePort(ctx, port.Port); err != nil {
				return changed, err
			}
			changed = true
		}
	}
	for _, port := range ports {
		old := had.SettingsOf(port.Port)
		if samePort(old, port.PortSettings) {
			continue
		} else if port.EdgePort == sandbox.AnyEdgePort && old.EdgePort > 0 {
			port.EdgePort = old.EdgePort
		}
		if _, err := box.SetPort(ctx, port.Port, recast[rouse.PortSettings](port.PortSettings)); err != nil {
			return changed, err
		}
		changed = true
	}
	return changed, nil
}

// subdomainIn returns the subdomain whose URL an app is given, which is that of its first HTTP port that has one.
func subdomainIn(ports []sandbox.Port) (subdomain string) {
	first := 0
	for _, port := range ports {
		if speaksHTTP(port) && port.Subdomain != "" && (first == 0 || port.Port < first) {
			subdomain, first = port.Subdomain, port.Port
		}
	}
	return subdomain
}

// subdomainURL returns nothing for an empty subdomain.
func subdomainURL(info rouse.SandboxInfo, subdomain string) string {
	for _, port := range info.Ports {
		if subdomain != "" && port.Subdomain == subdomain {
			return port.URL
		}
	}
	return ""
}
