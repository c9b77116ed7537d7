package hostapi

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/tunnel"
)

func TestEarlyConnectionIsUsedOnlyAfterAPlainUnpause(t *testing.T) {
	var paused sandbox.Record
	paused.Epoch, paused.Version = 3, 10
	for name, c := range map[string]struct {
		epoch, version int64
		hangs          bool
		want           string
	}{
		"only unpaused":      {3, 11, false, "early"},
		"changed meanwhile":  {3, 12, false, "ports"},
		"started meanwhile":  {4, 11, false, "ports"},
		"never gets through": {3, 11, true, "ports"},
	} {
		t.Run(name, func(t *testing.T) {
			if earlyLife, earlyWait = time.Hour, time.Hour; c.hangs {
				earlyWait = time.Millisecond
			}
			dialled := make(chan struct{})
			host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				parts := strings.Split(r.URL.Path, "/")
				route := parts[len(parts)-2]
				if route == "early" && c.hangs {
					close(dialled)
					<-r.Context().Done()
					return
				}
				conn, err := tunnel.Accept(w)
				if err != nil {
					t.Error(err)
					return
				}
				defer conn.Close()
				switch route {
				case "early":
					_, _ = io.WriteString(conn, route)
					close(dialled)
				case "ports":
					_, _ = io.WriteString(conn, route)
				default:
					<-dialled
					var grant Grant
					grant.Report.Record.Epoch, grant.Report.Record.Version = c.epoch, c.version
					_ = json.NewEncoder(conn).Encode(grant)
				}
			}))
			defer host.Close()

			claim, _, err := NewClient(host.Listener.Addr().String(), Tokens{}, nil).ClaimPaused(t.Context(), paused, sandbox.Demand{Port: 80})
			if err != nil {
				t.Fatal(err)
			}
			defer claim.Close()
			conn, err := claim.Dial(t.Context(), sandbox.Dial{Port: 80})
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if got, _ := io.ReadAll(conn); string(got) != c.want {
				t.Fatalf("connected by way of %q, want %q", got, c.want)
			}
		})
	}
}
