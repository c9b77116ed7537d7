package compose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/mattn/go-shellwords"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/retry"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const (
	// maxEnds is how often a service may end during a wait before it counts as broken.
	maxEnds = 3
	// steadyTime is how long a service must have run to count as ready. One with no check and no URL gives no other sign.
	steadyTime = 500 * time.Millisecond
)

// patience is how long a service has to get ready.
type patience struct {
	total, perCheck time.Duration
	// isStated means that the user has said that the start is slow, so that held requests do not cut an upgrade short.
	isStated bool
}

// patienceFor allows as long as Docker would before it called the service unhealthy, and at least a minute. seconds overrides that.
func patienceFor(check *types.HealthCheckConfig, seconds *int) patience {
	p := patience{total: time.Minute, perCheck: 30 * time.Second}
	if check != nil {
		or := func(given *types.Duration, usual time.Duration) time.Duration {
			return cmp.Or(time.Duration(*cmp.Or(given, new(types.Duration))), usual)
		}
		retries := time.Duration(min(*cmp.Or(check.Retries, new(uint64(3))), 3600))
		p.total = min(time.Hour, max(p.total, or(check.StartPeriod, 0)+retries*or(check.Interval, 30*time.Second)))
		p.perCheck, p.isStated = or(check.Timeout, p.perCheck), check.StartPeriod != nil
	}
	if seconds != nil && *seconds > 0 {
		p.total, p.isStated = time.Duration(*seconds)*time.Second, true
	}
	return p
}

// waitSeconds is the wait to give an upgrade or a deploy.
func (p patience) waitSeconds() *int {
	if !p.isStated {
		return nil
	}
	return new(int(p.total.Seconds()))
}

// awaitReady returns nil once the entry point runs steadily, its HTTP ports listen and its healthcheck passes.
func awaitReady(ctx context.Context, box *rouse.Sandbox, p plan) error {
	deadline, steadySince := time.Now().Add(p.patience.total), time.Now()
	firstEnds, lastEnds := -1, -1
	for {
		services, err := box.Services(ctx)
		if err != nil {
			return err
		}
		state := entrypointIn(services)
		ends, isRunning := *cmp.Or(state.Restarts, new(0)), *cmp.Or(state.Running, new(false))
		if firstEnds < 0 {
			firstEnds = ends
		} else if ends-firstEnds >= maxEnds {
			return fmt.Errorf("its command keeps ending, and must stay in the foreground: %s", state.LastExit)
		}
		if ends != lastEnds || !isRunning {
			steadySince, lastEnds = time.Now(), ends
		}
		obstacle := "its command does not stay running"
		if !isRunning {
			_, err = box.Resume(ctx, rouse.ResumeRequest{}) // With a short idle time, it may have gone to sleep while it was starting.
		} else if time.Since(steadySince) >= steadyTime {
			obstacle, err = findObstacle(ctx, box, p)
		}
		if err != nil || obstacle == "" {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("it was not ready within %v: %s%s", p.patience.total, obstacle, lastOutput(ctx, box))
		}
		retry.Pause(ctx, 200*time.Millisecond)
	}
}

// entrypointIn returns nothing if a sandbox has lost its entry point.
func entrypointIn(services []rouse.ServiceState) rouse.ServiceState {
	if at := slices.IndexFunc(services, func(s rouse.ServiceState) bool { return s.Name == sandbox.EntrypointService }); at >= 0 {
		return services[at]
	}
	return rouse.ServiceState{}
}

// findObstacle says why a running service is not ready, or returns nothing.
func findObstacle(ctx context.Context, box *rouse.Sandbox, p plan) (string, error) {
	ports, err := box.Ports(ctx)
	if err != nil {
		return "", err
	}
	for _, port := range ports {
		if p.spec.Declares(port.Port) && port.Protocol != sandbox.TCP && !*cmp.Or(port.Listening, new(false)) {
			return fmt.Sprintf("nothing listens on port %d", port.Port), nil
		}
	}
	if !p.entrypoint().HasReadyCmd() {
		return "", nil
	}
	// The server lets requests through after a ready_cmd has failed for long enough, so its own run of the check proves nothing.
	result, err := box.Exec(ctx, healthcheckOf(p))
	switch {
	case errors.Is(err, rouse.ErrInvalid):
		return "its healthcheck cannot be run: " + err.Error(), nil
	case err != nil || result.ExitCode == 0:
		return "", err
	case result.TimedOut:
		return fmt.Sprintf("its healthcheck took more than %v", p.patience.perCheck), nil
	}
	return strings.TrimSpace(fmt.Sprintf("its healthcheck ended with exit code %d. %.500s", result.ExitCode, result.Stdout+result.Stderr)), nil
}

// healthcheckOf uses no shell for a check that is a list of words, since the image may have none.
func healthcheckOf(p plan) rouse.Exec {
	check := rouse.Exec{Cmd: p.entrypoint().ReadyCmd, Service: sandbox.EntrypointService, TimeoutSeconds: new(p.patience.perCheck.Seconds())}
	if words, err := shellwords.Parse(check.Cmd); err == nil && len(words) > 1 && sandbox.ExecLine(words[1:]) == check.Cmd {
		check.Cmd, check.Command, check.Args = "", words[1], words[2:]
	}
	return check
}

// lastOutput returns the end of a sandbox's log, to go after an error.
func lastOutput(ctx context.Context, box *rouse.Sandbox) string {
	var output strings.Builder
	for line, err := range box.Logs(ctx, rouse.LogQuery{Tail: new(20)}) {
		if err == nil {
			output.WriteString("\n  " + line.Line)
		}
	}
	return output.String()
}
