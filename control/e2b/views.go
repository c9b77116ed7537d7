package e2b

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// daemonVersion is the version of E2B's daemon whose calls are served. The SDKs refuse a newer call by it.
const daemonVersion = "0.6.4"

func viewIdentity(record *sandbox.Record) object {
	return object{"sandboxID": record.ID, "templateID": record.Template, "clientID": "rouse", "envdVersion": daemonVersion}
}

// viewHandle returns what an SDK needs to reach a sandbox.
func (c *call) viewHandle(record *sandbox.Record) object {
	view, tokens := viewIdentity(record), c.workspace.Credentials(record)
	c.handler.recent.note(record.ID, tokens.Guest)
	// The SDKs put PORT-ID and a dot before the domain, so it may end in the edge's port.
	_, view["domain"], _ = strings.Cut(c.handler.config.Previews.URL(c.r, record.ID, daemonPort), ".")
	view["envdAccessToken"], view["trafficAccessToken"] = tokens.Guest, tokens.Ports
	return view
}

// stateOf returns one of E2B's two states. A sandbox that is paused in its sense can be resumed.
func stateOf(record *sandbox.Record) string {
	if record.State == sandbox.Running {
		return "running"
	}
	return "paused"
}

// endOf returns when the sandbox's run ends, or has ended.
func endOf(record *sandbox.Record) time.Time {
	if record.State != sandbox.Running {
		return record.Since
	}
	_, ends := record.RunLimit()
	return cmp.Or(ends, record.DeadlineAt, record.Since.Add(sandbox.MaxClockSeconds*time.Second))
}

func coresOf(cpu float64) int { return int(math.Ceil(cpu)) }

func viewDetail(record *sandbox.Record) object {
	view, onTimeout, retention := viewIdentity(record), "pause", record.RetentionSeconds
	if action, _ := record.RunLimit(); action == sandbox.Delete {
		onTimeout = "kill"
	}
	if record.Persistent {
		retention = record.DeleteAfterSeconds
	}
	view["startedAt"], view["endAt"], view["state"] = record.CreatedAt, endOf(record), stateOf(record)
	view["cpuCount"], view["memoryMB"], view["diskSizeMB"] = coresOf(record.CPU), record.MemoryMB, record.DiskGB<<10
	view["alias"], view["metadata"] = record.Template, sandbox.MergeEnv(nil, record.Metadata)
	view["lifecycle"] = object{"onTimeout": onTimeout, "autoResume": record.Persistent}
	view["pausedRetentionSeconds"], view["expiresAt"] = nil, nil
	if retention > 0 {
		if view["pausedRetentionSeconds"] = retention; record.State != sandbox.Running {
			view["expiresAt"] = record.ExpiresAt(record.Since)
		}
	}
	return view
}
