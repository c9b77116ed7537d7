package activator

import (
	"context"
	"sync"
	"time"
)

const (
	// firstPace is below the accept queue of the smallest servers: Python's holds 5 connections.
	firstPace = 4
	maxPace   = 4096
	// paceStep is how long a connected request may go unanswered before more are let through.
	paceStep = 250 * time.Millisecond
)

// pace lets the requests that were held for a port go a few at a time. Each answer lets another go. An app that accepts
// but is slow to answer is given twice as many at each step, and an app that has stopped accepting is given no more.
type pace chan struct{}

func newPace() pace {
	p := make(pace, maxPace)
	for range firstPace {
		p.give()
	}
	return p
}

func (p pace) give() {
	select {
	case p <- struct{}{}:
	default:
	}
}

// wait returns when it is a request's turn. The caller must call connected once it has a connection,
// if it gets one, and then answered.
func (p pace) wait(ctx context.Context) (connected, answered func(), err error) {
	select {
	case <-p:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	giveBack := sync.OnceFunc(p.give)
	step := time.AfterFunc(paceStep, func() { giveBack(); p.give() })
	step.Stop()
	return func() { step.Reset(paceStep) }, func() { step.Stop(); giveBack() }, nil
}
