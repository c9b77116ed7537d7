package compose

import (
	"strings"
	"testing"
	"time"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

func TestAServiceBecomesASandbox(t *testing.T) {
	p := plansOf(t, `
services:
  db:
    image: full
    command: run --name "a b"
    environment: {A: 1, EMPTY: ""}
    user: "70:70"
    working_dir: /work
    stop_signal: SIGQUIT
    stop_grace_period: 1500ms
    deploy: {resources: {limits: {memory: 1g, cpus: "0.1"}}}
    labels: [team=shop]
    volumes: [data:/data/, /cache]
    healthcheck: {test: [CMD, probe, "it's up"], interval: 10s, retries: 9, start_period: 30s, timeout: 2s}
volumes: {data: }
`, stack{}, Options{Metadata: map[string]string{"commit": "abc"}})[0]
	equal(t, "the entry point", p.entrypoint(), sandbox.Service{
		Name: "entrypoint", Cmd: "exec init run --name 'a b'", Cwd: "/work", Env: map[string]string{"A": "1", "EMPTY": ""},
		ServiceSettings: sandbox.ServiceSettings{User: "70:70", StopSignal: "SIGQUIT", StopTimeoutSeconds: 2, ReadyCmd: `exec probe 'it'\''s up'`, PIDNamespace: "private"},
	})
	equal(t, "the sandbox", []any{p.spec.Name, p.spec.Network, p.spec.CPU, p.spec.MemoryMB}, []any{"shop-db", "shop", 0.1, 1024})
	equal(t, "the volumes", p.spec.Volumes, []string{"/cache", "/data", "/image"})
	equal(t, "the metadata", p.spec.Metadata, map[string]string{"team": "shop", "commit": "abc", projectMark: "shop", serviceMark: "db", volumeMark + "data": "/data"})
	equal(t, "the patience", p.patience, patience{total: 2 * time.Minute, perCheck: 2 * time.Second, isStated: true})
	check := healthcheckOf(p)
	equal(t, "the check, which needs no shell", append([]string{check.Cmd, check.Command}, check.Args...), []string{"", "probe", "it's up"})
}

func TestTheFileOverridesTheImageAsInDocker(t *testing.T) {
	for keys, want := range map[string][3]string{
		"":                              {"exec init run -x", "check", "private"},
		"command: [other]":              {"exec init other", "check", "private"},
		"command: []":                   {"exec init", "check", "private"},
		"entrypoint: [own]":             {"exec own", "check", "private"},
		"entrypoint: own, command: a b": {"exec own a b", "check", "private"},
		"entrypoint: [], command: [a]":  {"exec a", "check", "private"},
		"init: true":                    {"exec init run -x", "check", ""},
		"healthcheck: {interval: 1s}":   {"exec init run -x", "check", "private"},
		"healthcheck: {test: a || b}":   {"exec init run -x", "a || b", "private"},
		"healthcheck: {disable: true}":  {"exec init run -x", "none", "private"},
		`healthcheck: {test: ["NONE"]}`: {"exec init run -x", "none", "private"},
	} {
		service := plansOf(t, "services: {db: {image: full, "+keys+"}}", stack{}, Options{})[0].entrypoint()
		equal(t, keys, [3]string{service.Cmd, service.ReadyCmd, service.PIDNamespace}, want)
	}
}

func TestServicesStartAfterTheirDependencies(t *testing.T) {
	var order []string
	for _, p := range plansOf(t, `
services:
  a: {image: app, depends_on: {z: {condition: service_healthy}, m: {condition: service_started}, off: {condition: service_started, required: false}}}
  b: {image: app}
  m: {image: app, depends_on: [z]}
  z: {image: full}
  off: {image: app, profiles: [extra]}
`, stack{}, Options{}) {
		order = append(order, p.service+":"+strings.Join(p.needsHealthy, ","))
	}
	equal(t, "the order", order, []string{"z:", "m:", "a:z", "b:"})
}

func TestEachImageHasItsOwnTemplate(t *testing.T) {
	for image, want := range map[string]string{"base": "base", "web:latest": "web", "postgres:17.2": "postgres-17.2"} {
		equal(t, image, templateName(image), want)
	}
	seen := map[string]bool{}
	for _, image := range []string{
		"web:v1", "web:V1", "team/web:v1", "registry.example.com:5000/team/web:v1", "web@sha256:" + strings.Repeat("a", 64),
		"web@sha256:" + strings.Repeat("b", 64), "web:" + strings.Repeat("a", 100), "web:" + strings.Repeat("a", 101),
	} {
		name := templateName(image)
		if err := sandbox.CheckName(image, name); err != nil || seen[name] || !strings.HasPrefix(name, "web") {
			t.Errorf("%s has the template %s: %v", image, name, err)
		}
		seen[name] = true
	}
}
