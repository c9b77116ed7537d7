package hostd

import (
	"strings"
	"testing"
)

func TestStoresThatCannotWorkAreRefusedByName(t *testing.T) {
	for url, name := range map[string]string{"gs://bucket": "Google Cloud Storage", "AZBLOB://container": "Azure"} {
		if err := (&Config{Dir: "dir", ControlURL: "http://localhost", Storage: url}).Check(); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestOnlyInstructionSetsGuardAMemoryImage(t *testing.T) {
	if got := instructionSets(strings.Fields("AVX512F IBRS SSSE3 MD_CLEAR HYPERVISOR SSBD AESNI STIBP")); got != "AVX512F SSSE3 AESNI" {
		t.Fatalf("got %s", got)
	}
}
