package kubernetes

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/rig"
)

// startNode runs the rest of a cluster of one node, which has the images of this version.
func (c *cluster) startNode(version string) {
	t, config := c.t, os.Getenv("KUBECONFIG")
	t.Cleanup(func() {
		for _, point := range rig.Mounts(c.dir) {
			_ = syscall.Unmount(point, syscall.MNT_DETACH) // Its parent may have taken it along.
		}
	})
	c.start(`kube-controller-manager --kubeconfig %s --leader-elect=false --secure-port 0 --root-ca-file %s
		--controllers deployment,replicaset,daemonset,disruption,endpointslice,serviceaccount,root-ca-cert-publisher,garbagecollector`, config, c.path("certificate"))
	c.start("kube-scheduler --kubeconfig %s --leader-elect=false --secure-port 0", config)

	c.write("cni/10-test.conflist", `{"cniVersion": "1.0.0", "name": "test", "plugins": [{"type": "ptp", "ipam": {"type": "host-local",
		"subnet": "10.98.0.0/24", "dataDir": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}`, c.path("addresses"))
	c.start("containerd --log-level warn --config %s", c.write("containerd.toml", `version = 2
		root = %q
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "pause:test"
		cni = {bin_dir = %q, conf_dir = %q}`, c.path("containerd"), rig.Path(".tools/kubernetes/debian/usr/lib/cni"), c.path("cni")))
	rig.Eventually(t, "containerd listens", func() bool { _, err := os.Stat("/run/containerd/containerd.sock"); return err == nil })
	busybox, err := exec.LookPath("busybox")
	rig.Must(t, err)
	c.run("tar --create --dereference --file %s --directory %s busybox", c.path("layer.tar"), filepath.Dir(busybox))
	rig.Run(t, rig.Path("scripts/image"), c.path("pause.tar"), "pause:test", `{"Entrypoint": ["/busybox", "sleep", "inf"]}`, c.path("layer.tar"))
	for _, image := range []string{c.path("pause.tar"), rig.Path("dist/rouse-edge_" + version + ".tar"), rig.Path("dist/rouse-host_" + version + ".tar")} {
		c.run("ctr --namespace k8s.io images import %s", image)
	}

	c.start("kubelet --kubeconfig %s --root-dir %s --cert-dir %[2]s --hostname-override node --node-ip %s --config %s", config, c.path("kubelet"), nodeIP,
		c.write("kubelet.json", `{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "failSwapOn": false, "runtimeRequestTimeout": "15m",
			"containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock", "evictionHard": {"memory.available": "1Mi"}, "podLogsDir": %q}`, c.path("logs")))
	c.run("kubectl wait node/node --for create --timeout %v", isolated.Stretch(time.Minute)) // kube-proxy does not wait long for it.
	c.start("kube-proxy --kubeconfig %s --hostname-override node --conntrack-max-per-core 0", config)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(rig.Run(t, "sh", "-c", `tail -n 15 "$0"/*/*/*.log; kubectl get pods,events; true`, c.path("logs")))
		}
	})
}

// awaitRollout waits until the pods of the latest version are ready, and no other is left.
func (c *cluster) awaitRollout() {
	c.t.Helper()
	for _, workload := range []string{"deployment/rouse-edge", "daemonset/rouse-host"} {
		c.run("kubectl rollout status %s --timeout %v", workload, isolated.Stretch(2*time.Minute))
	}
}
