package network

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestJumpsThatDockerDisplacesAreSeenAndPutBack(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("SKIPPED: a network namespace needs root; `make test` uses sudo")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	runtime.LockOSThread() // The thread ends with the test, and so do its namespace and its rules.
	must(unix.Unshare(unix.CLONE_NEWNET))
	tables, err := openIptables()
	must(err)
	one, two := &Network{linkPrefix: "rouaaaaaaaa", tables: tables}, &Network{linkPrefix: "roubbbbbbbb", tables: tables}
	must(errors.Join(one.EnsureFirewall(), two.EnsureFirewall(), CheckOrder(Config{})))
	must(tables.Insert("filter", "FORWARD", 1, "-o", "docker0", "-j", "ACCEPT"))
	if err := CheckOrder(Config{}); err == nil || !strings.Contains(err.Error(), "docker0") {
		t.Fatalf("the check gave %v", err)
	}
	for range 2 {
		must(errors.Join(one.EnsureFirewall(), two.EnsureFirewall(), CheckOrder(Config{})))
		if rules, _ := rulesOf(tables, "filter", "FORWARD"); strings.Join(rules, ", ") != "-j ROUSE-bbbbbbbb-FWD, -j ROUSE-aaaaaaaa-FWD, -o docker0 -j ACCEPT" {
			t.Fatalf("the rules are %q", rules)
		}
	}
}

func TestFirewalldMustTrustTheUplinks(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for script, blocks := range map[string]bool{"exit 252": false, "echo trusted": false, `[ "$1" = --state ] || { echo no zone; exit 2; }`: true} {
		if err := os.WriteFile(filepath.Join(dir, "firewall-cmd"), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := CheckFirewalld(t.Context(), Config{}); (err != nil) != blocks {
			t.Errorf("%s: %v", script, err)
		}
	}
}
