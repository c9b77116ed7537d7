package compose

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// rollout takes a stack to its plans, one service at a time.
type rollout struct {
	client   *rouse.Client
	existing stack
	clocks   rouse.ClockChange
	log      Log
	// starting are the services that are not known to be ready. As in Docker, a service starts without waiting for
	// the earlier ones, unless it needs them to be healthy.
	starting []starter
}

type starter struct {
	plan  plan
	box   *rouse.Sandbox
	isNew bool
}

// run returns a result for each plan. It starts no more services after one has failed.
func (r *rollout) run(ctx context.Context, plans []plan) (results []Result, err error) {
	var outcomes []Outcome
	for _, p := range plans {
		if err = r.settle(ctx, func(service string) bool { return slices.Contains(p.needsHealthy, service) }); err != nil {
			break
		}
		var outcome Outcome
		if outcome, err = r.apply(ctx, p); err != nil {
			err = fmt.Errorf("%s: %w", p.service, err)
			break
		}
		outcomes = append(outcomes, outcome)
	}
	if err = errors.Join(err, r.settle(ctx, func(string) bool { return true })); err != nil {
		return nil, err
	}
	for i, p := range plans {
		info, err := r.client.Sandbox(p.spec.Name).Info(ctx)
		if err != nil {
			return nil, err
		}
		results = append(results, resultOf(info, outcomes[i]))
	}
	return results, nil
}

func (r *rollout) apply(ctx context.Context, p plan) (Outcome, error) {
	info, exists := r.existing.of(p.service)
	if !exists {
		r.log.Step("Creating " + p.spec.Name)
		box, err := create(ctx, r.client, p, r.clocks)
		if err == nil {
			r.starting = append(r.starting, starter{p, box, true})
		}
		return Created, err
	}
	box := r.client.Sandbox(info.ID)
	outcome, err := update{box: box, was: info, plan: p, log: r.log}.apply(ctx, r.clocks)
	if outcome == Started {
		r.starting = append(r.starting, starter{p, box, false})
	}
	return outcome, err
}

// settle waits for the chosen services among those that are starting. One that does not get ready is deleted or stopped
// again, because the next Up would otherwise take it to be working.
func (r *rollout) settle(ctx context.Context, isChosen func(service string) bool) error {
	var errs []error
	r.starting = slices.DeleteFunc(r.starting, func(s starter) bool {
		if !isChosen(s.plan.service) {
			return false
		}
		err := awaitReady(ctx, s.box, s.plan)
		if err != nil && s.isNew {
			err = discard(ctx, s.box, err)
		} else if err != nil {
			_, stopErr := s.box.Stop(ctx)
			err = errors.Join(err, stopErr)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.plan.service, err))
		}
		return true
	})
	return errors.Join(errs...)
}
