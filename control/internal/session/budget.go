package session

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// maxAgentAnswer leaves room for the most output that a command can have, in base64.
const maxAgentAnswer = 2 * sandbox.MaxExecOutput

const (
	// smallAnswer is the size up to which an answer needs no share of the budget.
	smallAnswer = 256 << 10
	// decodingCost is what the largest answer takes while it is decoded.
	decodingCost = 2 * maxAgentAnswer
	// One workspace's slow clients cannot use up the edge's budget.
	edgeBudget, workspaceBudget = 3 * decodingCost, 2 * decodingCost
	// arrivalLimit is how long a guest has to send the rest of a large answer.
	arrivalLimit = 30 * time.Second
)

// budget bounds the bytes of the guests' answers that the edge holds whole, such as the output of
// buffered commands. An answer that does not fit yet waits in its guest, which pays for that memory.
type budget struct {
	edge       *semaphore.Weighted
	workspaces sync.Map // name to *semaphore.Weighted
}

// share is one call's part of a budget. The zero value has none.
type share struct {
	edge, workspace *semaphore.Weighted
	bytes           int64
}

func (b *budget) take(ctx context.Context, workspace string, bytes int64) (share, error) {
	own, _ := b.workspaces.LoadOrStore(workspace, semaphore.NewWeighted(workspaceBudget))
	s := share{b.edge, own.(*semaphore.Weighted), bytes}
	if err := s.workspace.Acquire(ctx, bytes); err != nil {
		return share{}, err
	}
	if err := s.edge.Acquire(ctx, bytes); err != nil {
		s.workspace.Release(bytes)
		return share{}, err
	}
	return s, nil
}

func (s *share) shrinkTo(bytes int64) {
	if freed := s.bytes - bytes; freed > 0 {
		s.edge.Release(freed)
		s.workspace.Release(freed)
		s.bytes = bytes
	}
}

// decodeAnswer reads a guest's answer in JSON. For a large answer the session takes a share of the budget, and keeps
// it until the session is closed.
func (s *Session) decodeAnswer(ctx context.Context, answer io.ReadCloser, into any) error {
	start, err := io.ReadAll(io.LimitReader(answer, smallAnswer))
	if err != nil {
		return err
	}
	whole := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(start), answer), N: maxAgentAnswer}
	if len(start) == smallAnswer {
		s.share.shrinkTo(0)
		if s.share, err = s.edge.budget.take(ctx, s.key.Workspace, decodingCost); err != nil {
			return err
		}
		defer time.AfterFunc(arrivalLimit, func() { _ = answer.Close() }).Stop()
		defer func() { s.share.shrinkTo(maxAgentAnswer - whole.N) }()
	}
	return json.NewDecoder(whole).Decode(into)
}
