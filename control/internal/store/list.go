package store

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// maxSearchBatch bounds the records that a search asks Redis for at once.
const maxSearchBatch = 2000

// List returns up to limit of a workspace's records that match, and the cursor for the next page if there is one. No
// index has the parts of words, so a search reads the records that the rest of the filter selects, until its page is full.
func (s recordStore) List(ctx context.Context, workspace string, filter Filter, cursor string, limit int) (page []sandbox.Record, next string, _ error) {
	tag, words := liveTag, wordsOf(filter.Search)
	if filter.State != "" {
		tag = stateTag(filter.State)
	}
	for batch := limit; ; batch = min(8*batch, maxSearchBatch) {
		ids, next, err := s.seek(ctx, indexKey(workspace), append(filter.fixedTags(), tag), cursor, batch, filter.NewestFirst)
		if err != nil {
			return nil, "", err
		}
		for _, reply := range s.readRecords(ctx, ids) {
			if errors.Is(reply.Err(), redis.Nil) || reply.Err() == nil && !words.mayBeIn(reply.Val()) {
				continue // It was purged meanwhile, or cannot match.
			}
			record, err := decodeRecord(reply)
			switch {
			case err != nil:
				return nil, "", err
			case !filter.takesState(record.State) || !words.areIn(record): // The state may have changed since the seek.
			case len(page) == limit:
				return page, cursorOf(page[limit-1]), nil
			default:
				page = append(page, record)
			}
		}
		if cursor = next; next == "" || len(words) == 0 {
			return page, next, nil
		}
	}
}

func (f Filter) takesState(state sandbox.State) bool {
	return state == f.State || f.State == "" && state != sandbox.Deleted
}

func (s recordStore) readRecords(ctx context.Context, ids []uuid.UUID) []*redis.StringCmd {
	pipe := s.redis.Pipeline()
	replies := make([]*redis.StringCmd, len(ids))
	for i, id := range ids {
		replies[i] = pipe.HGet(ctx, sandboxKey(id), "record")
	}
	_, _ = pipe.Exec(ctx) // Each reply carries its own error.
	return replies
}

// Forks returns the forks that are deleted with a parent. If Redis fails, it returns those that it has read so far.
func (s recordStore) Forks(ctx context.Context, workspace string, parent uuid.UUID) (forks []sandbox.Record) {
	for cursor, more := "", true; more; more = cursor != "" {
		var page []sandbox.Record
		page, cursor, _ = s.List(ctx, workspace, Filter{ParentID: parent}, cursor, 500)
		forks = append(forks, slices.DeleteFunc(page, func(r sandbox.Record) bool { return !r.Dependent() })...)
	}
	return forks
}

// CountStates counts a workspace's sandboxes in each state but deleted.
func (s recordStore) CountStates(ctx context.Context, workspace string) (map[sandbox.State]int, error) {
	pipe, replies := s.redis.TxPipeline(), map[sandbox.State]*redis.IntCmd{}
	for _, state := range []sandbox.State{sandbox.Creating, sandbox.Running, sandbox.Paused, sandbox.Hibernated, sandbox.Stopped, sandbox.Failed} {
		replies[state] = pipe.ZLexCount(ctx, indexKey(workspace), "("+stateTag(state)+"|", "("+stateTag(state)+"}")
	}
	_, err := pipe.Exec(ctx)
	counts := map[sandbox.State]int{}
	for state, reply := range replies {
		counts[state] = int(reply.Val())
	}
	return counts, unavailable(err)
}

func stateTag(state sandbox.State) string { return "state:" + string(state) }
