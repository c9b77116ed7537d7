package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
)

// call is one call on the sentry's control socket, which is ten times quicker than the runsc command.
type call struct {
	method   string
	argument map[string]string
	// sent, if set, runs once the call is on its way.
	sent func() error
	// result, if set, receives the call's decoded result.
	result any
}

func (s *sentry) control(ctx context.Context, c call) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.Path("runsc-"+container+".sock"))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	request, _ := json.Marshal(map[string]any{"method": c.method, "arg": c.argument}) // It has only strings.
	if _, err := conn.Write(request); err != nil {
		return fmt.Errorf("%s: %w", c.method, err)
	}
	if c.sent != nil {
		err = c.sent()
	}
	answer := struct {
		Success bool
		Err     string
		Result  any
	}{Result: c.result}
	if err := errors.Join(err, json.NewDecoder(conn).Decode(&answer)); err != nil {
		return fmt.Errorf("%s: %w", c.method, errors.Join(context.Cause(ctx), err))
	}
	if !answer.Success {
		return fmt.Errorf("%s: %s", c.method, answer.Err)
	}
	return nil
}

// state returns the figures that rouse-runsc adds to the sentry, by name. They are all 0 unless the guest is frozen.
func (s *sentry) state(ctx context.Context) (map[string]int64, error) {
	const prefix = "rouse_"
	var export struct {
		Snapshot struct {
			Data []struct {
				Metric struct{ Name string }
				Val    struct{ Int int64 }
			}
		}
	}
	err := s.control(ctx, call{method: "Metrics.Export", argument: map[string]string{"only_metrics": "^" + prefix}, result: &export})
	state := map[string]int64{}
	for _, figure := range export.Snapshot.Data {
		state[strings.TrimPrefix(figure.Metric.Name, prefix)] = figure.Val.Int
	}
	return state, err
}
