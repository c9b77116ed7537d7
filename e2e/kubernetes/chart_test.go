package kubernetes

import (
	"crypto/tls"
	"crypto/x509"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestChartInstallsAndKeepsItsSecrets(t *testing.T) {
	c := startAPIServer(t)
	chart := rig.Path("configs/helm/rouse")
	c.run("helm lint --strict %s --set redis=redis://redis", chart)
	for flags, mention := range map[string]string{"": "set redis", "--set redis=r,identities=vault": "generated or cert-manager"} {
		if out, err := exec.Command("helm", append([]string{"template", chart}, strings.Fields(flags)...)...).CombinedOutput(); err == nil || !strings.Contains(string(out), mention) {
			t.Errorf("with %q, got %v: %.300s", flags, err, out)
		}
	}

	c.helm("--set redis=redis://redis")
	secrets := func() []map[string][]byte {
		return []map[string][]byte{c.secret("rouse"), c.secret("rouse-edge-tls"), c.secret("rouse-host-tls")}
	}
	first := secrets()
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(first[1]["ca.crt"])
	host, err := tls.X509KeyPair(first[2]["tls.crt"], first[2]["tls.key"])
	rig.Must(t, err)
	_, err = host.Leaf.Verify(x509.VerifyOptions{Roots: authority, DNSName: "host.rouse.invalid", KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	rig.Must(t, err)

	// The API server refuses a field that it does not know.
	everything := c.write("values.yaml", `{"redis": "redis://redis", "storage": {"url": "s3://b?region=r&prefix=p/"}, "edge": {"caddyfile": "{\n}\n", "env": [{"name": "A", "value": "1"}]},
		"host": {"firecrackerDir": "/opt/fc", "flags": ["--memory-mb=1"], "tolerations": [{"operator": "Exists"}]}}`)
	c.helm("--values " + everything)
	c.run("kubectl apply --dry-run=server --validate=strict --filename %s", c.write("all.yaml", "%s", c.run("helm template rouse %s --namespace %s --values %s --set storage.key=k", chart, namespace, everything)))
	if !reflect.DeepEqual(secrets(), first) || len(first[0]["host-secret"]) < 32 {
		t.Error("an upgrade has changed the generated secrets")
	}

	// This API server lacks the types of cert-manager and of the Prometheus operator.
	others := c.run("helm template rouse %s --set existingSecret=own,identities=cert-manager,monitoring.enabled=true,host.drainWithNode=false", chart)
	for kind, want := range map[string]int{"Secret": 0, "Role": 0, "Certificate": 3, "Issuer": 2, "PodMonitor": 1, "PrometheusRule": 1} {
		if got := strings.Count(others, "\nkind: "+kind+"\n"); got != want {
			t.Errorf("the chart has %d of %s, and should have %d", got, kind, want)
		}
	}
}
