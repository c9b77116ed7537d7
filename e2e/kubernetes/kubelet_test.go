package kubernetes

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/internal/isolated"
	"github.com/rouse-proxy/rouse/internal/retry"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestKubeletRunsTheChart(t *testing.T) {
	version := os.Getenv("ROUSE_TEST_IMAGES")
	if version == "" {
		t.Skip("NOT RUN: a kubelet changes the whole machine; see `make test-kubernetes`")
	}
	began := time.Now()
	step := func(done string) { t.Logf("after %v: %s", time.Since(began).Round(time.Second), done) }
	c := startAPIServer(t)
	step("the API server is ready")
	c.start("redis-server --bind %s --protected-mode no --dir %s", nodeIP, c.dir)
	bucket := rig.BucketURL(nodeIP + ":9000")
	values := c.write("values.json", `{"redis": "redis://%s:6379", "apiKey": %q, "probeTimeoutSeconds": %d, "storage": {"url": %q, "accessKeyId": "test", "secretAccessKey": "test"},
		"edge": {"hold": "%v", "hostLease": "%[5]v"}, "host": {"dir": %q, "flags": ["--runtime-timeout=%[5]v", "--egress-deny=0.0.0.0/0"], "env": [{"name": "AWS_EC2_METADATA_DISABLED", "value": "true"}]}}`,
		nodeIP, rig.Key, isolated.Stretch(5*time.Second)/time.Second, bucket, isolated.Stretch(time.Minute), c.path("host"))
	c.helm("--values " + values)
	// The cluster has no DNS, and a pod on the node's network has the node's /etc/hosts.
	edges := c.run("kubectl get service rouse-cluster --output jsonpath={.spec.clusterIP}")
	c.run("mount --bind %s /etc/hosts", c.write("hosts", "127.0.0.1 localhost\n%s rouse-cluster.%s.svc\n", edges, namespace))
	serveBucket(t)
	c.startNode(version)
	step("the node has started")
	c.awaitRollout()
	step("the pods are ready")

	api := rig.NewClient(t, c.run("kubectl get service rouse --output jsonpath={.spec.clusterIP}")+":80")
	api.AwaitHealthy()
	s := api.CreateApp(`"memory_mb": 128`)
	s.Get("/count").WantBody("1")
	s.Act("hibernate")
	s.Get("/count").WantBody("2").WantWake("hibernated")
	step("a request has woken a sandbox")

	before, pods := s.Record(), c.run("kubectl get pods --output name")
	stop := keepWriting(t, s)
	for image := range strings.FieldsSeq(c.run("ctr --namespace k8s.io images list --quiet")) {
		if name, ours := strings.CutSuffix(image, ":"+version); ours {
			c.run("ctr --namespace k8s.io images tag %s %s:next", image, name)
		}
	}
	c.helm("--set images.tag=next --values " + values)
	c.awaitRollout()
	rig.Eventually(t, "every pod is new", func() bool {
		return !slices.ContainsFunc(strings.Fields(c.run("kubectl get pods --output name")), func(pod string) bool { return strings.Contains(pods, pod) })
	})
	step("upgraded: " + stop())
	if after := s.Record(); after.Epoch != before.Epoch || after.Host != before.Host {
		t.Errorf("the sandbox did not run on: it was %+v, and is %+v", before, after)
	}

	count, _ := strconv.Atoi(s.Get("/count").Want(200).Body)
	c.startSecondHost(edges, bucket)
	rig.Eventually(t, "the new pod has its guard", func() bool {
		return strings.Contains(c.run("kubectl get pods --field-selector status.phase=Running"), "-guard")
	})
	// The edges have no other node to go to.
	c.run("kubectl drain node --ignore-daemonsets --pod-selector app.kubernetes.io/component!=edge --timeout %v", isolated.Stretch(3*time.Minute))
	if after := s.Record(); after.Host == before.Host {
		t.Errorf("kubectl drain has ended, and the sandbox is still on the node: %+v", after)
	}
	s.Get("/count").WantBody(strconv.Itoa(count + 1))
	c.run("kubectl uncordon node")
	rig.Eventually(t, "the host is back in use", func() bool {
		return strings.Contains(api.API("GET", "/v1/hosts/"+before.Host, "").Body, `"state":"alive"`)
	})
	s.API("DELETE", "", "").Want(204)
	step("the node was drained, and is back in use")
}

// serveBucket puts object storage on the node's address.
func serveBucket(t *testing.T) {
	listener, err := net.Listen("tcp", nodeIP+":9000")
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: rig.StartBucket(t, 0).Address})
	go func() { _ = http.Serve(listener, proxy) }()
}

// startSecondHost runs a host outside Kubernetes, which stands for that of another node.
func (c *cluster) startSecondHost(edges, bucket string) {
	for name, content := range c.secret("rouse-host-tls") {
		c.write("tls/"+name, "%s", content)
	}
	rig.Start(c.t, append([]string{"ROUSE_HOST_SECRET=" + string(c.secret("rouse")["host-secret"])}, rig.StorageEnv...), rig.Path("bin/rouse-hostd"), append(rig.HostFlags(),
		"--dir", c.path("second"), "--tls", c.path("tls"), "--listen", nodeIP+":7072", "--control", "https://"+edges+":7070", "--storage", bucket, "--egress-deny", "0.0.0.0/0")...,
	).AwaitOutput("registered with the control API")
}

// keepWriting sends numbered writes until stop is called, which makes one more and describes them.
func keepWriting(t *testing.T, s *rig.Sandbox) (stop func() string) {
	var ledger rig.Ledger
	var taken, refused int
	write := func() rig.Reply {
		reply := s.Post(ledger.Next(), "")
		if reply.Err != nil || reply.Status != http.StatusOK {
			refused++
			t.Logf("a write was refused: %v", reply)
		} else if keptMemory, err := ledger.Check(reply.Body); err != nil || !keptMemory && taken > 0 {
			t.Errorf("the app kept its memory: %t; %v", keptMemory, err)
		} else {
			taken++
		}
		return reply
	}
	end := sync.OnceFunc(retry.Every(isolated.Stretch(100*time.Millisecond), func() { write() }))
	t.Cleanup(end)
	return func() string {
		end()
		write().Want(http.StatusOK)
		return fmt.Sprintf("%d writes were acknowledged, and %d refused", taken, refused)
	}
}
