package network

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"
)

func openIptables() (*iptables.IPTables, error) {
	// Without a timeout a call waits for ever on another program's lock.
	tables, err := iptables.New(iptables.Timeout(5))
	if err != nil {
		return nil, fmt.Errorf("outbound networking needs the iptables package; to do without, pass --egress-deny 0.0.0.0/0: %w", err)
	}
	return tables, nil
}

// Check reports whether the firewall that config needs can be set up. It changes nothing.
func Check(config Config) error {
	if !config.allowsEgress() {
		return nil
	}
	tables, err := openIptables()
	if err != nil {
		return err
	}
	if _, err := tables.List("nat", "POSTROUTING"); err != nil {
		return fmt.Errorf("iptables needs root, and a kernel with NAT: %w", err)
	}
	return nil
}

const chainPrefix = "ROUSE-"

// chain is one chain of our own in the host's namespace. One jump leads to it,
// and it lets every packet that is not a sandbox's return, so Docker's rules and ours do not meet.
type chain struct {
	table, parent, name string
	rules               []string
}

// chains are the host's rules. They match uplinks by the start of their names, so no wake changes them.
func (n *Network) chains() []chain {
	ours, name := n.linkPrefix+"+", chainPrefix+strings.TrimPrefix(n.linkPrefix, anyUplink)
	return []chain{
		{"filter", "INPUT", name + "-IN", []string{"-i " + ours + " -j REJECT"}},
		{"filter", "FORWARD", name + "-FWD", []string{
			fmt.Sprintf("-i %s ! -s %s -j DROP", ours, uplinkPool),
			fmt.Sprintf("-i %s -d %s -j REJECT", ours, uplinkPool),
			// A port that Docker publishes on the host's address is a host service too.
			"-i " + ours + " -m conntrack --ctstate DNAT -j REJECT",
			"-i " + ours + " -m conntrack --ctstate INVALID -j DROP",
			"-i " + ours + " -j ACCEPT",
			"-o " + ours + " -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT",
			"-o " + ours + " -j DROP",
		}},
		{"nat", "POSTROUTING", name + "-NAT", []string{fmt.Sprintf("-s %s -m addrtype ! --src-type LOCAL -j MASQUERADE", uplinkPool)}},
	}
}

// EnsureFirewall adds whichever of the host's rules are missing, as they are after another program has flushed its tables.
func (n *Network) EnsureFirewall() error {
	if n.tables == nil {
		return nil
	}
	for _, c := range n.chains() {
		if err := c.ensure(n.tables); err != nil {
			return fmt.Errorf("set up the firewall chain %s: %w", c.name, err)
		}
	}
	const forwarding = "/proc/sys/net/ipv4/ip_forward"
	if on, _ := os.ReadFile(forwarding); strings.TrimSpace(string(on)) == "1" {
		return nil
	}
	return os.WriteFile(forwarding, []byte("1"), 0)
}

func (c chain) ensure(tables *iptables.IPTables) error {
	// A chain that has all its rules is left alone: running guests would be unguarded while it was refilled.
	listed, err := tables.List(c.table, c.name)
	if err != nil || len(listed) != 1+len(c.rules) {
		err = tables.ClearChain(c.table, c.name)
		for _, rule := range c.rules {
			err = errors.Join(err, tables.Append(c.table, c.name, strings.Fields(rule)...))
		}
	}
	if err != nil {
		return err
	}
	return c.jumpFirst(tables)
}

// jumpFirst puts the jump before every other program's rules. Docker puts its own at the top whenever it starts, and they accept what ours refuse.
func (c chain) jumpFirst(tables *iptables.IPTables) error {
	rules, err := rulesOf(tables, c.table, c.parent)
	at := slices.Index(rules, "-j "+c.name)
	if err != nil || at >= 0 && !isDisplaced(rules, at) {
		return err
	}
	// The new jump goes in before the old one comes out, so guests are never unguarded.
	if err := tables.Insert(c.table, c.parent, 1, "-j", c.name); err != nil || at < 0 {
		return err
	}
	// The old jump differs from the new one only in its number. The rules are listed again, because another program may
	// have changed the numbers meanwhile.
	rules, err = rulesOf(tables, c.table, c.parent)
	for at, rule := range slices.Backward(rules) {
		if rule == "-j "+c.name && slices.Index(rules, rule) < at {
			return tables.DeleteById(c.table, c.parent, at+1)
		}
	}
	return err
}

// rulesOf lists a chain's rules, without the chain's name.
func rulesOf(tables *iptables.IPTables, table, chain string) (rules []string, _ error) {
	lines, err := tables.List(table, chain)
	for _, line := range lines {
		if rule, ok := strings.CutPrefix(line, "-A "+chain+" "); ok {
			rules = append(rules, rule)
		}
	}
	return rules, err
}

func isOurJump(rule string) bool { return strings.HasPrefix(rule, "-j "+chainPrefix) }

// isDisplaced reports whether another program's rule comes before the jump at the given index. The jumps of several Rouse
// daemons may stand in any order.
func isDisplaced(rules []string, at int) bool {
	return slices.ContainsFunc(rules[:at], func(rule string) bool { return !isOurJump(rule) })
}

func (n *Network) removeFirewall() error {
	var err error
	for _, c := range slices.Backward(n.chains()) {
		if exists, _ := n.tables.ChainExists(c.table, c.name); exists {
			err = errors.Join(err, n.tables.DeleteIfExists(c.table, c.parent, "-j", c.name), n.tables.ClearAndDeleteChain(c.table, c.name))
		}
	}
	return err
}
