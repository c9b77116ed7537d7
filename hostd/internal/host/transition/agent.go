package transition

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/internal/agentapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/manifest"
)

// envChangesEnv restarts the services after an edit of the environment, since an agent restarts a service whose settings change.
const envChangesEnv = "ROUSE_ENV_CHANGES"

func agentConfig(i *instance.Instance, m manifest.Manifest) agentapi.Config {
	secrets, lost := i.Registry.OpenSecrets(&m)
	if len(lost) > 0 {
		line := fmt.Sprintf("the secrets %q are missing, because they were sealed with another host secret; set them again", lost)
		i.AddLogs([]sandbox.LogLine{{Time: time.Now().UTC(), Service: "secrets", Stream: "system", Line: line}})
	}
	config := agentapi.Config{Env: sandbox.Edited(m.Env, secrets, nil), Cwd: m.Cwd, Services: slices.Clone(m.Record.Services)}
	for n := 0; n < len(config.Services) && m.EnvChanges > 0; n++ {
		config.Services[n].Env = sandbox.MergeEnv(config.Services[n].Env, map[string]string{envChangesEnv: strconv.Itoa(m.EnvChanges)})
	}
	if m.Releases != nil {
		config.Releases = []string{}
	}
	for _, release := range m.Releases {
		config.Releases = append(config.Releases, release.Upload)
	}
	return config
}

// Configure tells the agent of a sandbox that has a machine which services to run, and which relays are open.
func Configure(ctx context.Context, t *instance.Turn) error { return ConfigureAs(ctx, t, t.Manifest()) }

// ConfigureAs is Configure with a manifest that is not yet the sandbox's.
func ConfigureAs(ctx context.Context, t *instance.Turn, m manifest.Manifest) error {
	config, r := agentConfig(t.Instance, m), t.Run()
	config.Switching = m.LastRelease > t.Manifest().LastRelease
	t.Relays.Opening.Lock()
	defer t.Relays.Opening.Unlock()
	config.Farewells = t.Relays.TakeFarewells()
	for _, open := range t.Relays.All() {
		config.Relays = append(config.Relays, open.ID)
	}
	ctx, cancel := r.Bind(ctx)
	defer cancel()
	r.Configurations.Add(1)
	defer r.Configurations.Add(1)
	err := t.Call(ctx, func(ctx context.Context) error { return r.Agent.Configure(ctx, config) })
	t.AgentOutdated.Store(err != nil)
	return err
}

// ApplySettings closes the relays that the record no longer allows, and brings a running guest's rates and agent up to date.
func ApplySettings(t *instance.Turn) error {
	record := t.Record()
	if t.Relays.CloseForbidden(record) {
		t.AgentOutdated.Store(true) // The agent closes the app's ends of those relays.
	}
	if record.State != sandbox.Running {
		return nil
	}
	if throttle(t); !t.AgentOutdated.Load() {
		return nil
	}
	return Configure(t.Life, t)
}

// runHook runs a hook, if there is one, and says how it failed. A transition goes on either way.
func runHook(ctx context.Context, t *instance.Turn, name string, hook sandbox.Hook) (failure string) {
	r := t.Run()
	if hook.Cmd == "" || r == nil || r.Paused() {
		return ""
	}
	ctx, unbind := r.Bind(ctx)
	defer unbind()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(hook.TimeoutSeconds)*time.Second+t.Registry.CallTimeout)
	defer cancel()
	var result sandbox.ExecResult
	exec, err := sandbox.Exec{Cmd: hook.Cmd, User: hook.User, Service: hook.Service, TimeoutSeconds: float64(hook.TimeoutSeconds)}.Resolved(t.Record().Services)
	if err == nil {
		result, err = r.Agent.Exec(ctx, exec)
	}
	switch {
	case err != nil:
		return fmt.Sprintf("%s could not be run: %.200v", name, err)
	case result.TimedOut:
		return fmt.Sprintf("%s was killed after %d s", name, hook.TimeoutSeconds)
	case result.ExitCode != 0:
		return strings.TrimSpace(fmt.Sprintf("%s ended with exit code %d\n%s", name, result.ExitCode, result.Stderr[max(0, len(result.Stderr)-500):]))
	}
	return ""
}

// noteHookFailure adds an event for a hook that has failed.
func noteHookFailure(t *instance.Turn, failure string) {
	if failure != "" {
		t.Set(t.Manifest(), instance.NoSave, instance.Event{Type: sandbox.EventHookFailed, Detail: failure})
	}
}
