package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/setting"
)

// UnmarshalCaddyfile reads the directive. Any option but workspace declares the sandbox.
//
//	rouse_app [<matcher>] <name> <port> {
//		workspace    <name>
//		template     <name>
//		image        <reference>
//		entrypoint   on|off
//		program      <word>...
//		command      <word>...
//		user         <user>[:<group>]
//		stop_signal  <signal>
//		stop_timeout <duration>
//		ready_cmd    <shell line>|none
//		pid_namespace private|shared
//		ready_path   <path>
//		service      <name> <shell line> [<folder>]
//		env          <name> <value>
//		cpu          <cores>
//		memory_mb    <megabytes>
//		disk_gb      10|20|40
//		ignore       (path|method|user_agent|websocket_protocol|status <value>)...
//		before_sleep <shell line> [<timeout> [<user> [<service>]]]
//		after_wake   <shell line> [<timeout> [<user> [<service>]]]
//		schedule     <name> <cron> <shell line> [(time_zone|user|service|timeout <value>)...]
//		volume       <folder>...
//		upgrade      on|off
//		protocol     http|h2c|tcp
//		subdomain    <label>
//		edge_port    <port>|any
//		allow_from   <range>...
//		answer_wait  <duration>
//		visibility   private|public
//		rewrite_host
//		refuse_loopback
//		<setting>    <value>    # each simple setting of sandbox.ClockChange, such as: idle_timeout 5m
//	}
func (s *Site) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	var port string
	if d.Next(); !d.AllArgs(&s.Name, &port) || whole(&s.Port, port) != nil {
		return d.Err("rouse_app takes a sandbox's name and a port")
	}
	// A setting that is not given is reset at a reload, so that the Caddyfile alone decides the sandbox's settings.
	r := &sandbox.Request{Env: map[string]string{}, Ports: []sandbox.Port{{Port: s.Port}}}
	r.Ignore, r.BeforeSleep, r.AfterWake = &[]sandbox.IgnoreRule{}, new(sandbox.Hook), new(sandbox.Hook)
	r.Schedules = &[]sandbox.Schedule{}
	options, seen := s.options(r), map[string]bool{}
	for _, declared := range setting.All[sandbox.ClockChange]() {
		if declared.Option != "" {
			declared.Reset(r)
			options[declared.Option] = settingOption(declared, r)
		}
	}
	if _, err := s.declare(); err != nil {
		return d.Errf("rouse_app: %v", err)
	}
	for d.NextBlock(0) {
		name := strings.ToLower(d.Val())
		option, known := options[name]
		args := d.RemainingArgs()
		switch {
		case !known:
			return d.Errf("unknown rouse_app option %q; the options are %s", name, strings.Join(slices.Sorted(maps.Keys(options)), ", "))
		case seen[name] && !option.repeats:
			return d.Errf("%s is given twice", name)
		case len(args) < option.least || len(args) > option.most:
			return d.Errf("%s takes %s; put quotes around a value that has spaces", name, option.takes)
		}
		if seen[name] = true; name != "workspace" {
			s.Sandbox = r
		}
		// The declaration is checked after each line, so that an error can name the line.
		err := option.set(args)
		if err == nil {
			err = s.checkSoFar(r)
		}
		if err != nil {
			return d.Errf("%s: %v", name, err)
		}
	}
	if _, err := s.declareWhole(); err != nil {
		return d.Errf("rouse_app: %v", err)
	}
	return nil
}

// checkSoFar checks a declaration whose later lines may yet make its port a public tcp port.
func (s *Site) checkSoFar(r *sandbox.Request) error {
	port := &r.Ports[0]
	defer func(given sandbox.Port) { *port = given }(*port)
	if port.EdgePort != 0 || port.AllowFrom != nil {
		port.Protocol, port.Visibility = cmp.Or(port.Protocol, sandbox.TCP), cmp.Or(port.Visibility, sandbox.Public)
	}
	_, err := s.declare()
	return err
}

type siteOption struct {
	takes       string
	least, most int
	repeats     bool
	set         func(args []string) error
}

func (s *Site) options(r *sandbox.Request) map[string]siteOption {
	one := func(set func(string) error) siteOption {
		return siteOption{"one value", 1, 1, false, func(args []string) error { return set(args[0]) }}
	}
	word := func(field *string) siteOption { return one(func(value string) error { *field = value; return nil }) }
	words := func(field *[]string) siteOption {
		return siteOption{"one or more words", 1, math.MaxInt, false, func(args []string) error { *field = args; return nil }}
	}
	hook := func(hook *sandbox.Hook) siteOption {
		return siteOption{"a shell line, and optionally a timeout, a user and a service", 1, 4, false, func(args []string) error {
			timeout, err := seconds(append(slices.Clip(args), "0")[1])
			*hook = sandbox.Hook{Cmd: args[0], TimeoutSeconds: int(timeout), User: append(args, "", "")[2], Service: append(args, "", "", "")[3]}
			return err
		}}
	}
	return map[string]siteOption{
		"workspace": word(&s.Workspace), "template": word(&r.Template), "image": word(&s.Image),
		"program": words(&r.Overrides.Entrypoint), "command": words(&r.Overrides.Cmd),
		"user": word(&r.Overrides.User), "stop_signal": word(&r.Overrides.StopSignal), "ready_cmd": word(&r.Overrides.ReadyCmd),
		"pid_namespace": word(&r.Overrides.PIDNamespace),
		"stop_timeout": one(func(value string) error {
			timeout, err := seconds(value)
			r.Overrides.StopTimeoutSeconds = int(timeout)
			return err
		}),
		"ready_path":      word(&r.Ports[0].ReadyPath),
		"protocol":        word(&r.Ports[0].Protocol),
		"visibility":      word((*string)(&r.Ports[0].Visibility)),
		"entrypoint":      one(func(value string) error { s.Entrypoint = new(false); return onOrOff(s.Entrypoint, value) }),
		"refuse_loopback": {"no value", 0, 0, false, func([]string) error { r.Ports[0].RefuseLoopback = true; return nil }},
		"before_sleep":    hook(r.BeforeSleep), "after_wake": hook(r.AfterWake),
		"cpu":          one(func(value string) error { r.CPU = new(0.0); return fraction(r.CPU, value) }),
		"memory_mb":    one(func(value string) error { r.MemoryMB = new(0); return whole(r.MemoryMB, value) }),
		"disk_gb":      one(func(value string) error { r.DiskGB = new(0); return whole(r.DiskGB, value) }),
		"rewrite_host": {"no value", 0, 0, false, func([]string) error { r.Ports[0].RewriteHost = true; return nil }},
		"env":          {"a name and a value", 2, 2, true, func(args []string) error { r.Env[args[0]] = args[1]; return nil }},
		"service": {"a name, a shell line and an optional folder", 2, 3, true, func(args []string) error {
			service := sandbox.Service{Name: args[0], Cmd: args[1], Cwd: append(args, "")[2]}
			if r.Services = append(r.Services, service); service.Cwd != "" && !strings.HasPrefix(service.Cwd, "/") {
				return fmt.Errorf("the folder %q must start with /; put quotes around a shell line that has spaces", service.Cwd)
			}
			return nil
		}},
		"subdomain":  word(&r.Ports[0].Subdomain),
		"upgrade":    one(func(value string) error { return onOrOff(&s.Upgrade, value) }),
		"volume":     {"one or more folders", 1, math.MaxInt, true, func(args []string) error { r.Volumes = append(r.Volumes, args...); return nil }},
		"allow_from": {"one or more ranges", 1, math.MaxInt, false, func(args []string) error { r.Ports[0].AllowFrom = &args; return nil }},
		"edge_port": one(func(value string) error {
			if r.Ports[0].EdgePort = sandbox.AnyEdgePort; strings.EqualFold(value, "any") {
				return nil
			}
			return whole(&r.Ports[0].EdgePort, value)
		}),
		"answer_wait": one(func(value string) error {
			wait, err := seconds(value)
			r.Ports[0].AnswerWaitSeconds = int(wait)
			return err
		}),
		"schedule": {"a name, a cron line, a shell line, and pairs such as `time_zone Europe/Berlin`", 3, 11, true, func(args []string) error {
			schedule, err := parseSchedule(args)
			*r.Schedules = append(*r.Schedules, schedule)
			return err
		}},
		"ignore": {"pairs such as `path /health`", 2, 10, true, func(args []string) error {
			rule, err := parseRule(args)
			*r.Ignore = append(*r.Ignore, rule)
			return err
		}},
	}
}

// settingOption returns the option for one of the simple settings that package sandbox declares.
func settingOption(declared setting.Setting, r *sandbox.Request) siteOption {
	return siteOption{"one value", 1, 1, false, func(args []string) (err error) {
		var value any = args[0]
		var number float64
		var integer int
		var on bool
		switch {
		case declared.IsTime:
			value, err = seconds(args[0])
		case declared.Kind == reflect.Bool:
			err = onOrOff(&on, args[0])
			value = on
		case declared.Kind == reflect.Float64:
			err = fraction(&number, args[0])
			value = number
		case declared.Kind != reflect.String:
			err = whole(&integer, args[0])
			value = integer
		}
		declared.Give(r, value)
		return err
	}}
}

func onOrOff(field *bool, value string) error {
	if *field = strings.EqualFold(value, "on"); !*field && !strings.EqualFold(value, "off") {
		return errors.New("must be on or off")
	}
	return nil
}

// readPairs fills fields from words that alternate their names and values.
func readPairs(words []string, fields map[string]*string, names string) error {
	for pair := range slices.Chunk(words, 2) {
		field := fields[strings.ToLower(pair[0])]
		if field == nil || len(pair) < 2 || *field != "" {
			return fmt.Errorf("%q is not one of %s, each once and with a value", pair[0], names)
		}
		*field = pair[1]
	}
	return nil
}

func parseSchedule(args []string) (sandbox.Schedule, error) {
	s, timeout := sandbox.Schedule{Name: args[0], Cron: args[1], Cmd: args[2]}, ""
	err := readPairs(args[3:], map[string]*string{"time_zone": &s.TimeZone, "user": &s.User, "service": &s.Service, "timeout": &timeout}, "time_zone, user, service and timeout")
	limit, limitErr := seconds(cmp.Or(timeout, "0"))
	s.TimeoutSeconds = int(limit)
	return s, cmp.Or(err, limitErr)
}

func parseRule(args []string) (rule sandbox.IgnoreRule, _ error) {
	status := ""
	fields := map[string]*string{"path": &rule.Path, "method": &rule.Method, "user_agent": &rule.UserAgent, "websocket_protocol": &rule.WebSocketProtocol, "status": &status}
	if err := readPairs(args, fields, "path, method, user_agent, websocket_protocol and status"); err != nil {
		return rule, err
	}
	if status == "" {
		return rule, nil
	}
	err := whole(&rule.Status, status)
	return rule, err
}

func whole(field *int, value string) (err error) {
	if *field, err = strconv.Atoi(value); err != nil {
		return fmt.Errorf("%q is not a whole number", value)
	}
	return nil
}

func fraction(field *float64, value string) (err error) {
	if *field, err = strconv.ParseFloat(value, 64); err != nil || strings.Trim(value, "0123456789.") != "" {
		return fmt.Errorf("%q is not a number", value)
	}
	return nil
}

func seconds(value string) (int64, error) {
	parsed, err := caddy.ParseDuration(strings.ToLower(value))
	if err != nil || parsed%time.Second != 0 {
		return 0, errors.New("must be a duration in whole seconds, such as 30s or 5m")
	}
	return int64(parsed / time.Second), nil
}

var _ caddyfile.Unmarshaler = (*Site)(nil)
