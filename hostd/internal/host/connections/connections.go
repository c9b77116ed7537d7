// Package connections lets edges use a guest: it grants claims, dials ports, passes calls to the agent and serves relays.
package connections

import (
	"context"
	"net"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/hostd/internal/host/transition"
)

// Server serves the edges' connections to the guests of one host.
type Server struct {
	Registry *instance.Registry
	Driver   *transition.Driver
}

// Claim wakes a persistent sleeper and then calls accept for the connection
// that is the claim. It returns when the claim ends. An error means that accept was not called.
func (s *Server) Claim(ctx context.Context, id uuid.UUID, demand sandbox.Demand, accept func() (net.Conn, error)) error {
	i, err := s.Registry.Find(id)
	if err != nil {
		return err
	}
	earlierWake := i.Record().LastWake
	var serve func(onLoss func())
	if arrived := new(time.Now()); demand.Cause.Port != 0 && i.AwaitedSince.CompareAndSwap(nil, arrived) {
		defer i.AwaitedSince.CompareAndSwap(arrived, nil)
	}
	_, err = i.InTurn(ctx, func(t *instance.Turn) error {
		t.AwaitedSince.Store(nil)
		if err := s.wake(t, demand); err != nil {
			return err
		}
		if !demand.Passive {
			t.Activity.Note(demand.String())
		}
		grant := hostapi.Grant{Report: t.Report()}
		if wake := t.Record().LastWake; wake != earlierWake {
			grant.WokeFrom = wake.From
		}
		if conn, err := accept(); err == nil {
			serve = t.Claims.Grant(conn, grant)
		}
		return nil
	})
	if serve == nil {
		return err
	}
	serve(func() { i.Activity.Note("the loss of an edge") }) // The edge may have had activity that it did not report.
	return nil
}

// wake wakes a sandbox for traffic. Traffic wakes only a sandbox that is persistent, or that is meant
// to be running (ResumeOnStart).
func (s *Server) wake(t *instance.Turn, demand sandbox.Demand) error {
	record := t.Record()
	if err := demand.Admits(&record); err != nil {
		return err
	}
	if t.Because(sandbox.ByTraffic, demand.String()); demand.Cause.Kind == sandbox.CauseRequest || demand.Cause.Kind == sandbox.CauseConnection {
		t.Cause.Port = demand.Cause.Port
	}
	if record.State == sandbox.Creating || record.State != sandbox.Running && !record.Persistent && !t.Manifest().ResumeOnStart {
		return sandbox.Errorf(sandbox.CodeNotRunning, "the sandbox is %s and is not persistent; resume it, or make it persistent so that requests wake it", record.State)
	}
	if !demand.Passive {
		t.Visited.Store(true)
	}
	return s.Driver.Wake(t)
}

// Guest returns the machine that an edge has claimed, unless that machine is gone or paused.
func (s *Server) Guest(id uuid.UUID, epoch int64) (Guest, error) {
	i, err := s.Registry.Find(id)
	if err != nil {
		return Guest{}, err
	}
	record, r := i.RecordAndRun()
	if r == nil || record.State != sandbox.Running || record.Epoch != epoch {
		return Guest{}, staleEpoch()
	}
	guest := Guest{server: s, sandbox: i, run: r}
	if record.BootMode == sandbox.BootCold && (record.LastWake == nil || record.LastWake.From != sandbox.Paused) {
		guest.redialUntil = record.Since.Add(redialAfterBoot)
	}
	return guest, nil
}

// DialEarly connects to a port of a machine that is paused, or has just been unpaused, for an edge that is claiming it.
func (s *Server) DialEarly(ctx context.Context, id uuid.UUID, epoch int64, port int) (net.Conn, error) {
	i, err := s.Registry.Find(id)
	if err != nil {
		return nil, err
	}
	record, r := i.RecordAndRun()
	// An early connection is refused if there is an after_wake hook, which it would keep from using a server that takes
	// one connection at a time. It is also refused if a change of services is pending, which may replace the server,
	// and if the port has yet to pass a check of its readiness.
	if r == nil || record.Epoch != epoch || !record.State.HasMachine() || record.AfterWake.Cmd != "" || i.AgentOutdated.Load() || !isReady(record, r, port) {
		return nil, staleEpoch()
	}
	if err := sandbox.CheckPort("port", port); err != nil {
		return nil, err
	}
	conn, err := r.Dial(ctx, port)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeNotListening, "port %d of the sandbox takes no early connection", port)
	}
	i.NoteEarlyDial()
	return conn, nil
}

func staleEpoch() error {
	return sandbox.Errorf(sandbox.CodeStaleEpoch, "the sandbox has slept or restarted meanwhile")
}
