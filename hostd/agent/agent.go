// Package agent is the first process of a guest. Every user process descends
// from it, and it serves the host's calls for commands, services, files and ports.
package agent

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/relay"
	"github.com/rouse-proxy/rouse/hostd/internal/releases"
)

// headStart is how long a boot's services have the CPU to themselves. Under gVisor a small server is often listening by
// then, but it starts more slowly if the agent and the host compete with it for the CPU.
const headStart = 14 * time.Millisecond

type agent struct {
	secret   atomic.Pointer[string]
	inVM     bool
	visitor  visitor
	children *children
	jobs     jobs
	watches  keptWatches
	logs     logBuffer
	releases releases.Store

	mu       sync.Mutex // guards all below
	defaults defaults
	services map[string]*service
	relays   map[string]*relay.End
	// settled is the list of releases that the guest's files are known to match.
	settled []string
	// pathChecks are by port, and start afresh whenever a service is added or changed.
	pathChecks map[int]*pathCheck
}

// Run serves the host. It returns only on failure.
func Run() error {
	if os.Args[0] == initHelper {
		return becomeInit()
	}
	boot, err := readBoot()
	if err != nil || os.Getpid() != 1 || boot.Secret == "" {
		return errors.Join(errors.New("this program runs only as the first process of a sandbox"), err)
	}
	a := &agent{visitor: gvisorVisitor, children: newChildren(), services: map[string]*service{}, relays: map[string]*relay.End{}, pathChecks: map[int]*pathCheck{}}
	a.secret.Store(&boot.Secret)
	a.releases = releases.Store{Root: "/", Dir: agentapi.ReleasesDir, Warn: func(text string) { a.logs.add(deployLog, "system", text) }}
	if diskGB, err := strconv.Atoi(os.Getenv(agentapi.DiskEnv)); err == nil {
		if err := bootVM(diskGB); err != nil {
			return err
		}
		a.inVM, a.visitor = true, vmVisitor()
	}
	if _ = a.apply(boot.Config); len(boot.Config.Services) > 0 {
		time.Sleep(headStart)
	}
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", sandbox.AgentPort))
	if err != nil {
		return err
	}
	go a.children.watch()
	a.forwardSignals()

	// The routes are built at the host's first call, because until then the CPU is better spent on starting the services.
	routes := sync.OnceValue(func() http.Handler {
		runtime.SetDefaultGOMAXPROCS()
		return a.handler()
	})
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { routes().ServeHTTP(w, r) }))
}

func readBoot() (boot agentapi.Boot, err error) {
	fd, err := strconv.Atoi(os.Getenv(agentapi.BootEnv))
	if err != nil {
		return agentapi.Boot{Secret: os.Getenv(agentapi.SecretEnv)}, nil
	}
	file := os.NewFile(uintptr(fd), "boot")
	defer file.Close()
	err = json.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)).Decode(&boot)
	return boot, err
}

// route serves one of the host's calls. It returns an error only if it has not begun its answer.
type route func(http.ResponseWriter, *http.Request) error

func (a *agent) handler() http.Handler {
	mux, uploads := http.NewServeMux(), uploads{&a.releases, a.syncVM}
	for pattern, serve := range map[string]route{
		"PUT /config":                      a.configure,
		"PUT /secret":                      a.rekey,
		"POST /inspect":                    a.inspect,
		"POST /ping":                       ping,
		"POST /logs":                       a.logs.serveLines,
		"POST /sync":                       func(http.ResponseWriter, *http.Request) error { unix.Sync(); return nil },
		"POST /shutdown":                   a.shutdown,
		"POST /exec":                       a.exec,
		"POST /exec/stream":                a.execStream,
		"POST /processes":                  a.startJob,
		"GET /processes":                   a.listJobs,
		"GET /processes/{pid}":             a.getJob,
		"DELETE /processes/{pid}":          a.signalJob,
		"PUT /processes/{pid}":             a.jobs.sendInput,
		"POST /fs/watches":                 a.watches.start,
		"GET /fs/watches":                  a.watches.take,
		"DELETE /fs/watches":               a.watches.stop,
		"DELETE /fs":                       asCaller(removeFile),
		"GET /fs/archive":                  asCaller(packFolder),
		"PUT /fs/archive":                  asCaller(uploads.unpackInFolder),
		"PUT /fs/release":                  uploads.uploadRelease,
		"POST /releases/{upload}":          uploads.planRelease,
		"GET /volumes":                     packVolumes,
		"PUT /volumes":                     restoreVolumes,
		"GET /fs/stat":                     asCaller(statFile),
		"GET /fs/dir":                      asCaller(listFolder),
		"POST /fs/dir":                     asCaller(makeFolder),
		"POST /fs/move":                    asCaller(moveFile),
		"CONNECT /streams/processes/{pid}": a.attach,
		"CONNECT /streams/watch":           a.watch,
		"GET /fs":                          asCaller(readFile),
		"PUT /fs":                          asCaller(writeFile),
		"POST /ports/{port}/ready":         a.awaitReady,
		"CONNECT /ports/{port}":            a.connect,
		"CONNECT /free-space":              lendFreeSpace,
		"CONNECT /relays/{id}":             a.joinRelay,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var err error = sandbox.Errorf(sandbox.CodeUnauthorized, "wrong agent secret")
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+*a.secret.Load())) == 1 {
				err = serve(w, r)
			}
			if err != nil {
				sandbox.ProblemFor(err, "").Write(w)
			}
		})
	}
	return mux
}

func ping(w http.ResponseWriter, _ *http.Request) error {
	return json.NewEncoder(w).Encode(sandbox.AgentFeatures)
}

// syncVM flushes what a command has written. The host syncs the disk next, but cannot see this kernel's cache.
func (a *agent) syncVM() {
	if a.inVM {
		unix.Sync()
	}
}

func (a *agent) configure(_ http.ResponseWriter, r *http.Request) error {
	var config agentapi.Config
	if err := json.NewDecoder(r.Body).Decode(&config); err != nil {
		return err
	}
	if a.inVM {
		if err := refreshVM(config.Now, config.Entropy); err != nil {
			return sandbox.Errorf(sandbox.CodeFailed, "%v", err)
		}
	}
	if err := a.apply(config); err != nil && config.Switching {
		return releaseError(err)
	}
	return nil
}

func (a *agent) rekey(_ http.ResponseWriter, r *http.Request) error {
	var secret string
	err := json.NewDecoder(r.Body).Decode(&secret)
	if err == nil {
		a.secret.Store(&secret)
	}
	return err
}

// deployLog is the service name under which the trouble with a release's files is logged.
const deployLog = "deploy"

// apply makes the guest match config. It returns an error if the files of a release could not be switched. It then
// starts the services all the same, unless config.Switching is set.
func (a *agent) apply(config agentapi.Config) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.defaults = defaults{config.Env, config.Cwd}
	if !a.inVM {
		gvisorMemoryKill() // The first call after a boot or a restore starts gVisor's watch on memory.
	}
	for id, end := range a.relays {
		if rest, ok := config.Farewells[id]; ok {
			end.Finish(rest)
		} else if !slices.Contains(config.Relays, id) {
			end.Close()
		}
	}
	if a.stopUnwanted(config.Services); config.Releases != nil && (a.settled == nil || !slices.Equal(a.settled, config.Releases)) {
		if a.settled, err = nil, a.releases.Settle(config.Releases); err != nil {
			a.logs.add(deployLog, "system", err.Error())
		} else {
			a.settled = config.Releases
		}
		a.syncVM()
	}
	if err == nil || !config.Switching {
		a.runServices(config.Services)
	}
	return err
}

func (a *agent) inspect(w http.ResponseWriter, _ *http.Request) error {
	inside := sandbox.Inside{Listening: portsOf(listeners()), Services: map[string]sandbox.ServiceStatus{}}
	if disk := new(unix.Statfs_t); unix.Statfs("/", disk) == nil {
		inside.DiskBytes, inside.DiskUsedBytes = int64(disk.Blocks)*disk.Bsize, int64(disk.Blocks-disk.Bfree)*disk.Bsize
	}
	a.mu.Lock()
	for name, s := range a.services {
		inside.Services[name] = s.currentStatus()
	}
	a.mu.Unlock()
	return json.NewEncoder(w).Encode(inside)
}

func (a *agent) shutdown(_ http.ResponseWriter, r *http.Request) error {
	// Services with their own way to stop go first. The others are not signalled one by one as well as with every
	// process, because many programs take a second SIGTERM as the order to quit without saving.
	a.mu.Lock()
	a.stopServices(func(s sandbox.Service) bool {
		return s.StopSignal != "" || s.StopTimeoutSeconds != 0 || s.IsProcessOne()
	})
	a.mu.Unlock()
	ctx, cancel := context.WithTimeout(r.Context(), sandbox.DefaultStopTimeout)
	defer cancel()
	a.children.refuseNew()
	_ = unix.Kill(-1, unix.SIGTERM) // Fails only if there is no other process.
	if a.children.awaitNone(ctx); ctx.Err() == nil {
		// Waiting for the services' supervisors puts the services' last lines in the log, for the host to collect.
		a.mu.Lock()
		a.runServices(nil)
		a.mu.Unlock()
	}
	unix.Sync()
	return nil
}
