package inprocess

import (
	"testing"
	"time"
)

func TestRunLimitEndsTheRunOfABusySandbox(t *testing.T) {
	t.Parallel()
	for action, state := range map[string]string{"": "deleted", "Hibernate": "hibernated", "stop": "stopped"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, options{})
			s := c.CreateApp()
			defer keepBusy(s).Close()
			set := time.Now()
			s.Clocks(`"run_limit_seconds": 1, "run_limit_action": "` + action + `"`)
			if record := s.Await(state); state == "deleted" {
				equal(t, "the reason", record.DeletedReason, "run_limit")
			}
			equal(t, "the run ended before its limit", time.Since(set) < time.Second, false)
		})
	}
}

func TestRunLimitSparesASleeperAndStartsAgainAtItsWake(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	s := c.CreateApp()
	s.Act("hibernate")
	s.Clocks(`"run_limit_seconds": 1`)
	c.outlast(2)
	s.WantState("hibernated")
	woken := time.Now()
	s.Act("resume")
	s.Await("deleted")
	equal(t, "the run ended before its limit", time.Since(woken) < time.Second, false)
	c.API("POST", "/v1/sandboxes", `{"run_limit_action": "pause"}`).WantProblem(422, "INVALID_REQUEST", "delete, hibernate or stop")
}

func TestPublicPortsOpensOnlyThoseThatAreNotDeclared(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{})
	s := c.CreateApp()
	s.API("PUT", "/ports/3000", `{"visibility": "private"}`).Want(200)
	s.Clocks(`"public_ports": true`)
	s.Get("/count").WantProblem(401, "UNAUTHORIZED")
	s.API("DELETE", "/ports/3000", "").Want(200)
	s.Get("/count").WantBody("1")
	s.Clocks(`"public_ports": false`)
	s.Get("/count").WantProblem(401, "UNAUTHORIZED")
}
