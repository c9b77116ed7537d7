package compose

import (
	"testing"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func TestOneErrorNamesEveryKeyThatCannotBeHonoured(t *testing.T) {
	_, err := sourceOf(t, "compose.yaml", `
x-rouse: {}
services:
  web:
    build: .
    container_name: web
    privileged: true
    restart: on-failure
    pull_policy: daily
    stop_grace_period: 2m
    mem_limit: 10m
    cpus: 0.01
    deploy: {replicas: 1}
    labels: {rouse.compose.project: other}
    x-rouse: {idle: 1}
    ports: ["53:53/udp", {target: 81, mode: host}, {target: 82, x-rouse: {visible: yes}}]
    expose: [54/udp]
    volumes: [./src:/src, "data:/data:ro", {type: tmpfs, target: /run}]
    networks: {front: {aliases: [www]}}
    depends_on: {db: {condition: service_completed_successfully, restart: true}}
  db: {image: app, volumes: [data:/data], secrets: [key], ports: [1021]}
  a.b: {image: app}
  DB: {image: app}
  x-hidden: {image: app, privileged: true}
networks: {front: {internal: true}}
volumes: {data: {external: true}, far: {driver: nfs}}
secrets: {key: {environment: KEY}}
`).load(t.Context())
	for _, key := range []string{
		"x-rouse:", "secrets:", "volumes.data.external:", "volumes.far.driver:", "networks.front.internal:", "services.a.b:", "services.DB:", "services.x-hidden:",
		"services.db.secrets:", "services.db.networks:", "services.db.ports:",
	} {
		mentions(t, err, "\n  "+key)
	}
	for _, key := range []string{
		"build:", "container_name:", "privileged:", "restart:", "pull_policy:", "stop_grace_period:", "mem_limit:", "cpus:", "deploy.replicas:", "x-rouse:",
		"labels.rouse.compose.project:", "ports: port 53", "ports: port 81", "ports: port 82", "expose:", "volumes: /src is a bind mount", "volumes.read_only:",
		"volumes: /run has the type tmpfs", "volumes: data is also mounted by db", "networks.front.aliases:", "depends_on.db.condition:", "depends_on.db.restart:",
	} {
		mentions(t, err, "\n  services.web."+key)
	}
}

func TestWhatHasNoEffectIsNotRefused(t *testing.T) {
	plans := plansOf(t, `
version: "3.9"
x-common: &common {image: app, restart: unless-stopped, networks: [back], pull_policy: if_not_present}
services:
  web: {<<: *common, volumes: [/cache, data:/data:rw]}
  other: {extends: web, volumes: !reset []}
  debug: {profiles: [debug], build: ., privileged: true}
networks: {back: }
volumes: {data: {driver: local}}
`, stack{}, Options{})
	equal(t, "the services", len(plans), 2)
}

func TestRefusalsThatNeedTheImage(t *testing.T) {
	_, err := translate(t, sourceOf(t, "compose.yaml", `
services:
  idle: {image: plain}
  cleared: {image: full, entrypoint: []}
  db: {image: app}
  web: {image: app, depends_on: {db: {condition: service_healthy}}}
`), stack{}, Options{})
	mentions(t, err, "services.idle: it has nothing to run", "services.cleared: it has nothing to run", "services.web.depends_on.db.condition: db has no healthcheck")
}

func TestAVolumeStaysWhereItsDataIs(t *testing.T) {
	existing := stack{sandboxes: []rouse.SandboxInfo{{Name: "shop-db", Metadata: map[string]string{serviceMark: "db", volumeMark + "data": "/data"}}}}
	for _, services := range []string{"db: {image: app, volumes: [data:/moved]}", "db: {image: app, volumes: [fresh:/data]}", "renamed: {image: app, volumes: [data:/data]}"} {
		_, err := translate(t, sourceOf(t, "compose.yaml", "{volumes: {data: {}, fresh: {}}, services: {"+services+"}}"), existing, Options{})
		mentions(t, err, "the volume data is at /data in shop-db")
	}
	equal(t, "a volume that left the file", plansOf(t, "services: {db: {image: app}}", existing, Options{})[0].spec.Volumes, []string{"/data"})
}

func TestBadOptionsAreRefusedFirst(t *testing.T) {
	mentions(t, Options{Subdomain: new("pr_1")}.check(), "subdomain must be")
	mentions(t, Options{IdleSeconds: new(-1)}.check(), "idle_timeout_seconds")
	mentions(t, Options{Metadata: map[string]string{projectMark: "other"}}.check(), "--metadata")
}
