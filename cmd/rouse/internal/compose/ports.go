package compose

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

const protocolHTTP = "http"

// isWebPort reports whether a port is one that web apps usually take. A list of databases' ports would fail open.
func isWebPort(port uint32) bool {
	return slices.Contains([]uint32{80, 3000, 4000, 4200, 5000, 5173, 8000, 8080}, port)
}

// portsOf returns a service's ports in order. Peers reach only declared ports, so it includes those that the image and the
// file expose. Its error has a line for each entry that is refused.
func portsOf(project *types.Project, service types.ServiceConfig, ofImage []int) ([]sandbox.Port, error) {
	exposed := slices.Clone(ofImage)
	var errs []error
	for _, entry := range service.Expose {
		numbers, err := parseExposed(entry)
		if exposed = append(exposed, numbers...); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", keyOf(service, "expose"), err))
		}
	}
	settings, isBackend := map[int]sandbox.PortSettings{}, len(project.GetDependentsForService(service)) > 0
	for _, entry := range service.Ports {
		port, err := publishedPort(entry, isBackend)
		if earlier, twice := settings[int(entry.Target)]; err == nil && twice && !samePort(earlier, port) {
			err = errors.New("it is listed twice, with different settings")
		}
		if settings[int(entry.Target)] = port; err != nil {
			errs = append(errs, fmt.Errorf("%s: port %d: %w", keyOf(service, "ports"), entry.Target, err))
		}
	}
	for _, number := range exposed {
		settings[number] = cmp.Or(settings[number], sandbox.PortSettings{Protocol: sandbox.TCP, Visibility: sandbox.Private})
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	var ports []sandbox.Port
	for _, number := range slices.Sorted(maps.Keys(settings)) {
		ports = append(ports, sandbox.Port{Port: number, PortSettings: settings[number]})
	}
	spec, err := specOf(sandbox.Request{Ports: ports})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keyOf(service, "ports"), err)
	}
	return spec.Ports, nil
}

// parseExposed reads PORT or FIRST-LAST, with an optional /tcp.
func parseExposed(entry string) (numbers []int, _ error) {
	from, to, isRange := strings.Cut(strings.TrimSuffix(strings.ToLower(entry), "/tcp"), "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	if firstErr != nil || lastErr != nil || last < first {
		return nil, fmt.Errorf("must be a TCP port or a range of them, not %q", entry)
	}
	for number := first; number <= last; number++ {
		numbers = append(numbers, int(number))
	}
	return numbers, nil
}

// publishedPort decides who reaches an entry of ports. Files publish a database for the developer's own machine, where Rouse
// would publish it to the internet. So a port is public only if it is known to be a web app's, or the file says so.
// A backend, on which another service depends, may be a database that speaks HTTP on such a port as 8000.
func publishedPort(entry types.ServicePortConfig, isBackend bool) (sandbox.PortSettings, error) {
	port := sandbox.PortSettings{Protocol: sandbox.TCP, Visibility: sandbox.Private}
	if protocol := strings.ToLower(entry.Protocol); protocol != "" && protocol != sandbox.TCP {
		return port, fmt.Errorf("only TCP reaches a sandbox, not %s", protocol)
	} else if entry.Mode != "" && entry.Mode != "ingress" {
		return port, fmt.Errorf("its mode must be ingress, not %q", entry.Mode)
	}
	switch spoken := strings.ToLower(entry.AppProtocol); {
	case spoken == protocolHTTP || spoken == "" && !isBackend && isWebPort(entry.Target):
		port.Protocol = protocolHTTP
	case spoken == sandbox.H2C || spoken == "grpc":
		port.Protocol = sandbox.H2C
	}
	if address, err := netip.ParseAddr(entry.HostIP); port.Protocol != sandbox.TCP && (entry.HostIP == "" || err == nil && address.IsUnspecified()) {
		port.Visibility = sandbox.Public
	}
	if given, found := entry.Extensions[extensionKey]; found {
		data, err := json.Marshal(given)
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		if err = cmp.Or(err, decoder.Decode(&port)); err != nil {
			return port, fmt.Errorf("%s must have a port's settings: %s", extensionKey, strings.TrimPrefix(err.Error(), "json: "))
		}
	}
	return port, nil
}

// samePort reports whether a port with the settings had needs no change to be as wanted.
func samePort(had, wanted sandbox.PortSettings) bool {
	if wanted.EdgePort == sandbox.AnyEdgePort && had.EdgePort != 0 {
		wanted.EdgePort = had.EdgePort
	}
	if had.AllowFrom != nil && wanted.AllowFrom != nil && slices.Equal(*had.AllowFrom, *wanted.AllowFrom) {
		wanted.AllowFrom = had.AllowFrom
	}
	return had == wanted
}

func speaksHTTP(port sandbox.Port) bool { return port.Protocol != sandbox.TCP }
