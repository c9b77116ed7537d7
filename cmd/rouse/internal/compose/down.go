package compose

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// Down deletes a project's sandboxes, newest first. Without withVolumes, it stops those that have a named volume instead.
func Down(ctx context.Context, client *rouse.Client, source Source, withVolumes bool, log Log) (Report, error) {
	project, err := source.projectName(ctx)
	if err != nil {
		return Report{}, err
	}
	existing, err := findStack(ctx, client, project)
	if err != nil {
		return Report{}, err
	} else if len(existing.sandboxes) == 0 {
		log.Warn("the project " + project + " has no sandbox")
	}
	report := Report{Project: project, Services: []Result{}}
	for _, info := range slices.Backward(existing.sandboxes) {
		outcome, err := takeDown(ctx, client, info, withVolumes, log)
		if err != nil {
			return report, fmt.Errorf("%s: %w", info.Name, err)
		}
		report.Services = append(report.Services, resultOf(info, outcome))
	}
	return report, nil
}

func takeDown(ctx context.Context, client *rouse.Client, info rouse.SandboxInfo, withVolumes bool, log Log) (Outcome, error) {
	box, volumes := client.Sandbox(info.ID), slices.Sorted(maps.Keys(namedVolumes(info)))
	if withVolumes || len(volumes) == 0 {
		return Deleted, box.Delete(ctx)
	}
	log.Step(fmt.Sprintf("Keeping %s for the data in %s; `rouse compose down -v` deletes it", info.Name, strings.Join(volumes, ", ")))
	// A visitor or a peer could wake a stopped sandbox through any port that it still declared.
	_, err := setPorts(ctx, box, nil)
	if err == nil && info.State != string(sandbox.Stopped) && info.State != string(sandbox.Failed) {
		_, err = box.Stop(ctx)
	}
	return Stopped, err
}
