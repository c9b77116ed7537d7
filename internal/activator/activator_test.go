package activator

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// sleeper is a Directory with one sandbox, whose ports accept at once.
type sleeper struct {
	sandbox.Claim
	holders chan sandbox.Holder
	demands []sandbox.Demand
	ended   chan struct{}
}

type directory struct{ *sleeper }

func (d directory) Locate(context.Context, uuid.UUID) (sandbox.Record, error) {
	return sandbox.Record{}, nil
}
func (d directory) Touch(context.Context, map[uuid.UUID]time.Duration) error { return nil }
func (d directory) Claim(_ context.Context, _ sandbox.Record, demand sandbox.Demand) (sandbox.Claim, error) {
	d.demands = append(d.demands, demand)
	return d.sleeper, nil
}

func (s *sleeper) Grant() (sandbox.Record, sandbox.State) {
	return sandbox.Record{}, sandbox.Hibernated
}
func (s *sleeper) Serve(holder sandbox.Holder) { s.holders <- holder; <-s.ended }
func (s *sleeper) Close() error                { return nil }
func (s *sleeper) Dial(context.Context, sandbox.Dial) (net.Conn, error) {
	conn, _ := net.Pipe()
	return conn, nil
}

type portOnly struct{ *Port }

func (portOnly) CloseIdle() {}

// This is all that a way in with no HTTP has to do.
func TestVisitWakesDialsAndLeavesNothingForASleeper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &sleeper{holders: make(chan sandbox.Holder, 1), ended: make(chan struct{})}
		a := New(Config{Directory: directory{s}})
		defer a.Close()
		defer close(s.ended)
		demand := sandbox.Demand{Port: 80, Cause: sandbox.Cause{Kind: sandbox.CauseMessage, Port: 80}}
		refused := &Visit{Context: t.Context(), Demand: demand, Allow: func(*sandbox.Record) error { return sandbox.NotFound() }}
		if err := refused.Arrive(a, uuid.Nil); err == nil || len(s.demands) > 0 {
			t.Fatalf("a refused visit got %v, and caused the claims %v", err, s.demands)
		}
		v := &Visit{Context: t.Context(), Demand: demand, Allow: func(*sandbox.Record) error { return nil }, NewPool: func(p *Port) Pool { return portOnly{p} }}
		if err := errors.Join(v.Arrive(a, uuid.Nil), v.Acquire()); err != nil || v.WokeFrom() != sandbox.Hibernated || s.demands[0].Cause != demand.Cause || s.demands[0].Request == "" {
			t.Fatalf("got %v from %q, after %v", err, v.WokeFrom(), s.demands)
		}
		if _, err := v.Pool().(portOnly).Dial(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Millisecond)
		holder, recall := <-s.holders, sandbox.Recall{IfIdle: time.Second}
		if _, released := holder.Recall(recall); released || holder.Activity().Request != demand.String() {
			t.Fatalf("with a visit in flight: released %t, %+v", released, holder.Activity())
		}
		v.Leave()
		time.Sleep(time.Second)
		if _, released := holder.Recall(recall); !released {
			t.Fatal("an idle sandbox is still claimed")
		}
		for range a.routes.Range {
			t.Fatal("a sleeper still has a route")
		}
	})
}
