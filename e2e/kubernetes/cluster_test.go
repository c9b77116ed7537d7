// Package kubernetes tests the Helm chart on a real API server, and with a real kubelet. Run it with `make test-chart` and `make test-kubernetes`.
package kubernetes

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestMain(m *testing.M) {
	isolated.Enter()
	tools := rig.Path(".tools/kubernetes")
	_ = os.Setenv("PATH", fmt.Sprintf("%s/bin:%[1]s/debian/usr/bin:%[1]s/debian/usr/sbin:%s", tools, os.Getenv("PATH")))
	os.Exit(m.Run())
}

// nodeIP is on a link that leads nowhere.
const nodeIP, namespace = "10.99.0.1", "rouse-test"

// cluster is a control plane, whose credentials are in the environment of every command that the test runs.
type cluster struct {
	t   *testing.T
	dir string
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *cluster) write(name, format string, args ...any) string {
	rig.Must(c.t, os.MkdirAll(filepath.Dir(c.path(name)), 0o700))
	rig.Must(c.t, os.WriteFile(c.path(name), fmt.Appendf(nil, format, args...), 0o600))
	return c.path(name)
}

// start and run take a command line whose words have no spaces.
func (c *cluster) start(format string, args ...any) *rig.Process {
	words := strings.Fields(fmt.Sprintf(format, args...))
	return rig.Start(c.t, nil, words[0], words[1:]...)
}

func (c *cluster) run(format string, args ...any) string {
	c.t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	return strings.TrimSpace(rig.Run(c.t, words[0], words[1:]...))
}

func startAPIServer(t *testing.T) *cluster {
	c := &cluster{t, t.TempDir()}
	rig.Run(t, "sh", "-ec", `ip link add node type veth peer name nowhere; ip address add $0/24 dev node; ip link set nowhere up; ip link set node up
		ip route add default dev node`, nodeIP)
	t.Cleanup(func() { c.run("ip link delete node") })
	c.run("openssl ecparam -name prime256v1 -genkey -noout -out %s", c.path("key"))
	c.run("openssl req -x509 -key %s -subj /CN=api -addext subjectAltName=IP:%s,IP:10.96.0.1 -out %s", c.path("key"), nodeIP, c.path("certificate"))
	t.Setenv("HOME", c.dir)
	t.Setenv("KUBECONFIG", c.write("kubeconfig", `{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": "https://%s:6443", "certificate-authority": %q}}], "users": [{"name": "admin", "user": {"token": "admin"}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": %q}}]}`, nodeIP, c.path("certificate"), namespace))

	c.start("etcd --data-dir %s --unsafe-no-fsync --log-level error --heartbeat-interval 1000 --election-timeout 5000", c.path("etcd"))
	// Nothing would remove a new node's taint, since the controller of nodes does not run.
	server := c.start(`kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address %s --service-cluster-ip-range 10.96.0.0/16 --allow-privileged
		--tls-cert-file %s --tls-private-key-file %s --service-account-key-file %[3]s --service-account-signing-key-file %[3]s --service-account-issuer https://test
		--token-auth-file %s --authorization-mode RBAC --disable-admission-plugins TaintNodesByCondition --enable-priority-and-fairness=false --request-timeout 10m`,
		nodeIP, c.path("certificate"), c.path("key"), c.write("tokens", "admin,admin,admin,system:masters\n"))
	t.Cleanup(func() { server.Signal(syscall.SIGKILL) })
	probe := rig.NewClient(t, nodeIP+":6443").As("admin")
	probe.HTTP.Transport.(*http.Transport).TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	rig.Eventually(t, "the API server is ready", func() bool {
		time.Sleep(isolated.Stretch(200 * time.Millisecond))
		return server.Ended() || probe.Do(probe.Request("GET", "https://api/readyz", nil, "Authorization", "Bearer admin")).Status == http.StatusOK
	})
	c.run("kubectl create namespace %s", namespace)
	return c
}

// helm installs or upgrades the release "rouse".
func (c *cluster) helm(flags string) {
	c.t.Helper()
	c.run("helm upgrade --install rouse %s %s", rig.Path("configs/helm/rouse"), flags)
}

// secret returns the data of one of the release's Secrets.
func (c *cluster) secret(name string) map[string][]byte {
	var secret struct{ Data map[string][]byte }
	rig.Must(c.t, json.Unmarshal([]byte(c.run("kubectl get secret %s --output json", name)), &secret))
	return secret.Data
}
