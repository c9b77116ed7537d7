package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/e2e/internal/rig"
)

// startWithRecords reports count sleepers as a simulated host would. A hundred, spread evenly, are stopped and of the team "rare".
func startWithRecords(b *bench, count int) *rig.Up {
	up := rig.StartUp(b)
	secret, err := os.ReadFile(filepath.Join(up.Dir, "host-secret"))
	rig.Must(b, err)
	token := hmac.New(sha256.New, []byte(strings.TrimSpace(string(secret))))
	token.Write([]byte("host"))
	host := up.As(hex.EncodeToString(token.Sum(nil)))
	var reports []string
	for i := range count {
		state, team := "hibernated", "common"
		if i%(count/100) == 0 {
			state, team = "stopped", "rare"
		}
		reports = append(reports, fmt.Sprintf(`{"record": {"id": %q, "workspace": "default", "host": "simulated", "created_at": %q, "template": "base",
			"memory_mb": 512, "persistent": true, "state": %q, "metadata": {"team": %q, "kind": "app"}}}`, uuid.New(), time.Now().Format(time.RFC3339Nano), state, team))
		if len(reports) == 500 {
			host.API("POST", "/v1/hosts/heartbeat", `{"host": {"id": "simulated"}, "reports": [`+strings.Join(reports, ",")+"]}").Want(http.StatusOK)
			reports = nil
		}
	}
	return up
}

func measureLists(b *bench, rounds int) (rows []row) {
	b.Logf("lists")
	large, small := startWithRecords(b, 100_000), startWithRecords(b, 1000)
	for _, list := range []struct{ name, query string }{{"all", ""}, {"a rare state", "state=stopped"}, {"two metadata pairs", "metadata=kind=app&metadata=team=rare"}} {
		page := func(up *rig.Up) func() float64 {
			return func() float64 {
				reply := up.API("GET", "/v1/sandboxes?"+list.query, "").Want(http.StatusOK)
				if n := strings.Count(reply.Body, `"id"`); n != 100 {
					b.Fatalf("a page of %d", n)
				}
				return reply.Took.Seconds() * 1000
			}
		}
		ours, theirs := interleave(rounds, page(large), page(small))
		rows = append(rows, row{
			"A page of 100 among 100,000: " + list.name, fmt.Sprintf("%.2f ms", ours), "among 1,000", fmt.Sprintf("%.2f ms", theirs),
			fmt.Sprintf("%.2fx", ours/theirs), "at most 2x", ours <= 2*theirs,
		})
	}
	large.Stop()
	small.Stop()
	return rows
}
