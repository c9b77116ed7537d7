package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

const peerPorts = `"ports": [{"port": 3000, "visibility": "public"}, {"port": 4000, "protocol": "tcp"}]`

func TestPooledConnectionToAPeerSurvivesBothSleeps(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	web, db := up.CreateApp(`"network": "Shop"`), up.CreateTCPApp(`"name": "shop-db", "network": "shop"`, peerPorts)
	db.Act("hibernate")
	for _, name := range []string{"shop-db.internal", "SHOP-DB.internal.", "db", "db.internal"} {
		web.Get("/pooled?word=a&to=" + name + ":4000").WantBody("a")
	}
	for _, sleepers := range [][]*rig.Sandbox{{web}, {db}, {web, db}, {db, web}} {
		for _, action := range []string{"hibernate", "pause"} {
			for _, s := range sleepers {
				s.Act(action)
			}
			web.Get("/pooled?to=db:4000&word=" + action).WantBody(action)
		}
	}
	db.Get("/open").WantBody("4")

	web.Clocks(`"idle_timeout_seconds": 1`)
	db.Clocks(`"idle_timeout_seconds": 1`)
	web.Await("hibernated")
	db.Await("hibernated")
	web.Get("/pooled?to=db:4000&word=b").WantBody("b").WantWake("hibernated")

	fork := web.Fork(1)[0]
	fork.Get("/pooled?to=db:4000&word=c").Want(418)
	fork.Get(fmt.Sprint("/fetch?from=db:3000/hello&ms=", isolated.Stretch(3*time.Second).Milliseconds())).WantBody("hello")
	web.Get("/pooled?to=db:4000&word=d").WantBody("d")
}

func TestNetworkIsClosedToAllElse(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	db := up.CreateTCPApp(`"name": "db", "network": "shop"`, peerPorts)
	tenant, _ := up.NewWorkspace("tenant")
	web := up.CreateApp(`"network": "shop"`)
	web.Get("/pooled?word=a&to=db.internal:4000").WantBody("a")
	address := web.Sh("nslookup -type=a db.internal | awk '/^Address/ { last = $NF } END { printf last }'")
	web.Get("/fetch?from=" + address + ":3000/hello").WantBody("hello")

	db.Act("hibernate")
	for _, outsider := range []*rig.Sandbox{up.CreateApp(`"network": "other"`), up.CreateApp(), tenant.CreateApp(`"network": "shop"`)} {
		cannotReach(outsider, "db.internal:3000/hello", "db:3000/hello", address+":3000/hello")
	}
	web.Get("/pooled?word=a&to=db.internal:4001").Want(418)
	db.WantState("hibernated")

	db.Clocks(`"network": "none"`)
	web.Get("/pooled?word=a&to=db.internal:4000").Want(418)
	cannotReach(web, address+":3000/hello")
	db.WantState("hibernated")
}
