package ranges

import (
	"net/netip"
	"testing"
)

func TestOnlyTheInternetIsOpen(t *testing.T) {
	for text, want := range map[string]bool{
		"203.0.113.9": true, "2001:db8::1": true, "10.1.2.3": true, "::ffff:10.1.2.3": true,
		"10.2.0.1": false, "127.0.0.1": false, "0.0.0.0": false, "169.254.169.254": false, "::ffff:169.254.169.254": false,
		"::1": false, "::": false, "fd00:ec2::254": false, "fe80::1%eth0": false, "64:ff9b::a00:1": false, "2002:a00:1::": false,
	} {
		if got := IsOpen(netip.MustParseAddr(text), prefixes("10.1.0.0/16")); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}
