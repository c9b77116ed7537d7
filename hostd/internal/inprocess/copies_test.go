package inprocess

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/internal/rig"
)

func TestForksGoWithTheirParentUntilPromoted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	parent := c.Create(`"memory_mb": 128`)
	tree, other := parent.Fork(3), parent.Fork(1)[0]
	grandchild := other.Fork(1)[0]
	tree[0].API("POST", "/promote", rig.JSON("tree_id", other.Record().TreeID)).WantProblem(409, "NOT_A_FORK", tree[0].Record().TreeID)
	tree[0].API("POST", "/promote", "").Want(200)
	var promotion struct{ Deleted []string }
	tree[1].API("POST", "/promote", `{"cleanup_siblings": true, "tree_id": "`+tree[1].Record().TreeID+`"}`).Want(200).Decode(&promotion)
	equal(t, "the deleted siblings", strings.Join(promotion.Deleted, " "), tree[2].ID)
	equal(t, "why", tree[2].WantState("deleted").DeletedReason, "sibling_promoted")

	// The grandchild's activity alone keeps the parent.
	busy := grandchild.Events("POST", "/exec/stream", `{"cmd": "hang"}`)
	parent.Clocks(`"ttl_seconds": 1`)
	c.outlast(3)
	parent.WantState("running")
	busy.Close()
	equal(t, "why the parent went", parent.Await("deleted").DeletedReason, "ttl")
	for _, fork := range []*rig.Sandbox{other, grandchild} {
		equal(t, "why its fork went", fork.Await("deleted").DeletedReason, "parent_deleted")
	}
	last := tree[0].Fork(1)[0]
	tree[0].API("DELETE", "", "").Want(204)
	last.WantState("deleted")
	equal(t, "the promoted one runs", tree[1].Sh("echo ok"), "ok")
}

func TestRefusedCopiesLeaveNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{limits: hostapi.Capacity{MemoryMB: 512}})
	s := c.Create(`"memory_mb": 128`)
	used := c.API("GET", "/v1/quotas", "").Want(200).Body
	s.API("POST", "/fork-tree", `{"count": 64}`).WantProblem(503, "HOST_FULL")
	folders, err := os.ReadDir(filepath.Join(c.hosts[0].dir, "sandboxes"))
	rig.Must(t, err)
	equal(t, "the folders", len(folders), 1)
	equal(t, "the records", listed(c.Client, "/v1/sandboxes")+listed(c.Client, "/v1/sandboxes?state=deleted"), s.ID)
	equal(t, "the memory in use", regexp.MustCompile(`"used".*"snapshots"`).FindString(c.API("GET", "/v1/quotas", "").Body), regexp.MustCompile(`"used".*"snapshots"`).FindString(used))
	s.Fork(3)
}
