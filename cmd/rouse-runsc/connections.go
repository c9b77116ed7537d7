package main

import (
	"reflect"

	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/socket/netstack"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// The host daemon keeps its end of some connections through a hibernation: those that it opens from these ports of the gateway,
// and those to a peer, whose address has this first byte. hostd/internal/network/kept.go has the same values.
const firstKeptPort, lastKeptPort, peerAddressByte = 10000, 29999, 240

func isKept(id stack.TransportEndpointID) bool {
	far := id.RemoteAddress.AsSlice()
	return len(far) == 4 && (far[0] == peerAddressByte || [4]byte(far) == [4]byte{192, 0, 0, 1} && firstKeptPort <= id.RemotePort && id.RemotePort <= lastKeptPort)
}

// keepConnections makes the next checkpoint keep the connections that the host keeps, and returns how many there are. gVisor
// can keep all of a guest's connections or none. The far ends of the others are gone after a restore, so they are marked to end then.
func keepConnections(k *kernel.Kernel) (kept uint64) {
	network, ok := k.RootNetworkNamespace().Stack().(*netstack.Stack)
	if !ok {
		return 0
	}
	var others []*tcp.Endpoint
	for _, registered := range network.Stack.RegisteredEndpoints() {
		if endpoint, ok := registered.(*tcp.Endpoint); ok {
			id := endpoint.Info().(*stack.TransportEndpointInfo).ID
			if far := id.RemoteAddress.AsSlice(); isKept(id) {
				kept++
			} else if len(far) == 4 && far[0] != 127 && id.RemoteAddress != id.LocalAddress {
				others = append(others, endpoint)
			}
		}
	}
	if network.Stack.SetAllowConnectedOnSave(kept > 0); kept == 0 {
		return 0
	}
	for _, endpoint := range others {
		endpoint.LockUser()
		*(*bool)(reflect.ValueOf(endpoint).Elem().FieldByName("terminateAtRestore").Addr().UnsafePointer()) = true
		endpoint.UnlockUser()
	}
	return kept
}
