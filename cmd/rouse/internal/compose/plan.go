package compose

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// plan is what one service's sandbox should be.
type plan struct {
	service    string
	templateID string
	// spec has one service, the entry point. The file's environment is that service's, since a sandbox's own cannot lose a variable.
	spec sandbox.Spec
	// needsHealthy names the services that must be ready before this one starts.
	needsHealthy []string
	patience     patience
}

func (p plan) entrypoint() sandbox.Service { return p.spec.Services[0] }

// folders returns the folders that Docker makes if the image lacks them.
func (p plan) folders() []string {
	folders := slices.Clone(p.spec.Volumes)
	if cwd := p.entrypoint().Cwd; cwd != "" {
		folders = append(folders, cwd)
	}
	return folders
}

// specOf checks and normalises a request as the server will, so that the result can be compared with a sandbox's record.
func specOf(request sandbox.Request) (sandbox.Spec, error) { return request.Spec(time.Now()) }

// planProject returns a plan for each service, after those on which it depends. templates has each image's template.
func planProject(project *types.Project, templates map[string]sandbox.Template, existing stack, o Options) ([]plan, error) {
	var plans []plan
	var refused refusals
	for _, service := range inStartOrder(project) {
		checkVolumesStay(service, existing, &refused)
		p, err := planService(project, service, templates[service.Image], existing, o)
		if err != nil {
			refused.add("services."+service.Name, "%v", err)
			continue
		}
		for _, earlier := range plans {
			if slices.Contains(p.needsHealthy, earlier.service) && !earlier.entrypoint().HasReadyCmd() {
				refused.add(keyOf(service, "depends_on."+earlier.service+".condition"), "%s has no healthcheck, in the file or in its image", earlier.service)
			}
		}
		plans = append(plans, p)
	}
	if err := refused.err(); err != nil {
		return nil, err
	}
	if o.Subdomain == nil {
		keepSubdomains(plans, existing)
	} else if *o.Subdomain != "" {
		if err := giveSubdomain(plans, *o.Subdomain); err != nil {
			return nil, err
		}
	}
	if *cmp.Or(o.Private, new(existing.isPrivate())) {
		makePrivate(plans)
	}
	return plans, nil
}

// inStartOrder sorts the services by name, but with each after its dependencies. The loader has refused cycles.
func inStartOrder(project *types.Project) (ordered []types.ServiceConfig) {
	seen := map[string]bool{}
	var visit func(names []string)
	visit = func(names []string) {
		for _, name := range names {
			if service, isOn := project.Services[name]; isOn && !seen[name] {
				seen[name] = true
				visit(slices.Sorted(maps.Keys(service.DependsOn)))
				ordered = append(ordered, service)
			}
		}
	}
	visit(project.ServiceNames())
	return ordered
}

func planService(project *types.Project, service types.ServiceConfig, template sandbox.Template, existing stack, o Options) (plan, error) {
	p := plan{service: service.Name, templateID: template.ID, patience: patienceFor(service.HealthCheck, o.WaitSeconds)}
	for name, dependency := range service.DependsOn {
		if dependency.Condition == types.ServiceConditionHealthy {
			p.needsHealthy = append(p.needsHealthy, name)
		}
	}
	image := cmp.Or(template.Image, new(sandbox.ImageConfig))
	ports, err := portsOf(project, service, image.Ports)
	if err != nil {
		return p, err
	}
	entrypoint, err := entrypointOf(service, template)
	if err != nil {
		return p, err
	}
	info, _ := existing.of(service.Name)
	request := sandbox.Request{
		Name: sandboxName(project.Name, service.Name), Template: template.Name, Ports: ports, Services: []sandbox.Service{entrypoint},
		Metadata: sandbox.MergeEnv(service.Labels, o.Metadata), Volumes: slices.AppendSeq(slices.Clone(image.Volumes), maps.Values(namedVolumes(info))),
	}
	request.CPU, request.MemoryMB = sizeOf(service)
	request.Metadata[projectMark], request.Metadata[serviceMark] = project.Name, service.Name
	for _, mount := range service.Volumes {
		if request.Volumes = append(request.Volumes, mount.Target); mount.Source != "" {
			request.Metadata[volumeMark+mount.Source] = mount.Target
		}
	}
	request.Volumes, request.Network = sandbox.OutermostFolders(request.Volumes), &project.Name
	p.spec, err = specOf(request)
	return p, err
}

// entrypointOf returns the service that runs the image as the file says.
func entrypointOf(service types.ServiceConfig, template sandbox.Template) (sandbox.Service, error) {
	overrides := sandbox.Overrides{Cmd: service.Command, ServiceSettings: sandbox.ServiceSettings{
		User: service.User, StopSignal: service.StopSignal, StopTimeoutSeconds: stopSeconds(service), ReadyCmd: readyCmdOf(service.HealthCheck),
	}}
	// An empty list clears that part of the image's command line, which overrides cannot say.
	if service.Entrypoint != nil {
		template.Entrypoint, overrides.Entrypoint, overrides.Cmd = nil, slices.Concat(service.Entrypoint, service.Command), nil
	} else if service.Command != nil && len(service.Command) == 0 && template.Image != nil {
		template.Entrypoint = template.Entrypoint[:max(0, len(template.Entrypoint)-len(template.Image.Cmd))]
	}
	if len(template.Entrypoint) == 0 && !overrides.HasCommand() {
		return sandbox.Service{}, fmt.Errorf("it has nothing to run, with the image %s; give it a command", service.Image)
	} else if service.WorkingDir != "" && !path.IsAbs(service.WorkingDir) {
		return sandbox.Service{}, fmt.Errorf("working_dir must start with a slash, not %q", service.WorkingDir)
	}
	// With a shared namespace the agent is process 1, and reaps orphans as Docker's init does.
	if overrides.PIDNamespace = sandbox.PIDsPrivate; service.Init != nil && *service.Init {
		overrides.PIDNamespace = sandbox.PIDsShared
	}
	entrypoint, err := template.Service(overrides)
	entrypoint.Cwd, entrypoint.Env = service.WorkingDir, service.Environment.ToMapping()
	return entrypoint, err
}

// readyCmdOf returns nothing if the image's own check applies.
func readyCmdOf(check *types.HealthCheckConfig) string {
	switch {
	case check == nil || len(check.Test) == 0 && !check.Disable:
		return ""
	case check.Disable || check.Test[0] == "NONE":
		return sandbox.NoReadyCmd
	case check.Test[0] == "CMD":
		return sandbox.ExecLine(check.Test[1:])
	}
	return strings.Join(check.Test[1:], " ")
}

func stopSeconds(service types.ServiceConfig) int {
	grace := cmp.Or(service.StopGracePeriod, new(types.Duration(10*time.Second)))
	return max(1, int(math.Ceil(time.Duration(*grace).Seconds())))
}

// sizeOf returns nil for a limit that the file leaves out.
func sizeOf(service types.ServiceConfig) (cpu *float64, memoryMB *int) {
	cores, memory := service.CPUS, service.MemLimit
	if service.Deploy != nil && service.Deploy.Resources.Limits != nil {
		limits := service.Deploy.Resources.Limits
		cores, memory = cmp.Or(cores, float32(limits.NanoCPUs)), cmp.Or(memory, limits.MemoryBytes)
	}
	if cores != 0 {
		cpu = new(math.Round(float64(cores)*1000) / 1000) // As a float32, 0.1 is not exact.
	}
	if memory != 0 {
		memoryMB = new(int(math.Ceil(float64(memory) / (1 << 20))))
	}
	return cpu, memoryMB
}
