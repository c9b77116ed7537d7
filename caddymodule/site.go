package caddymodule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/google/uuid"
	"golang.org/x/sync/singleflight"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/activator"
	"github.com/rouse-proxy/rouse/internal/retry"
	"github.com/rouse-proxy/rouse/preview"
)

func init() { caddy.RegisterModule(Site{}) }

// Site sends every request to one port of a named sandbox, waking it if need
// be. The port need not be public: the site's other handlers decide who gets in.
type Site struct {
	// The sandbox's name. Required. With placeholders, such as {http.request.host.labels.2}, each request names its own sandbox, and none is declared.
	Name string `json:"name,omitempty"`

	// The app's port. Required.
	Port int `json:"port,omitempty"`

	// The sandbox's workspace. Default: default.
	Workspace string `json:"workspace,omitempty"`

	// The body of an API request that creates the sandbox, if the sandbox is to be created when missing. The sandbox is
	// always persistent. The request's clocks, ports and services are also applied to a sandbox that exists, whose data is
	// never touched. The values in env take placeholders.
	Sandbox *sandbox.Request `json:"sandbox,omitempty"`

	// An image to pull and create the sandbox from, in place of a template.
	Image string `json:"image,omitempty"`

	// Whether to run the entry point of the image or template, if it has one.
	// Default: unless services are given.
	Entrypoint *bool `json:"entrypoint,omitempty"`

	// Whether a change of the image, the template or the size upgrades a sandbox that exists. It keeps only its volumes.
	Upgrade bool `json:"upgrade,omitempty"`

	app         *App
	life        context.Context
	declaration *control.Declaration
	found       *atomic.Pointer[uuid.UUID]
	finding     *singleflight.Group
	lobby       *activator.Lobby
	requests    prometheus.Counter
}

// CaddyModule implements caddy.Module.
func (Site) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.rouse_app", New: func() caddy.Module { return new(Site) }}
}

// Provision implements caddy.Provisioner.
func (s *Site) Provision(ctx caddy.Context) (err error) {
	s.life, s.found, s.finding = ctx, new(atomic.Pointer[uuid.UUID]), new(singleflight.Group)
	s.Workspace = strings.ToLower(cmp.Or(s.Workspace, control.DefaultWorkspace))
	if s.declaration, err = s.declareWhole(); err != nil {
		return err
	}
	if s.app, err = appOf(ctx); err != nil {
		return err
	}
	s.requests = s.app.edge.metrics.appRequests.WithLabelValues(s.Workspace, s.Name)
	if s.lobby = s.app.edge.gate.NewLobby(); s.declaration == nil {
		return nil
	}
	for _, other := range s.app.sites {
		if other.Workspace == s.Workspace && strings.EqualFold(other.Name, s.Name) && !reflect.DeepEqual(other.declaration, s.declaration) {
			return fmt.Errorf("the sandbox %s is declared twice, differently; declare it once, and give only its name and port elsewhere", s.Name)
		}
	}
	s.app.sites = append(s.app.sites, s)
	return nil
}

// declare checks the site, and returns its declaration if it has one.
func (s *Site) declare() (*control.Declaration, error) {
	name := s.Name
	if s.hasPlaceholder() {
		name = "any"
	}
	if err := cmp.Or(sandbox.CheckName("name", name), sandbox.CheckPort("port", s.Port), sandbox.CheckName("workspace", cmp.Or(s.Workspace, control.DefaultWorkspace))); err != nil {
		return nil, err
	}
	if s.Sandbox == nil && s.Image == "" {
		return nil, nil
	} else if s.hasPlaceholder() {
		return nil, errors.New("a name with a placeholder declares no sandbox, so it takes no option but workspace")
	}
	request := *cmp.Or(s.Sandbox, new(sandbox.Request))
	if s.Image != "" && request.Template != "" {
		return nil, errors.New("give a template or an image, not both")
	} else if s.Image != "" {
		request.Template = fmt.Sprintf("%.50s.%08x", s.Name, crc32.ChecksumIEEE([]byte(s.Image)))
	}
	byDefault := request.Entrypoint || request.Overrides.HasCommand() || request.Template != "" && request.FromSnapshot == "" && len(request.Services) == 0
	request.Entrypoint = *cmp.Or(s.Entrypoint, &byDefault)
	if !request.Entrypoint && request.Overrides.HasCommand() {
		return nil, errors.New("a command is for the entry point, which is off")
	}
	request.Name, request.Persistent = s.Name, new(true)
	// env goes in each service's environment, because the record shows that, and so a reload can tell what has changed.
	env, services := request.Env, request.Services
	if request.Entrypoint {
		services = append(slices.Clone(services), sandbox.Service{Name: sandbox.EntrypointService, Cmd: "the template's"})
	}
	request.Services, request.Env = nil, expandAll(env)
	for _, service := range services {
		service.Env = expandAll(env, service.Env)
		request.Services, request.Env = append(request.Services, service), nil
	}
	_, err := request.Spec(time.Now())
	return &control.Declaration{Workspace: s.Workspace, Request: request, Image: s.Image, Upgrade: s.Upgrade}, err
}

// declareWhole is declare for a block that has ended, so that no later line can add a service.
func (s *Site) declareWhole() (*control.Declaration, error) {
	declaration, err := s.declare()
	// If no service is listed, the sandbox keeps those that a deploy or the API has made.
	if err != nil || s.Sandbox == nil || len(s.Sandbox.Services) == 0 {
		return declaration, err
	}
	r := declaration.Request
	named := []string{cmp.Or(r.BeforeSleep, new(sandbox.Hook)).Service, cmp.Or(r.AfterWake, new(sandbox.Hook)).Service}
	for _, schedule := range *cmp.Or(r.Schedules, new([]sandbox.Schedule)) {
		named = append(named, schedule.Service)
	}
	for _, name := range named {
		if name != "" && !slices.ContainsFunc(r.Services, func(listed sandbox.Service) bool { return strings.EqualFold(listed.Name, name) }) {
			return nil, fmt.Errorf("a hook or a schedule names the service %q, which is not listed", name)
		}
	}
	return declaration, nil
}

func expandAll(envs ...map[string]string) (all map[string]string) {
	for _, env := range envs {
		for name, value := range env {
			if all == nil {
				all = map[string]string{}
			}
			all[name] = caddy.NewReplacer().ReplaceKnown(value, "")
		}
	}
	return all
}

// keepDeclaring makes the sandbox ahead of its first request, however long a host takes to come up.
func (s *Site) keepDeclaring() {
	for pauses, told := retry.Doubling(100*time.Millisecond, 30*time.Second), ""; ; {
		err := (<-s.lookUp()).Err
		if err == nil || s.life.Err() != nil {
			return
		}
		pause := pauses.NextBackOff()
		if sandbox.Is(err, sandbox.CodeNoHost) {
			pause = 250 * time.Millisecond // A host is about to come up.
			pauses.Reset()
		}
		if err.Error() != told {
			told = err.Error()
			s.app.log.Warn("a declared sandbox is not ready; trying again", "name", s.Name, "error", err)
		}
		if !retry.Pause(s.life, pause) {
			return
		}
	}
}

// lookUp finds or declares the sandbox. All waiting requests share one look-up, which goes on even if they give up.
func (s *Site) lookUp() <-chan singleflight.Result {
	return s.finding.DoChan("", func() (any, error) {
		if !s.app.edge.join() {
			return nil, shuttingDown()
		}
		defer s.app.edge.leave()
		// A reload must not fail the requests that are held for it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.life), time.Hour)
		defer cancel()
		var record sandbox.Record
		var err error
		if s.declaration != nil && s.life.Err() == nil {
			record, err = s.app.edge.service.Declare(ctx, *s.declaration)
		} else {
			record, err = s.app.edge.service.Live(ctx, s.Workspace, s.Name)
		}
		if record.ID != uuid.Nil {
			s.found.Store(&record.ID) // The sandbox can serve, even if a change to it has failed.
		}
		return nil, err
	})
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	if s.requests.Inc(); s.hasPlaceholder() {
		return s.app.proxyFor(s, w, r, s.findNamed)
	}
	return s.app.proxyFor(s, w, r, s.find)
}

func (s *Site) hasPlaceholder() bool { return strings.Contains(s.Name, "{") }

// findNamed finds the sandbox that a request's placeholders name. It takes no ID, so the site reaches only the names that its pattern allows.
func (s *Site) findNamed(r *preview.Request, stale bool) error {
	name := strings.ToLower(r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).ReplaceAll(s.Name, ""))
	if _, isID := sandbox.ParseID(name); isID || sandbox.CheckName("name", name) != nil {
		return sandbox.NotFound()
	}
	key, targets := [2]string{s.Workspace, name}, &s.app.edge.targets
	id, known := targets.Load(key)
	if !known || stale {
		targets.Delete(key)
		record, err := s.app.edge.service.Live(r.Context(), s.Workspace, name)
		if err != nil {
			return err
		}
		id = record.ID
		targets.Store(key, id)
	}
	r.Target, r.Name, r.ByOperator = preview.Target{ID: id.(uuid.UUID), Port: s.Port}, name, true
	return nil
}

func (s *Site) find(r *preview.Request, stale bool) error {
	if id := s.found.Load(); stale && id != nil && *id == r.Target.ID {
		s.found.CompareAndSwap(id, nil)
	}
	id := s.found.Load()
	if id == nil {
		leave, err := s.lobby.Enter()
		if err != nil {
			return err
		}
		defer leave()
		err = sandbox.Errorf(sandbox.CodeWaking, "the sandbox is still being created; try again shortly")
		select {
		case result := <-s.lookUp():
			err = cmp.Or(result.Err, err)
		case <-time.After(s.app.edge.gate.Hold()):
		case <-r.Context().Done():
		}
		if id = s.found.Load(); id == nil {
			return forVisitors(err)
		}
	}
	r.Target, r.Name, r.ByOperator = preview.Target{ID: *id, Port: s.Port}, s.Name, true
	return nil
}

// forVisitors replaces the error for a mistake in the operator's declaration, which a visitor would take
// for a fault in their own request.
func forVisitors(err error) error {
	if problem := sandbox.ProblemFor(err, ""); !problem.Retryable && problem.Code != sandbox.CodeNotFound {
		return sandbox.Errorf(sandbox.CodeFailed, "the app's sandbox could not be created; the server's log says why").Because(err)
	}
	return err
}

var (
	_ caddyhttp.MiddlewareHandler = (*Site)(nil)
	_ caddy.Provisioner           = (*Site)(nil)
)
