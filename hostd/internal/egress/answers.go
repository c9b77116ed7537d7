package egress

import (
	"errors"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

var (
	errRefused   = errors.New("the rules refuse it")
	errTooFast   = errors.New("the sandbox is looking up new addresses too fast")
	errNotRouted = errors.New("the host could not route its address")
)

const (
	// maxAddresses bounds the addresses that one answer opens.
	maxAddresses = 32
	// maxAliases and maxChainBytes bound a name's chain of aliases.
	maxAliases, maxChainBytes = 16, 1024
)

// Filters reports whether the guest's queries must go to Answer. Otherwise they may go to a resolver as they are.
func (g *Guard) Filters() bool {
	p := g.currentPolicy()
	return p.hasNames() || !p.reachesAny
}

// Answer answers a query that has one question. ask returns a resolver's answer, or nil. It is called only for a name that
// may resolve, and with a query that has nothing else of the guest's but the type.
//
// The answer has only records of the name that was asked for, so the guest never needs to look up an alias.
func (g *Guard) Answer(query *dns.Msg, ask func(*dns.Msg) *dns.Msg) *dns.Msg {
	question, reply := query.Question[0], new(dns.Msg)
	if query.Opcode != dns.OpcodeQuery || question.Qclass != dns.ClassINET {
		return reply.SetRcode(query, dns.RcodeNotImplemented)
	}
	if _, err := g.admit(question.Name, []string{plain(question.Name)}, nil); err != nil {
		return reply.SetRcode(query, dns.RcodeNameError)
	}
	own := new(dns.Msg).SetQuestion(dns.CanonicalName(question.Name), question.Qtype).SetEdns0(dns.DefaultMsgSize, false)
	answer := ask(own)
	if answer == nil || answer.Id != own.Id || answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError {
		return reply.SetRcode(query, dns.RcodeServerFailure)
	}
	if reply.SetRcode(query, answer.Rcode); answer.Truncated {
		reply.Truncated = true // The guest asks again over TCP.
		return reply
	}
	chain, records := follow(question, answer)
	if chain == nil {
		return reply.SetRcode(query, dns.RcodeServerFailure)
	}
	usable, err := g.admit(question.Name, chain, addressesIn(records))
	if errors.Is(err, errRefused) {
		return reply.SetRcode(query, dns.RcodeNameError)
	} else if err != nil {
		return reply.SetRcode(query, dns.RcodeServerFailure)
	}
	reply.Answer = slices.DeleteFunc(records, func(record dns.RR) bool {
		return question.Qtype == dns.TypeA && !slices.Contains(usable, addressIn(record))
	})
	return reply
}

// Observe is for a resolver's answer, which may be nil, that goes to the guest as it is. It notes a name whose addresses are all closed.
// It also remembers the open ones, so that the guest keeps its connections to a name that later rules allow.
func (g *Guard) Observe(question dns.Question, answer *dns.Msg) {
	if answer == nil || question.Qtype != dns.TypeA {
		return
	}
	if chain, records := follow(question, answer); len(records) > 0 {
		_, _ = g.admit(question.Name, chain, addressesIn(records)) // The routes refuse the connection.
	}
}

// plain returns a name from a message in the form that a policy takes.
func plain(name string) string { return strings.TrimSuffix(dns.CanonicalName(name), ".") }

// follow returns the question's name with the aliases that it leads through, and the records that answer the question, renamed to
// that name. It ignores the answer's other records. The chain is nil if it is too long.
func follow(question dns.Question, answer *dns.Msg) (chain []string, records []dns.RR) {
	name, size, ttl := plain(question.Name), 0, uint32(math.MaxUint32)
	for {
		if chain, size = append(chain, name), size+len(name); len(chain) > 1+maxAliases || size > maxChainBytes {
			return nil, nil
		}
		var alias *dns.CNAME
		for _, record := range answer.Answer {
			header := record.Header()
			if header.Class != dns.ClassINET || plain(header.Name) != name {
				continue
			}
			if next, ok := record.(*dns.CNAME); ok {
				alias = next
			}
			if header.Rrtype == question.Qtype && len(records) < maxRecords(question.Qtype) {
				record = dns.Copy(record)
				record.Header().Name, record.Header().Ttl = question.Name, min(ttl, header.Ttl)
				records = append(records, record)
			}
		}
		if alias == nil {
			return chain, records
		}
		name, ttl = plain(alias.Target), min(ttl, alias.Hdr.Ttl)
	}
}

func maxRecords(kind uint16) int {
	switch kind {
	case dns.TypeA:
		return maxAddresses
	case dns.TypeCNAME:
		return 1 // A name has one alias.
	}
	return math.MaxInt
}

// addressIn returns the address of an A record, and otherwise the zero address.
func addressIn(record dns.RR) (address netip.Addr) {
	if a, ok := record.(*dns.A); ok {
		address, _ = netip.AddrFromSlice(a.A.To4())
	}
	return address
}

func addressesIn(records []dns.RR) (addresses []netip.Addr) {
	for _, record := range records {
		if address := addressIn(record); address.IsValid() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
