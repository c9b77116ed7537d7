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
