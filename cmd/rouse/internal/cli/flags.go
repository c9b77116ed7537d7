package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/spf13/pflag"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// parsed is a flag that a function reads.
type parsed struct {
	kind string
	set  func(string) error
}

func (p parsed) Set(text string) error { return p.set(text) }
func (p parsed) Type() string          { return p.kind }
func (parsed) String() string          { return "" }

// optional adds a flag that leaves its field nil unless it is given, so that the default is the server's.
func optional[T any](flags *pflag.FlagSet, field **T, name, kind string, parse func(string) (T, error), usage string) {
	flags.Var(parsed{kind, func(text string) error {
		value, err := parse(strings.ToLower(strings.TrimSpace(text)))
		*field = &value
		return err
	}}, name, usage)
	if kind == "bool" {
		flags.Lookup(name).NoOptDefVal = "true"
	}
}

func parseSeconds(text string) (int, error) {
	if seconds, err := strconv.Atoi(text); err == nil {
		return seconds, nil
	}
	duration, err := caddy.ParseDuration(strings.ToLower(text))
	if err != nil || duration%time.Second != 0 {
		return 0, fmt.Errorf("a time must be whole seconds, such as 90, 5m, 2h or 7d, not %q", text)
	}
	return int(duration / time.Second), nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("it must be true or false, not %q", text)
}

func parseWhole(text string) (int, error) {
	number, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return number, nil
}

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errors.New("it must be a number, such as 2 or 0.5")
	}
	return number, nil
}

// pairsFlag adds a flag for NAME=VALUE that may be repeated. A variable with no value has this process's.
func pairsFlag(flags *pflag.FlagSet, field *map[string]string, name, short, usage string) {
	flags.VarP(parsed{"NAME=VALUE", func(text string) error {
		key, value, found := strings.Cut(text, "=")
		if !found && name == "env" {
			value, found = os.LookupEnv(key)
		}
		if !found {
			return errors.New("it must be NAME=VALUE")
		}
		if *field == nil {
			*field = map[string]string{}
		}
		(*field)[key] = value
		return nil
	}}, name, short, usage+"; may be repeated")
}

// machineFlags are those that create and deploy share.
func machineFlags(flags *pflag.FlagSet, request *rouse.SandboxRequest) {
	flags.StringVarP(&request.Template, "template", "t", "", "the root filesystem (default base); see rouse template")
	optional(flags, &request.CPU, "cpu", "cores", parseNumber, "CPU time (default 1)")
	optional(flags, &request.MemoryMB, "memory-mb", "int", parseWhole, "memory (default 512)")
	diskFlag(flags, &request.DiskGB)
	pairsFlag(flags, &request.Env, "env", "e", "an environment variable")
}

func diskFlag(flags *pflag.FlagSet, field **int) {
	optional(flags, field, "disk-gb", "int", parseWhole, "the disk's size: 10, 20 or 40")
}

func idleFlag(flags *pflag.FlagSet, field **int) {
	optional(flags, field, "idle", "time", parseSeconds, "how long a persistent sandbox is idle before it sleeps; 0 is never (at first 5m)")
}

func deadlineFlag(flags *pflag.FlagSet, field **int) {
	optional(flags, field, "deadline", "time", parseSeconds, "delete it this long from now, whatever it is doing; 0 is never")
}

func clockFlags(flags *pflag.FlagSet, clocks *rouse.ClockChange) {
	optional(flags, &clocks.Persistent, "persistent", "bool", parseBool, "sleep when idle and wake on request, with no TTL")
	optional(flags, &clocks.TTLSeconds, "ttl", "time", parseSeconds, "how long any other is idle before it is deleted (at first 1h)")
	idleFlag(flags, &clocks.IdleTimeoutSeconds)
	flags.StringVar(&clocks.IdleAction, "idle-action", "", "how it sleeps: hibernate, pause or stop")
	deadlineFlag(flags, &clocks.DeadlineSeconds)
	optional(flags, &clocks.KeepAwakeSeconds, "keep-awake", "time", parseSeconds, "do not sleep for this long")
	optional(flags, &clocks.BusyCPU, "busy-cpu", "cores", parseNumber, "count this much CPU use as activity")
}
