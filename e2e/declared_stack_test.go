package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestCaddyfileDeclaresAStackForRouseUp(t *testing.T) {
	t.Parallel()
	registry, site, caddyfile := startRegistry(t), rig.Address(), filepath.Join(t.TempDir(), "Caddyfile")
	ports, edgePort := rig.PortRange(1)
	write := func(db, options string) {
		text := fmt.Sprintf(`{
			rouse {
				edge_ports %s
				app db 4000 {
					template %s
					protocol tcp
					visibility public
					edge_port %d
					network shop
					schedule mark "* * * * * *" "echo >>/data/marks" time_zone UTC
					%s
				}
			}
		}
		http://*.review.test:%s {
			rouse_app web-{labels.2} 3000
		}`, ports, db, edgePort, options, portOf(site))
		rig.Must(t, os.WriteFile(caddyfile, []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
	}
	write("one", "")
	up := rig.StartUp(t, "--caddyfile", caddyfile, "--registry", registry.host)
	publishApp(t, up.Client, registry, "one", "exec /guestapp -tcp")
	publishApp(t, up.Client, registry, "two", "exec /guestapp -tcp=true")
	db, visitor := &rig.Sandbox{Client: up.Client, ID: "db"}, rig.NewClient(t, site)
	rig.Eventually(t, "the declared sandbox runs", func() bool { return db.API("GET", "/fs/stat?path=/data/marks", "").Status == 200 })
	address := &url.URL{Host: fmt.Sprint(":", edgePort)}
	dial(t, address).want("hello")

	visit := func(label string) rig.Reply {
		return visitor.Do(visitor.Request("GET", "http://"+label+".review.test/pooled?to=db:4000&word=row", nil))
	}
	visit("pr-5").Want(404)
	up.CreateApp(`"name": "web-pr-5", "network": "shop"`).Act("hibernate")
	visit("PR-5").WantBody("row").WantWake("hibernated")

	id := db.Record().ID
	db.Write("/data/kept", "rows")
	write("two", "upgrade on\nmemory_mb 256")
	rig.Must(t, syscall.Kill(up.Pid(), syscall.SIGUSR1))
	rig.Eventually(t, "it is upgraded", func() bool { return strings.Contains(db.API("GET", "", "").Body, `"template":"two"`) })
	dial(t, address).want("hello")
	equal(t, "what it has", db.Sh("cat /version /data/kept")+db.Record().ID, "tworows"+id)

	write("two", "protocol udp")
	rig.Must(t, syscall.Kill(up.Pid(), syscall.SIGUSR1))
	up.AwaitOutput("the old one stays")
	dial(t, address).want("hello")
}
