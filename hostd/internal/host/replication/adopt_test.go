package replication

import (
	"errors"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/machine"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
	"github.com/rouse-proxy/rouse/hostd/internal/replica"
)

func TestMoveKeepsASettingThatAnOlderEdgeDroppedFromRedis(t *testing.T) {
	var m manifest.Manifest
	m.Record.Ports = []sandbox.Port{{Port: 80, PortSettings: sandbox.PortSettings{RefuseLoopback: true}}}
	known := sandbox.Record{Spec: sandbox.Spec{Ports: []sandbox.Port{{Port: 80}}}, Status: sandbox.Status{Version: 9}}
	if moved := manifestAfterMove(m, known, replica.Entry{Replica: new(replica.Replica)}, machine.Traits{}); moved.Record.Needs() == "" {
		t.Error("a current replica lost it")
	}
	if rolledBack := manifestAfterMove(m, known, replica.Entry{}, machine.Traits{}); !strings.Contains(rolledBack.Record.LastError, "refuse_loopback") {
		t.Errorf("a rollback says only %q", rolledBack.Record.LastError)
	}
	if m = m.Stamped(); m.Format == 1 || m.Check() != nil {
		t.Errorf("the first release would read format %d; this one says %v", m.Format, m.Check())
	}
	if m.Needs += " later"; !errors.Is(m.Check(), manifest.ErrNewer) || !strings.Contains(m.Check().Error(), "later") {
		t.Errorf("a later feature gives %v", m.Check())
	}
}
