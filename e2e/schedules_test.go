package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/rouse-proxy/rouse/internal/rig"
)

func awaitRun(t *testing.T, s *rig.Sandbox, result string) {
	t.Helper()
	rig.Eventually(t, "a run says: "+result, func() bool {
		return slices.ContainsFunc(s.Details("schedule"), func(detail string) bool { return strings.Contains(detail, result) })
	})
}

func TestScheduleWakesRunsAndSleepsAgain(t *testing.T) {
	c := startCLI(t)
	s := c.Create(`"name": "shop", "persistent": true, "idle_timeout_seconds": 1, "memory_mb": 128,
		"services": [{"name": "app", "cmd": "sleep 900", "cwd": "/home", "env": {"DATABASE_URL": "db"}}]`)
	equal(t, "a command with the app's environment", c.run("sandbox exec --service app shop", "echo $DATABASE_URL $PWD"), "db /home")
	s.Await("hibernated")
	c.prints(`report +@every 4s +Europe/Berlin`, "sandbox schedule set shop report --service app --time-zone Europe/Berlin", "@every 4s", "sleep 1.5; echo ran with $DATABASE_URL")
	s.WantState("hibernated")
	awaitRun(t, s, "report ended with exit code 0")
	equal(t, "what woke it", explain(s).LastWake.Reason, "schedule")
	c.prints("ran with db", "sandbox logs shop")
	c.run("sandbox schedule delete shop REPORT")
	s.Await("hibernated")

	c.run("sandbox schedule set shop slow --timeout 3", "* * * * * *", "sleep 900")
	c.run("sandbox schedule set shop bad", "* * * * * *", "echo no table; exit 3")
	for _, result := range []string{"slow was skipped, because its last run has not ended", "slow was killed after 3 s", "bad ended with exit code 3\nno table"} {
		awaitRun(t, s, result)
	}
	c.fails("cron", "sandbox schedule set shop wrong", "61 * * * *", "true")
	c.fails(`no schedule named "wrong"`, "sandbox schedule delete shop wrong")
	c.run("sandbox schedule delete shop slow")
	c.run("sandbox schedule delete shop bad")
	equal(t, "the list", c.run("sandbox schedule list shop --json"), "[]")
}

func TestUnvisitedSleeperIsDeleted(t *testing.T) {
	t.Parallel()
	up := rig.StartUp(t)
	s := up.CreateApp()
	stopVisits := keepDoing(t, func() { s.Get("/hello") })
	s.Clocks(`"idle_timeout_seconds": 1, "delete_after_seconds": 3`)
	outlast(up.Client, 4)
	stopVisits()
	s.WantState("running")
	s.Await("hibernated")
	equal(t, "the reason", s.Await("deleted").DeletedReason, "unvisited")
}
