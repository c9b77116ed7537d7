package sandbox

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	maxIgnoreRules                     = 32
	defaultHookSeconds, maxHookSeconds = 10, 300
)

// Hook is a command that runs at a transition, while requests are held.
type Hook struct {
	Cmd            string `json:"cmd,omitempty" doc:"A line for /bin/sh. Leave it out to remove the hook."`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty" maximum:"300" doc:"Default: 10."`
	User           string `json:"user,omitempty" doc:"A name or a UID, with an optional :GROUP. Default: root."`
	Service        string `json:"service,omitempty" doc:"Run it with this service's environment, folder and user."`
}

// IgnoreRule matches a request if all the fields that it sets match.
type IgnoreRule struct {
	Path              string `json:"path,omitempty" doc:"The whole path, or its start and a *."`
	Method            string `json:"method,omitempty" doc:"An HTTP method."`
	UserAgent         string `json:"user_agent,omitempty" doc:"Any part of it, in any letter case."`
	WebSocketProtocol string `json:"websocket_protocol,omitempty" doc:"A subprotocol that a WebSocket offers."`
	Status            int    `json:"status,omitempty" doc:"The answer while the sandbox sleeps, with no body. Default: a 503 problem."`
}

// devServerRules cover the hot-reload sockets of Vite and Next.js, on which a forgotten tab keeps talking.
var devServerRules = []IgnoreRule{{WebSocketProtocol: "vite-hmr"}, {WebSocketProtocol: "vite-ping"}, {Path: "/_next/webpack-hmr"}, {Path: "/_next/hmr"}}

// RuleFor returns the first ignore rule that matches a request, or nil.
func (i *Idleness) RuleFor(r *http.Request) *IgnoreRule {
	for _, rules := range [][]IgnoreRule{i.Ignore, devServerRules} {
		for n := range rules {
			if rules[n].matches(r) {
				return &rules[n]
			}
		}
	}
	return nil
}

func (rule *IgnoreRule) matches(r *http.Request) bool {
	start, open := strings.CutSuffix(rule.Path, "*")
	offered := func(header string) bool {
		return slices.Contains(strings.Fields(strings.ReplaceAll(header, ",", " ")), rule.WebSocketProtocol)
	}
	return (rule.Path == "" || rule.Path == r.URL.Path || open && strings.HasPrefix(r.URL.Path, start)) &&
		(rule.Method == "" || rule.Method == r.Method) &&
		(rule.UserAgent == "" || strings.Contains(strings.ToLower(r.UserAgent()), rule.UserAgent)) &&
		(rule.WebSocketProtocol == "" || slices.ContainsFunc(r.Header["Sec-Websocket-Protocol"], offered))
}

func (rule IgnoreRule) clean(field string) (IgnoreRule, error) {
	rule.Path, rule.WebSocketProtocol = strings.TrimSpace(rule.Path), strings.TrimSpace(rule.WebSocketProtocol)
	rule.Method, rule.UserAgent = strings.ToUpper(keyword(rule.Method)), keyword(rule.UserAgent)
	given := rule.Path + rule.Method + rule.UserAgent + rule.WebSocketProtocol
	switch {
	case given == "":
		return rule, Invalid(field, "needs a path, a method, a user_agent or a websocket_protocol")
	case rule.Path != "" && (rule.Path[0] != '/' || strings.ContainsAny(strings.TrimSuffix(rule.Path, "*"), "*?")):
		return rule, Invalid(field+".path", "must start with /, have no query, and have a * only at its end, not %.80q", rule.Path)
	case rule.Status != 0 && (rule.Status < 200 || rule.Status > 599):
		return rule, Invalid(field+".status", "must be between 200 and 599, not %d", rule.Status)
	}
	return rule, checkText(field, given, 1<<10)
}

func (h *Hook) clean(field string, otherwise Hook) (Hook, error) {
	switch {
	case h == nil:
		return otherwise, nil
	case *h == Hook{}:
		return Hook{}, nil
	case h.TimeoutSeconds < 0 || h.TimeoutSeconds > maxHookSeconds:
		return otherwise, Invalid(field+".timeout_seconds", "must be between 1 and %d, not %d", maxHookSeconds, h.TimeoutSeconds)
	}
	return Hook{h.Cmd, cmp.Or(h.TimeoutSeconds, defaultHookSeconds), h.User, h.Service},
		cmp.Or(checkCommand(field+".cmd", h.Cmd), CheckUser(field+".user", h.User), checkOptionalName(field+".service", h.Service))
}

// with applies the parts of a change that are not simple settings.
func (i Idleness) with(change IdlenessChange) (_ Idleness, err error) {
	if change.Ignore != nil {
		if len(*change.Ignore) > maxIgnoreRules {
			return i, Invalid("ignore", "is limited to %d rules", maxIgnoreRules)
		}
		i.Ignore = nil
		for n, rule := range *change.Ignore {
			if rule, err = rule.clean(fmt.Sprintf("ignore[%d]", n)); err != nil {
				return i, err
			}
			i.Ignore = append(i.Ignore, rule)
		}
	}
	if i.BeforeSleep, err = change.BeforeSleep.clean("before_sleep", i.BeforeSleep); err == nil {
		i.AfterWake, err = change.AfterWake.clean("after_wake", i.AfterWake)
	}
	return i, err
}

// Obstacle is one thing that keeps a running sandbox from sleeping now.
type Obstacle struct {
	Reason string     `json:"reason" enum:"not_persistent,no_idle_timeout,keep_awake,requests_in_flight,recent_activity,sleep_failed"`
	Detail string     `json:"detail"`
	Until  *time.Time `json:"until,omitempty" doc:"When it ends, if nothing else happens."`
}
