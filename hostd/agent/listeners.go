package agent

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// listeners returns the addresses of the guest's listening TCP sockets, apart from the agent's own.
func listeners() []netip.AddrPort {
	v4, _ := os.ReadFile("/proc/net/tcp")
	v6, _ := os.ReadFile("/proc/net/tcp6") // Absent in a kernel without IPv6.
	return parseListeners(string(v4) + string(v6))
}

// parseListeners reads the format of /proc/net/tcp, in which an address is 32-bit numbers in the machine's byte order.
func parseListeners(table string) (all []netip.AddrPort) {
	const listenState = "0A"
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[3] != listenState {
			continue
		}
		ipText, portText, _ := strings.Cut(fields[1], ":")
		raw, _ := hex.DecodeString(ipText) // A truncated address is rejected below.
		for at := 0; at+4 <= len(raw); at += 4 {
			binary.NativeEndian.PutUint32(raw[at:], binary.BigEndian.Uint32(raw[at:]))
		}
		ip, isIP := netip.AddrFromSlice(raw)
		if port, err := strconv.ParseUint(portText, 16, 16); isIP && err == nil && sandbox.CheckPort("", int(port)) == nil {
			all = append(all, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
		}
	}
	return all
}

func portsOf(all []netip.AddrPort) (ports []int) {
	for _, listener := range all {
		ports = append(ports, int(listener.Port()))
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
