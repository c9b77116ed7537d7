package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// refusals are the parts of a file that Rouse cannot honour. They are collected so that one error names them all.
type refusals []string

func (r *refusals) add(key, format string, args ...any) {
	*r = append(*r, key+": "+fmt.Sprintf(format, args...))
}

func (r *refusals) err() error {
	if len(*r) == 0 {
		return nil
	}
	return fmt.Errorf("no sandbox was changed, because Rouse cannot honour:\n  %s", strings.Join(slices.Compact(slices.Sorted(slices.Values(*r))), "\n  "))
}

func keyOf(service types.ServiceConfig, key string) string {
	return "services." + service.Name + "." + key
}

// checkProject refuses all that can be refused without the images. unknown are the keys that are not among honouredKeys.
func checkProject(project *types.Project, unknown []loader.UnsupportedAttribute) error {
	var refused refusals
	for _, key := range unknown {
		isOff := slices.ContainsFunc(project.DisabledServiceNames(), func(name string) bool { return strings.HasPrefix(key.Path.String(), "services."+name+".") })
		if !isOff {
			refused.add(strings.ReplaceAll(key.Path.String(), ".[]", ""), "%s", adviceFor(key.Path.Last()))
		}
	}
	if project.Name == "none" {
		refused.add("name", "none means no network; give the project another name")
	}
	checkVolumes(project, &refused)
	for _, service := range project.Services {
		checkAmongPeers(project, service, &refused)
		checkRunning(service, &refused)
		if _, err := portsOf(project, service, nil); err != nil {
			refused = append(refused, strings.Split(err.Error(), "\n")...)
		}
	}
	return refused.err()
}

// checkAmongPeers checks how a service is named, reached and waited for.
func checkAmongPeers(project *types.Project, service types.ServiceConfig, refused *refusals) {
	key := "services." + service.Name
	if err := sandbox.CheckName("its sandbox's name", sandboxName(project.Name, service.Name)); err != nil {
		refused.add(key, "%v", err)
	} else if strings.Contains(service.Name, ".") {
		refused.add(key, "the other services could not look up a name with a dot")
	} else if strings.HasPrefix(service.Name, "x-") {
		refused.add(key, "a name that starts with x- is for an extension")
	}
	for _, other := range project.Services {
		sharesNetwork := slices.ContainsFunc(slices.Collect(maps.Keys(service.Networks)), func(name string) bool { _, in := other.Networks[name]; return in })
		switch {
		case other.Name <= service.Name:
		case strings.EqualFold(other.Name, service.Name):
			refused.add(key, "its name differs from %s only in letter case", other.Name)
		case !sharesNetwork && service.NetworkMode+other.NetworkMode == "":
			refused.add(keyOf(service, "networks"), "a project is one network, so it cannot be kept apart from %s", other.Name)
		}
	}
	for name, dependency := range service.DependsOn {
		if dependency.Condition == types.ServiceConditionCompletedSuccessfully {
			refused.add(keyOf(service, "depends_on."+name+".condition"), "services always restart; run a one-off command with `rouse sandbox exec --service entrypoint`")
		}
		if dependency.Restart && len(service.Links) == 0 {
			refused.add(keyOf(service, "depends_on."+name+".restart"), "a service is restarted only when it changes itself")
		}
	}
}

// checkRunning checks the values that say how a service starts and ends.
func checkRunning(service types.ServiceConfig, refused *refusals) {
	if !slices.Contains([]string{"", types.RestartPolicyAlways, types.RestartPolicyUnlessStopped}, service.Restart) {
		refused.add(keyOf(service, "restart"), "services always restart, so it must be always or unless-stopped, not %q", service.Restart)
	}
	if !slices.Contains([]string{"", types.PullPolicyMissing, types.PullPolicyAlways, types.PullPolicyNever}, service.PullPolicy) {
		refused.add(keyOf(service, "pull_policy"), "must be missing, always or never, not %q", service.PullPolicy)
	}
	if err := (sandbox.ServiceSettings{StopTimeoutSeconds: stopSeconds(service)}).Check(""); err != nil {
		refused.add(keyOf(service, "stop_grace_period"), "%v", err)
	}
	cpu, memoryMB := sizeOf(service)
	for key, request := range map[string]sandbox.Request{"cpus": {CPU: cpu}, "mem_limit": {MemoryMB: memoryMB}} {
		if _, err := specOf(request); err != nil {
			refused.add(keyOf(service, key), "%v", err)
		}
	}
	for name := range service.Labels {
		if strings.HasPrefix(name, markPrefix) {
			refused.add(keyOf(service, "labels."+name), "names that start with %s are Rouse's own", markPrefix)
		}
	}
}
