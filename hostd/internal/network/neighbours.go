package network

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// CheckOrder returns an error if another program's firewall rules come before the jump to a running daemon's chain.
func CheckOrder(config Config) error {
	tables, err := openIptables()
	if err != nil || !config.allowsEgress() {
		return nil //nolint:nilerr // Check reports it.
	}
	for _, c := range new(Network).chains() {
		rules, _ := rulesOf(tables, c.table, c.parent) // Check reports this too.
		for at, rule := range rules {
			if isOurJump(rule) && isDisplaced(rules, at) {
				return fmt.Errorf("in the chain %s, `%s` comes before Rouse's rules, as it does after Docker has started, and may let guests past them; "+
					"a running host daemon moves its own back within 30 seconds", c.parent, rules[0])
			}
		}
	}
	return nil
}

// CheckFirewalld reports a firewalld that would refuse guests' outbound connections. firewalld has a table of its own,
// which our rules do not affect.
func CheckFirewalld(ctx context.Context, config Config) error {
	if !config.allowsEgress() || exec.CommandContext(ctx, "firewall-cmd", "--state").Run() != nil {
		return nil //nolint:nilerr // It is not installed, or not running.
	}
	if zone, _ := exec.CommandContext(ctx, "firewall-cmd", "--get-zone-of-source="+uplinkPool.String()).Output(); strings.TrimSpace(string(zone)) == "trusted" {
		return nil
	}
	return fmt.Errorf("firewalld blocks guests' outbound connections; run `firewall-cmd --permanent --zone=trusted --add-source=%s && firewall-cmd --reload`. "+
		"Rouse's own rules still keep guests from this host", uplinkPool)
}
