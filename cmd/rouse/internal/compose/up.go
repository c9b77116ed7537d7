package compose

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// Options are what Up takes beyond the file. A nil field leaves a project that is up as it is.
type Options struct {
	IdleSeconds, DeleteAfterSeconds *int
	Metadata                        map[string]string
	Private                         *bool
	// Subdomain is for the one published HTTP port. Empty text removes it.
	Subdomain *string
	// WaitSeconds is how long each service has to get ready. By default its healthcheck decides.
	WaitSeconds   *int
	RemoveOrphans bool
}

// check refuses options that the server would refuse only after some services had been changed.
func (o Options) check() error {
	for name := range o.Metadata {
		if strings.HasPrefix(name, markPrefix) {
			return fmt.Errorf("--metadata: names that start with %s are Rouse's own", markPrefix)
		}
	}
	request := sandbox.Request{ClockChange: recast[sandbox.ClockChange](o.clocks())}
	if o.Subdomain != nil {
		request.Ports = []sandbox.Port{{Port: 80, PortSettings: sandbox.PortSettings{Subdomain: *o.Subdomain}}}
	}
	if _, err := specOf(request); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "ports[0]."))
	} else if o.WaitSeconds != nil {
		return sandbox.CheckReadyWait(*o.WaitSeconds)
	}
	return nil
}

func (o Options) clocks() rouse.ClockChange {
	return rouse.ClockChange{IdleTimeoutSeconds: o.IdleSeconds, DeleteAfterSeconds: o.DeleteAfterSeconds}
}

// Up makes a project's sandboxes match its file, and returns once those that it has started are ready.
func Up(ctx context.Context, client *rouse.Client, source Source, o Options, log Log) (Report, error) {
	if err := o.check(); err != nil {
		return Report{}, err
	}
	project, err := source.load(ctx)
	if err != nil {
		return Report{}, err
	}
	existing, err := findStack(ctx, client, project.Name)
	if err != nil {
		return Report{}, err
	} else if err := existing.checkNamesAreFree(ctx, client, project.ServiceNames()); err != nil {
		return Report{}, err
	}
	templates, err := findTemplates(ctx, client, project, log)
	if err != nil {
		return Report{}, err
	}
	plans, err := planProject(project, templates, existing, o)
	if err != nil {
		return Report{}, err
	}
	// Orphans go first, because one that was renamed still has its subdomain.
	orphans, err := handleOrphans(ctx, client, project, existing, o.RemoveOrphans, log)
	if err != nil {
		return Report{}, err
	}
	r := &rollout{client: client, existing: existing, clocks: o.clocks(), log: log}
	results, err := r.run(ctx, plans)
	if err == nil {
		warnOfClosedPorts(project, plans, results, log)
	}
	return Report{Project: project.Name, Services: append(results, orphans...)}, err
}

// handleOrphans names the sandboxes whose services have left the file, or takes them down.
func handleOrphans(ctx context.Context, client *rouse.Client, project *types.Project, existing stack, remove bool, log Log) (results []Result, err error) {
	for _, info := range existing.sandboxes {
		service, outcome := info.Metadata[serviceMark], Orphaned
		if _, inFile := project.AllServices()[service]; inFile {
			continue
		} else if !remove {
			log.Warn(fmt.Sprintf("the service %s is no longer in the file, and its sandbox %s is left as it is; --remove-orphans takes it down", service, info.Name))
		} else if outcome, err = takeDown(ctx, client, info, false, log); err != nil {
			return nil, err
		}
		results = append(results, resultOf(info, outcome))
	}
	return results, nil
}

// warnOfClosedPorts explains, at a service's creation, each published port that has got no URL without the file saying why.
func warnOfClosedPorts(project *types.Project, plans []plan, results []Result, log Log) {
	for i, p := range plans {
		for _, entry := range project.Services[p.service].Ports {
			isGuess := entry.AppProtocol == "" && entry.HostIP == "" && entry.Extensions[extensionKey] == nil
			if isGuess && results[i].Outcome == Created && p.spec.SettingsOf(int(entry.Target)).Protocol == sandbox.TCP {
				log.Warn(fmt.Sprintf("port %d of %s is private, in case it is a database's; for a public URL, give it app_protocol: http", entry.Target, p.service))
			}
		}
	}
}
