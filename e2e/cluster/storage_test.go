package cluster

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// storage is SeaweedFS, and the door through which hosts reach it.
type storage struct {
	t      *testing.T
	direct *rig.Client
	url    string
	down   atomic.Bool
	// traps see each request first.
	traps sync.Map // *func(*http.Request) to nothing
}

func startStorage(t *testing.T, ip string, n int) *storage {
	port := func(i int) int { return 9300 + 10*n + i }
	weed := rig.Start(t, nil, rig.Path(weedProgram), "server", "-dir", t.TempDir(), "-ip", "127.0.0.1", "-s3", "-s3.iam=false", "-s3.port.iceberg=0",
		"-master.telemetry=false", "-master.raftHashicorp", "-master.electionTimeout=200ms", "-master.heartbeatInterval=100ms",
		"-master.volumeSizeLimitMB=4096", "-volume.max=32", "-volume.minFreeSpace=0",
		fmt.Sprint("-master.port=", port(0)), fmt.Sprint("-volume.port=", port(1)), fmt.Sprint("-filer.port=", port(2)), fmt.Sprint("-s3.port=", port(3)),
		"-filer.localSocket=/run/filer"+ip, "-s3.localSocket=/run/s3"+ip)
	t.Cleanup(func() {
		weed.Signal(syscall.SIGKILL)
		for i, part := range []string{"master", "volume", "filer", "s3"} {
			_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-1%d.sock", part, port(i))) // No flag moves these.
		}
	})
	s := &storage{t: t, direct: rig.NewClient(t, fmt.Sprint("127.0.0.1:", port(3)))}
	rig.Eventually(t, "SeaweedFS stores an object", func() bool {
		s.call("PUT", "", "")
		return s.call("PUT", "/ready", strings.Repeat("x", 1<<16)).Status == http.StatusOK
	})

	listener, err := net.Listen("tcp", ip+":0")
	rig.Must(t, err)
	s.url = fmt.Sprintf("s3://rouse?region=test&use_path_style=true&endpoint=http://%s", listener.Addr())
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.direct.Address})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	door := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for trap := range s.traps.Range {
			(*trap.(*func(*http.Request)))(r)
		}
		if s.down.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	})}
	go func() { _ = door.Serve(listener) }()
	t.Cleanup(func() { _ = door.Close() })
	return s
}

func (s *storage) call(method, path, body string) rig.Reply {
	return s.direct.Do(s.direct.Request(method, "http://"+s.direct.Address+"/rouse"+path, strings.NewReader(body)))
}

// keys lists the objects under a prefix.
func (s *storage) keys(prefix string) []string {
	var list struct {
		Keys []string `xml:"Contents>Key"`
	}
	rig.Must(s.t, xml.Unmarshal([]byte(s.call("GET", "?list-type=2&prefix=v1/"+prefix, "").Want(200).Body), &list))
	return list.Keys
}

// damage flips a bit in the bundle under a prefix.
func (s *storage) damage(prefix string) {
	var keys []string
	rig.Eventually(s.t, prefix+" has one bundle", func() bool {
		keys = slices.DeleteFunc(s.keys(prefix), func(key string) bool { return strings.HasSuffix(key, ".json") })
		return len(keys) == 1
	})
	bundle := []byte(s.call("GET", "/"+keys[0], "").Want(200).Body)
	bundle[len(bundle)/2] ^= 1
	s.call("PUT", "/"+keys[0], string(bundle)).Want(200)
}

// during runs strike inside the next transfer of one of a sandbox's bundles, and returns a function that waits for that.
func (s *storage) during(method, id string, strike func()) (await func()) {
	var begun, struck atomic.Bool
	s.traps.Store(new(func(r *http.Request) {
		if r.Method == method && strings.Contains(r.URL.Path, "/sandboxes/"+id) && begun.CompareAndSwap(false, true) {
			start, _ := io.ReadAll(io.LimitReader(r.Body, 4096))
			r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(start), r.Body))
			strike()
			struck.Store(true)
		}
	}), nil)
	return func() { rig.Eventually(s.t, "a bundle is in transfer", struck.Load) }
}

// hold keeps the next download of a sandbox's bundle waiting until release is called. await waits for it to begin.
func (s *storage) hold(id string) (await, release func()) {
	var begun atomic.Bool
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	s.t.Cleanup(release)
	s.during("GET", id, func() { begun.Store(true); <-released })
	return func() { rig.Eventually(s.t, "a bundle is being fetched", begun.Load) }, release
}
