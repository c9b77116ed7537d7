package api

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/setting"
)

// lifecycleView is the answer of the lifecycle routes. Its JSON also has each simple setting that is not a countdown; see
// MarshalJSON and describeSettings.
type lifecycleView struct {
	DeadlineSeconds  *int64                    `json:"deadline_seconds" doc:"Seconds left until the deadline."`
	IdleSeconds      int64                     `json:"idle_seconds"`
	LastWake         *sandbox.Wake             `json:"last_wake"`
	AwakeBecause     []sandbox.Obstacle        `json:"awake_because" doc:"Empty unless it is running."`
	Ignore           []sandbox.IgnoreRule      `json:"ignore"`
	KeepAwakeSeconds int64                     `json:"keep_awake_seconds" doc:"Seconds left in which it does not sleep."`
	BeforeSleep      sandbox.Hook              `json:"before_sleep"`
	AfterWake        sandbox.Hook              `json:"after_wake"`
	Schedules        []sandbox.PlannedSchedule `json:"schedules,omitempty"`
	ExpiresAt        time.Time                 `json:"expires_at,omitzero" doc:"When it is deleted unless it is used."`
	ExpiresBy        sandbox.DeletedReason     `json:"expires_by,omitempty" doc:"The clock that expires_at is from: ttl, unvisited, deadline or run_limit. Use puts off only the first two."`
	VisitedAt        time.Time                 `json:"visited_at,omitzero" doc:"What delete_after_seconds counts from, once it sleeps."`

	clocks sandbox.Clocks
}

func (v lifecycleView) MarshalJSON() ([]byte, error) {
	settings := map[string]any{}
	for _, s := range setting.All[sandbox.ClockChange]() {
		if !s.IsCountdown {
			settings[s.Name] = s.Stored(v.clocks).Interface()
		}
	}
	type fields lifecycleView // This type has no MarshalJSON, which avoids recursion.
	var first, rest bytes.Buffer
	if err := errors.Join(marshal(&first, settings), marshal(&rest, fields(v))); err != nil {
		return nil, err
	}
	return slices.Concat(bytes.TrimSuffix(first.Bytes(), []byte("}\n")), []byte(","), rest.Bytes()[1:]), nil
}

// describeSettings adds to the schema of lifecycleView the fields that its MarshalJSON adds. The newer settings are
// optional, because an edge of an earlier release lacks them.
func describeSettings(lifecycle, change *huma.Schema) {
	for _, s := range setting.All[sandbox.ClockChange]() {
		if given := change.Properties[s.Name]; !s.IsCountdown {
			if lifecycle.Properties[s.Name] = (&huma.Schema{Type: given.Type, Format: given.Format, Description: given.Description}); !s.IsFeature {
				lifecycle.Required = append(lifecycle.Required, s.Name)
			}
		}
	}
}

// describeBounds adds each simple setting's range and default to the schema of a create.
func describeBounds(create *huma.Schema) {
	for _, s := range setting.All[sandbox.ClockChange]() {
		create.Properties[s.Name].Description = strings.TrimSpace(s.Doc + " " + s.Bounds())
	}
}

func viewLifecycle(report sandbox.Report, obstacles []sandbox.Obstacle) lifecycleView {
	r := report.Record
	view := lifecycleView{
		clocks: r.Clocks, IdleSeconds: int64(report.Idle / time.Second), LastWake: r.LastWake, AwakeBecause: append([]sandbox.Obstacle{}, obstacles...),
		Ignore: append([]sandbox.IgnoreRule{}, r.Ignore...), BeforeSleep: r.BeforeSleep, AfterWake: r.AfterWake, Schedules: r.Schedules, VisitedAt: r.VisitedAt,
		KeepAwakeSeconds: int64(max(math.Ceil(time.Until(r.AwakeUntil).Seconds()), 0)),
	}
	view.ExpiresAt, view.ExpiresBy = r.Expiry(time.Now().Add(-report.Idle))
	if !r.DeadlineAt.IsZero() {
		view.DeadlineSeconds = new(max(int64(time.Until(r.DeadlineAt).Round(time.Second)/time.Second), 1))
	}
	return view
}
