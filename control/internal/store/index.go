package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// An index is one sorted set with equal scores. A member is a tag, a bar and a
// cursor, so the members with one tag are a range, in the order of creation.

const (
	timeDigits = 16
	// liveTag marks what is not deleted.
	liveTag = "live"
	// seekBudget bounds the work of one script, during which Redis serves nobody else.
	seekBudget = 4000
)

func cursorAt(created time.Time, id uuid.UUID) string {
	return fmt.Sprintf("%0*x%s", timeDigits, created.UnixMicro(), id)
}

// tagOf hashes its value, which is a user's text of any length.
func tagOf(kind, value string) string {
	sum := sha256.Sum256([]byte(value))
	return fmt.Sprintf("%s:%x", kind, sum[:12])
}

// Filter selects sandboxes. Deleted ones match only if State asks for them.
type Filter struct {
	State    sandbox.State
	Name     string
	ParentID uuid.UUID
	Metadata map[string]string
	// Search has words that must each be part of a sandbox's name, ID or template, or of one of its KEY=VALUE labels.
	Search string
	// NewestFirst reverses the order.
	NewestFirst bool
}

// fixedTags returns the filter's tags for what never changes in a sandbox: its name, its parent and its metadata.
func (f Filter) fixedTags() []string {
	var tags []string
	if f.Name != "" {
		tags = append(tags, tagOf("name", fold(f.Name)))
	}
	if f.ParentID != uuid.Nil {
		tags = append(tags, "parent:"+f.ParentID.String())
	}
	for key, value := range f.Metadata {
		tags = append(tags, tagOf("meta", key+"="+value))
	}
	return tags
}

func fixedTagsOf(record sandbox.Record) []string {
	return Filter{Name: record.Name, ParentID: record.ParentID, Metadata: record.Metadata}.fixedTags()
}

// seekScript finds the cursors that have every tag. Each tag in turn jumps to its first member at or after the candidate,
// so a long run without a match costs one step. Going backwards, "after" means before. It returns the position to continue from, if there may be more matches,
// and the cursors that it found.
var seekScript = redis.NewScript(`
local want, budget, backwards = tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4] == '1'
local from, tags, found = '(' .. (backwards and ARGV[1] == '' and '~' or ARGV[1]), {unpack(ARGV, 5)}, {}
local function range(tag, count)
	local start = from:sub(1, 1) .. tag .. '|' .. from:sub(2)
	local members = backwards and redis.call('ZRANGE', KEYS[1], start, '(' .. tag .. '|', 'BYLEX', 'REV', 'LIMIT', 0, count)
		or redis.call('ZRANGE', KEYS[1], start, '(' .. tag .. '}', 'BYLEX', 'LIMIT', 0, count)
	for i, member in ipairs(members) do members[i] = member:sub(#tag + 2) end
	return members
end
if #tags == 1 then return {'', range(tags[1], want)} end
local candidate, agreed = nil, 0
for step = 1, budget do
	local cursor = range(tags[step % #tags + 1], 1)[1]
	if not cursor then return {'', found} end
	agreed = cursor == candidate and agreed + 1 or 1
	candidate, from = cursor, '[' .. cursor
	if agreed == #tags then
		found[#found + 1], from = cursor, '(' .. cursor
		if #found == want then return {'', found} end
	end
end
-- Cursors have one length, so one without its last character comes just before itself, and one with another just after.
return {from:sub(1, 1) == '(' and candidate or backwards and candidate .. '~' or candidate:sub(1, -2), found}
`)

// seek returns the IDs of up to limit members after cursor that have every tag, and the cursor of the next page.
func (s *connection) seek(ctx context.Context, index string, tags []string, cursor string, limit int, backwards bool) (ids []uuid.UUID, next string, err error) {
	if _, ok := sandbox.ParseID(cursor[min(timeDigits, len(cursor)):]); !ok && cursor != "" {
		return nil, "", sandbox.Invalid("cursor", "must be the next_cursor of an earlier page")
	}
	var found []string
	for more := true; more; more = cursor != "" {
		args := []any{cursor, limit + 1 - len(found), seekBudget, backwards}
		for _, tag := range tags {
			args = append(args, tag)
		}
		reply, err := seekScript.Run(ctx, s.redis, []string{index}, args...).Slice()
		if err != nil {
			return nil, "", unavailable(err)
		}
		cursor = reply[0].(string)
		for _, member := range reply[1].([]any) {
			found = append(found, member.(string))
		}
	}
	if len(found) > limit {
		found, next = found[:limit], found[limit-1]
	}
	for _, member := range found {
		id, _ := sandbox.ParseID(member[timeDigits:])
		ids = append(ids, id)
	}
	return ids, next, nil
}
