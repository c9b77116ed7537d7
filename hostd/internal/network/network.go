// Package network gives each sandbox a network of its own.
//
// A sandbox's gateway is a namespace with two links. The guest link has the
// same addresses in every sandbox, so a snapshot restores anywhere, and the
// host dials from inside the gateway, so a dial cannot reach another tenant.
// The uplink leads to the host through NAT. The gateway's routing table is the
// sandbox's egress policy, and ends with it.
package network

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/coreos/go-iptables/iptables"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/disk"
	"github.com/rouse-proxy/rouse/hostd/internal/egress"
	"github.com/rouse-proxy/rouse/hostd/internal/spare"
)

// The files in a machine's run folder: two namespaces, and the addresses that its guest has looked up.
const (
	gatewayFile = "gateway.net"
	guestFile   = "guest.net"
	lookupsFile = "lookups.jsonl"
)

// GatewayPath returns the gateway's namespace in a machine's run folder.
func GatewayPath(dir string) string { return filepath.Join(dir, gatewayFile) }

// GuestPath returns the guest's namespace, which Veth makes in a machine's run folder.
func GuestPath(dir string) string { return filepath.Join(dir, guestFile) }

// Config is the operator's part of the network.
type Config struct {
	// Egress opens closed ranges with Allow, and closes more with Deny.
	Egress sandbox.Egress
	// Resolvers answer guests' DNS queries.
	Resolvers []netip.AddrPort
}

func (c Config) allowsEgress() bool { return egress.Possible(c.Egress) }

// Network is the host's side of its sandboxes' networks.
type Network struct {
	config     Config
	linkPrefix string
	tables     *iptables.IPTables // nil if the operator allows no egress
	gateways   spare.Keeper[Namespace]
}

// New sets up the host's firewall. runDir's name tells this daemon's rules from another's.
func New(config Config, runDir string) (*Network, error) {
	n := &Network{config: config, linkPrefix: anyUplink + filepath.Base(runDir)[:8]}
	if config.allowsEgress() {
		var err error
		if n.tables, err = openIptables(); err != nil {
			return nil, err
		}
		if err := n.EnsureFirewall(); err != nil {
			return nil, errors.Join(err, n.removeFirewall())
		}
	}
	n.gateways = spare.Keep(n.newGateway, func(gateway *Namespace) { _, _ = removeUplink(gateway), gateway.Close() })
	return n, nil
}

// Close removes the host's rules, unless machines are left running that need them.
func (n *Network) Close(machinesRemain bool) error {
	n.gateways.Close()
	if n.tables == nil || machinesRemain {
		return nil
	}
	return n.removeFirewall()
}

func (n *Network) newGateway() (*Namespace, error) {
	gateway, err := newNamespace()
	if err != nil {
		return nil, err
	}
	// The uplink must take ICMP errors from routers in closed ranges, or a path with a smaller MTU would hang.
	err = gateway.inside(func() error {
		return errors.Join(setIPv6Off("default"), sysctl("ipv4/conf/all/rp_filter", 0), sysctl("ipv4/conf/default/rp_filter", 0))
	})
	if err == nil && n.tables != nil {
		err = n.addUplink(gateway)
	}
	if err != nil {
		return nil, errors.Join(err, gateway.Close())
	}
	return gateway, nil
}

// Link gives a guest its link, in the machine's run folder. Its argument is the gateway.
type Link func(dir string, gateway *Namespace) error

// Create makes a sandbox's network in its run folder. After a failure the caller must call Remove.
func (n *Network) Create(dir string, link Link) error {
	gateway, err := n.gateways.Take()
	if err != nil {
		return err
	}
	defer gateway.Close()
	if err := gateway.keepAt(GatewayPath(dir)); err != nil {
		return err
	}
	if err := link(dir, gateway); err != nil {
		return fmt.Errorf("set up the guest's link: %w", err)
	}
	return nil
}

// Remove frees as much of a sandbox's network as exists.
func Remove(dir string) error {
	if gateway, err := openNamespace(GatewayPath(dir)); err == nil {
		_ = removeUplink(gateway) // The file may never have become a namespace.
		_ = gateway.Close()
	} else if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return errors.Join(disk.Detach(GuestPath(dir)), disk.Detach(GatewayPath(dir)))
}
