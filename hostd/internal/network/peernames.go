package network

import (
	"context"
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// PeerResolver returns the address of the peer with a name, which is in lower case and has no ".internal".
// If the guest has no such peer, the error has sandbox.CodeNotFound.
type PeerResolver func(ctx context.Context, name string) (netip.Addr, error)

// peerTTL is in seconds. A peer's address never changes, but only a lookup opens the ports that the peer has declared since the last.
const peerTTL = 5

// answerForPeer returns the answer to a query for a peer, and nil for any other query. Egress rules do not apply to peers.
func (f *forwarder) answerForPeer(query *dns.Msg) *dns.Msg {
	question := query.Question[0]
	name, isInternal := strings.CutSuffix(strings.ToLower(strings.TrimSuffix(question.Name, ".")), ".internal")
	if f.peers == nil || !isInternal && strings.Contains(name, ".") {
		return nil
	}
	ctx, cancel := context.WithTimeout(f.life, lookupTimeout)
	defer cancel()
	reply := new(dns.Msg).SetReply(query)
	switch address, err := f.peers(ctx, name); {
	case sandbox.Is(err, sandbox.CodeNotFound):
		return nil
	case err != nil:
		reply.Rcode = dns.RcodeServerFailure
	case question.Qtype == dns.TypeA:
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: peerTTL}, A: address.AsSlice()}}
	}
	return reply
}
