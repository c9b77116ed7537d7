package e2b

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestEgressRulesKeepTheirMeaning(t *testing.T) {
	for asked, want := range map[string]string{
		`{}`:                               "{[] []}",
		`{"allow_internet_access": false}`: "{[] [0.0.0.0/0]}",
		`{"denyOut": ["203.0.113.0/24"]}`:  "{[] [203.0.113.0/24]}",
		`{"allowOut": ["203.0.113.7"]}`:    "{[203.0.113.7 0.0.0.0/0] []}",
		`{"allowOut": ["*.example.com"], "denyOut": ["0.0.0.0/0"]}`:                    "{[*.example.com] []}",
		`{"allowOut": ["203.0.113.0/24"], "denyOut": ["203.0.113.7", "192.0.2.0/24"]}`: "{[203.0.113.0/24 0.0.0.0/0] [192.0.2.0/24]}",
		`{"allowOut": ["example.com"]}`:                                                "a host name needs 0.0.0.0/0 in denyOut",
		`{"rules": {"example.com": []}}`:                                               "only allowOut, denyOut and allowPublicTraffic are served",
	} {
		var in network
		if err := decode([]byte(asked), &in); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(in.egress()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", asked, got, want)
		}
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for body, want := range map[string]string{
		"\x00\x00":                "whole frames",
		"\x01\x00\x00\x00\x02{}":  "no compression",
		"\x00\xff\xff\xff\xff":    "over the limit",
		"\x00\x00\x00\x00\x09{}":  "did not arrive whole",
		"\x00\x00\x00\x00\x02{\"": "not the JSON",
	} {
		if err := readFrame(bytes.NewBufferString(body), new(selector)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", body, err, want)
		}
	}
}
