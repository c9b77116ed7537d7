package compose

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

func describePorts(plans ...plan) string {
	var all []string
	for _, p := range plans {
		for _, port := range p.spec.Ports {
			all = append(all, strings.TrimSpace(fmt.Sprintln(port.Port, port.Protocol, port.Visibility, strings.Join(port.Addresses(), " "))))
		}
	}
	return strings.Join(all, ", ")
}

func TestOnlyWebPortsArePublicByThemselves(t *testing.T) {
	for keys, want := range map[string]string{
		`image: app, ports: ["80:8080"]`:                                                        "8080 http public",
		`image: app, ports: ["0.0.0.0:80:8080", "81:8080"]`:                                     "8080 http public",
		`image: app, ports: ["127.0.0.1:80:8080"]`:                                              "8080 http private",
		`image: app, ports: ["10.0.0.5:80:8080"]`:                                               "8080 http private",
		`image: app, ports: ["8080:5432", "9200:9200"]`:                                         "5432 tcp private, 9200 tcp private",
		`image: app, ports: [{target: 9000, app_protocol: HTTP}]`:                               "9000 http public",
		`image: app, ports: [{target: 9000, app_protocol: grpc}]`:                               "9000 h2c public",
		`image: app, ports: [{target: 8080, app_protocol: postgresql}]`:                         "8080 tcp private",
		`image: full, expose: [80, 7000-7001/tcp]`:                                              "80 tcp private, 5432 tcp private, 7000 tcp private, 7001 tcp private",
		`image: app, expose: [80], ports: [80]`:                                                 "80 http public",
		`image: app, ports: [{target: 80, x-rouse: {visibility: private}}]`:                     "80 http private",
		`image: full, ports: [{target: 5432, x-rouse: {visibility: public, edge_port: 20000}}]`: "5432 tcp public edge_port:20000",
	} {
		equal(t, keys, describePorts(plansOf(t, "services: {a: {"+keys+"}}", stack{}, Options{})...), want)
	}
	backend := plansOf(t, "services: {db: {image: app, ports: [8000]}, web: {image: app, depends_on: [db]}}", stack{}, Options{})
	equal(t, "a backend on a web port", describePorts(backend...), "8000 tcp private")
}

func TestAccessFlagsLastUntilTheyAreGivenAgain(t *testing.T) {
	const file = "services: {web: {image: app, ports: [80, {target: 22, x-rouse: {visibility: public, edge_port: -1}}]}}"
	private := stack{sandboxes: []rouse.SandboxInfo{{
		Metadata: map[string]string{serviceMark: "web"}, Ports: []rouse.PortState{{Port: 80, Protocol: "http", Visibility: "private", Subdomain: "pr-1"}},
	}}}
	for want, plans := range map[string][]plan{
		"22 tcp private, 80 http private subdomain:pr-2": plansOf(t, file, stack{}, Options{Private: new(true), Subdomain: new("pr-2")}),
		"22 tcp private, 80 http private subdomain:pr-1": plansOf(t, file, private, Options{}),
		"22 tcp public, 80 http public":                  plansOf(t, file, private, Options{Private: new(false), Subdomain: new("")}),
	} {
		equal(t, "the ports", describePorts(plans...), want)
	}
}

func TestASubdomainNeedsOnePort(t *testing.T) {
	o := Options{Subdomain: new("pr-1")}
	plans := plansOf(t, `services: {web: {image: app, ports: [80, "127.0.0.1:8080:8080"]}}`, stack{}, o)
	equal(t, "of two, the public one", describePorts(plans...), "80 http public subdomain:pr-1, 8080 http private")
	for ports, mention := range map[string]string{"[5432]": "needs a published HTTP port", "[80, 8080]": "there are web:80, web:8080"} {
		_, err := translate(t, sourceOf(t, "compose.yaml", "services: {web: {image: app, ports: "+ports+"}}"), stack{}, o)
		mentions(t, err, mention)
	}
}
