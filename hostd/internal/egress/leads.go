package egress

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"
)

// maxLeads bounds what is remembered for one guest. maxLeadsOfAName keeps a name whose addresses always change from pushing out the other names'.
const maxLeads, maxLeadsOfAName = 2048, 256

// lead is an address that a name has led the guest to. Its JSON form is stored in memory images.
type lead struct {
	// Chain is the name, and then its aliases.
	Chain   []string   `json:"chain"`
	Address netip.Addr `json:"address"`
	// open is set if the address has a route for this lead's sake.
	open bool
}

// leads are in the order of their latest lookups, oldest first.
type leads []lead

// trimmed returns the newest leads that are within the bounds, each of them once.
func (all leads) trimmed() leads {
	type key struct {
		name    string
		address netip.Addr
	}
	var kept leads
	seen, counts := map[key]bool{}, map[string]int{}
	for _, l := range slices.Backward(all) {
		if k := (key{l.Chain[0], l.Address}); !seen[k] && counts[k.name] < maxLeadsOfAName && len(kept) < maxLeads {
			kept, seen[k] = append(kept, l), true
			counts[k.name]++
		}
	}
	slices.Reverse(kept)
	return kept
}

// newest returns the leads that are too new to be pushed out soon.
func (all leads) newest() leads { return all[max(0, len(all)-maxLeadsOfAName/2):] }

func (all leads) hasAll(wanted leads) bool {
	for _, w := range wanted {
		if !slices.ContainsFunc(all, func(l lead) bool { return l.Address == w.Address && slices.Equal(l.Chain, w.Chain) }) {
			return false
		}
	}
	return true
}

// encode returns a line of JSON for each lead.
func (all leads) encode() []byte {
	var lines bytes.Buffer
	for _, l := range all {
		_ = json.NewEncoder(&lines).Encode(l) // Every lead has a JSON form.
	}
	return lines.Bytes()
}

// decodeLeads reads what encode wrote. It skips any other line, such as one that a crash has cut short.
func decodeLeads(lines []byte) (all leads) {
	for line := range bytes.Lines(lines) {
		var l lead
		if json.Unmarshal(line, &l) == nil && len(l.Chain) > 0 && l.Address.Is4() {
			all = append(all, l)
		}
	}
	return all.trimmed()
}
