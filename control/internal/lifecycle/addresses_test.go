package lifecycle

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newManager starts a real redis-server. The operator offers pr-* and the edge ports 10 to 12.
func newManager(t *testing.T) *Manager {
	socket := filepath.Join(t.TempDir(), "s")
	server := exec.CommandContext(t.Context(), "redis-server", "--port", "0", "--unixsocket", socket, "--save", "")
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	s, err := store.New("unix://" + socket)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	for deadline := time.Now().Add(time.Minute); s.Ping(t.Context()) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("redis-server did not start")
		}
	}
	return &Manager{store: s, addresses: AddressRules{Subdomains: []string{"pr-*"}, FirstEdgePort: 10, LastEdgePort: 12}}
}

// portsAt returns the ports 1, 2 and so on, with these edge ports.
func portsAt(edgePorts ...int) (ports []sandbox.Port) {
	for n, edgePort := range edgePorts {
		ports = append(ports, sandbox.Port{Port: n + 1, PortSettings: sandbox.PortSettings{EdgePort: edgePort}})
	}
	return ports
}

func addSandbox(t *testing.T, m *Manager, edgePorts ...int) sandbox.Record {
	record := sandbox.Record{ID: uuid.New(), Workspace: "w", CreatedAt: time.Now(), Spec: sandbox.Spec{Ports: portsAt(edgePorts...)}, Status: sandbox.Status{State: sandbox.Running}}
	_, err := m.store.Put(t.Context(), sandbox.Report{Record: record})
	must(t, err)
	return record
}

func TestEdgePortsComeFromTheOperatorsRange(t *testing.T) {
	const anyPort = sandbox.AnyEdgePort
	m := newManager(t)
	addSandbox(t, m, 11)
	for _, c := range []struct {
		had, asked, want []int
		refusal          sandbox.Code
	}{
		{asked: []int{0, 10, 12}, want: []int{0, 10, 12}},
		{asked: []int{anyPort, 10}, want: []int{12, 10}},
		{had: []int{11}, asked: []int{anyPort}, want: []int{11}},
		{had: []int{99}, asked: []int{99}, want: []int{99}}, // The operator has since changed the range.
		{asked: []int{anyPort, anyPort, anyPort}, refusal: sandbox.CodeQuota},
		{asked: []int{9}, refusal: sandbox.CodeInvalid},
		{had: []int{11}, asked: []int{13}, refusal: sandbox.CodeInvalid},
	} {
		ports := portsAt(c.asked...)
		err := m.settleAddresses(t.Context(), ports, sandbox.Spec{Ports: portsAt(c.had...)})
		if c.want == nil && !sandbox.Is(err, c.refusal) || c.want != nil && (err != nil || !slices.Equal(ports, portsAt(c.want...))) {
			t.Errorf("%+v: got %+v, %v", c, ports, err)
		}
	}
	if err := new(Manager).settleAddresses(t.Context(), portsAt(anyPort), sandbox.Spec{}); !sandbox.Is(err, sandbox.CodeInvalid) {
		t.Errorf("with no range: %v", err)
	}
}

func TestOnlyANewSubdomainMustFitAPattern(t *testing.T) {
	m := &Manager{addresses: AddressRules{Subdomains: []string{"pr-*"}}}
	named := func(label string) []sandbox.Port {
		return []sandbox.Port{{Port: 1, PortSettings: sandbox.PortSettings{Subdomain: label}}}
	}
	for label, fits := range map[string]bool{"pr-1": true, "old": true, "api": false} {
		if err := m.settleAddresses(t.Context(), named(label), sandbox.Spec{Ports: named("old")}); (err == nil) != fits {
			t.Errorf("%s: got %v", label, err)
		}
	}
}

func TestRefusedChangeKeepsNoneOfItsAddresses(t *testing.T) {
	m := newManager(t)
	holder, other := addSandbox(t, m, 10), addSandbox(t, m)
	if _, err := m.changeWithAddresses(t.Context(), other, sandbox.Change{}, []string{"subdomain:pr-1", "edge_port:10"}); !sandbox.Is(err, sandbox.CodeDomainTaken) {
		t.Fatalf("got %v", err)
	}
	for address, want := range map[string]uuid.UUID{"subdomain:pr-1": uuid.Nil, "edge_port:10": holder.ID} {
		if got, err := m.store.Domain(t.Context(), address); got != want {
			t.Errorf("%s leads to %v, %v", address, got, err)
		}
	}
}
