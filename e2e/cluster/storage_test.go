package cluster

import (
	"bytes"
	"cmp"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

// storage is SeaweedFS, and the door through which hosts reach it.
type storage struct {
	*rig.Bucket
	t    *testing.T
	url  string
	down atomic.Bool
	// traps see each request first.
	traps sync.Map // *func(*http.Request) to nothing
}

func startStorage(t *testing.T, ip string, n int) *storage {
	s := &storage{Bucket: rig.StartBucket(t, n), t: t}
	listener, err := net.Listen("tcp", ip+":0")
	rig.Must(t, err)
	s.url = rig.BucketURL(listener.Addr().String())
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Address})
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

// keys lists the objects under a prefix.
func (s *storage) keys(prefix string) []string { return slices.Sorted(maps.Keys(s.Objects(prefix))) }

// damage flips a bit in the largest object under a prefix.
func (s *storage) damage(prefix string) {
	var keys []string
	rig.Eventually(s.t, prefix+" has one bundle", func() bool {
		sizes := s.Objects(prefix)
		keys = slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
		isBundle := regexp.MustCompile(`/[^./]+(\.chunks)?(\.aes)?$`).MatchString
		return len(slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !isBundle(key) })) == 1
	})
	bundle := []byte(s.Call("GET", "/"+keys[0], "").Want(200).Body)
	bundle[len(bundle)/2] ^= 1
	s.Call("PUT", "/"+keys[0], string(bundle)).Want(200)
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
