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

// answerItself returns the answer to a query for a peer, or to any query that there is no server for. Otherwise it returns nil.
func (f *forwarder) answerItself(packet []byte) []byte {
	var query, reply dns.Msg
	if query.Unpack(packet) != nil || len(query.Question) != 1 {
		return nil
	}
	question := query.Question[0]
	name, isInternal := strings.CutSuffix(strings.ToLower(strings.TrimSuffix(question.Name, ".")), ".internal")
	address, err := netip.Addr{}, sandbox.NotFound()
	if f.peers != nil && (isInternal || !strings.Contains(name, ".")) {
		ctx, cancel := context.WithTimeout(f.life, lookupTimeout)
		defer cancel()
		address, err = f.peers(ctx, name)
	}
	switch reply.SetReply(&query).RecursionAvailable = true; {
	case err == nil && question.Qtype == dns.TypeA:
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: peerTTL}, A: address.AsSlice()}}
	case err == nil:
	case !sandbox.Is(err, sandbox.CodeNotFound):
		reply.Rcode = dns.RcodeServerFailure
	case len(f.servers) > 0:
		return nil
	default:
		reply.Rcode = dns.RcodeNameError
	}
	answer, _ := reply.Pack() // The name has just been unpacked.
	return answer
}
