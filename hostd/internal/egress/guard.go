// Package egress decides what one guest may reach, by address and by host name.
//
// Ranges become routes. Names are enforced at the guest's lookups: a name that is not allowed gets no answer, and each
// address of an allowed name gets a route before the guest hears of it. An app may remember an address for ever, so
// that route ignores the answer's TTL. It stays until the rules change, or newer addresses push it out.
package egress

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Router is the guest's way out. A Guard makes one call to it at a time.
type Router interface {
	// Set replaces all routes.
	Set(Routes) error
	// EndConnections ends the guest's connections that the routes, which have been set, do not allow.
	EndConnections(Routes) error
}

// Config is what a Guard keeps for its life.
type Config struct {
	Operator sandbox.Egress
	Router   Router
	// File keeps the guest's lookups for the next daemon. It is used only while the rules have names.
	File string
	// Refused, if set, is told of refusals at a bounded rate, in words for the user. It must not block.
	Refused func(detail string)
}

// A guest may learn new addresses with this many lookups at once, and then with one more in each interval.
const learningBurst, learningInterval = 500, 20 * time.Millisecond

// Guard keeps one guest to its rules. It has no goroutine or timer.
type Guard struct {
	config Config

	mu       sync.Mutex // guards all below, and is held during calls to the Router
	policy   *policy
	leads    leads
	journal  journal
	learning bucket
	refusals refusals
}

// NewGuard sets the routes of a guest with the given rules, and of the lookups that an earlier daemon left in config.File.
func NewGuard(config Config, rules sandbox.Egress) (*Guard, error) {
	g := &Guard{
		config: config, policy: newPolicy(config.Operator, rules), journal: journal{path: config.File},
		learning: bucket{burst: learningBurst, interval: learningInterval}, refusals: newRefusals(config.Refused),
	}
	var saved []byte
	if g.policy.hasNames() {
		saved, _ = os.ReadFile(config.File) // A new machine has none.
	}
	return g, g.Restore(saved)
}

// HasNames reports whether the guest's rules have names.
func (g *Guard) HasNames() bool { return g.currentPolicy().hasNames() }

func (g *Guard) currentPolicy() *policy {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.policy
}

// SetRules replaces the guest's rules, and ends its connections to what they close.
func (g *Guard) SetRules(rules sandbox.Egress) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.policy, g.refusals = newPolicy(g.config.Operator, rules), newRefusals(g.config.Refused)
	if err := g.judgeLeads(); err != nil {
		return err
	}
	return g.config.Router.EndConnections(g.routes())
}

// Save returns the guest's lookups for Restore. It returns nothing if the rules have no names.
func (g *Guard) Save() []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.policy.hasNames() {
		return nil
	}
	return g.leads.encode()
}

// Restore replaces the guest's lookups with those that Save returned, perhaps under other rules. The present rules decide what they open.
func (g *Guard) Restore(saved []byte) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leads = decodeLeads(saved)
	return g.judgeLeads()
}

// judgeLeads applies the policy to every lead, and sets the routes. The caller holds g.mu.
func (g *Guard) judgeLeads() error {
	for i, l := range g.leads {
		g.leads[i].open = g.policy.opens(l)
	}
	if g.policy.hasNames() {
		g.journal.rewrite(g.leads)
	}
	return g.config.Router.Set(g.routes())
}

// routes returns the routes of the ranges and of the leads. The caller holds g.mu.
func (g *Guard) routes() Routes {
	routes := maps.Clone(g.policy.routes)
	for _, l := range g.leads {
		if l.open {
			routes[alone(l.Address)] = true
		}
	}
	return routes
}

// admit judges the result of a lookup, and returns the addresses that the guest can now reach. asked is the name
// as the guest wrote it. The error is errRefused if the rules forbid the name, or all of its addresses.
func (g *Guard) admit(asked string, chain []string, addresses []netip.Addr) ([]netip.Addr, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	why := g.policy.whyNotName(chain)
	usable := slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool { return g.policy.whyNotAddress(address) != "" })
	if why == "" && len(usable) == 0 && len(addresses) > 0 {
		why = fmt.Sprintf("its address %s %s", addresses[0], g.policy.whyNotAddress(addresses[0]))
	}
	if why != "" {
		g.refusals.note(asked, why)
		return nil, errRefused
	}
	var found leads
	for _, address := range usable {
		l := lead{Chain: chain, Address: address}
		l.open = g.policy.opens(l)
		found = append(found, l)
	}
	err := g.learn(found)
	if err != nil {
		g.refusals.note(asked, err.Error())
	}
	return usable, err
}

// learn remembers the leads of one lookup, and routes those that are open. The caller holds g.mu.
func (g *Guard) learn(found leads) error {
	switch {
	case g.leads.newest().hasAll(found):
		return nil
	case g.learning.take():
	case g.leads.hasAll(found) || !slices.ContainsFunc(found, func(l lead) bool { return l.open }):
		return nil // The guest needs no new route.
	default:
		return errTooFast
	}
	before := g.leads
	if g.leads = slices.Concat(before, found).trimmed(); !g.policy.hasNames() {
		return nil
	}
	if err := g.config.Router.Set(g.routes()); err != nil {
		g.leads = before // The next lookup tries again.
		return errNotRouted
	}
	g.journal.add(found, g.leads)
	return nil
}
