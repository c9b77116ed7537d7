package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/spf13/pflag"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/internal/setting"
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
	addFlag(flags, name, kind, usage, func(text string) error {
		value, err := parse(strings.ToLower(strings.TrimSpace(text)))
		*field = &value
		return err
	})
}

func addFlag(flags *pflag.FlagSet, name, kind, usage string, set func(string) error) {
	if flags.Var(parsed{kind, set}, name, usage); kind == "bool" {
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

// pairsFlag adds a flag for NAME=VALUE that may be repeated. For --env and --secret, a NAME with no value takes its value
// from this process's environment.
func pairsFlag(flags *pflag.FlagSet, field *map[string]string, name, short, usage string) {
	flags.VarP(parsed{"NAME=VALUE", func(text string) error {
		key, value, found := strings.Cut(text, "=")
		if !found && (name == "env" || name == "secret") {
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

// machineFlags adds the flags that create and deploy share.
func machineFlags(flags *pflag.FlagSet, request *rouse.SandboxRequest) {
	flags.StringVarP(&request.Template, "template", "t", "", "the root filesystem (default base); see rouse template")
	optional(flags, &request.CPU, "cpu", "cores", parseNumber, "CPU time (default 1)")
	optional(flags, &request.MemoryMB, "memory-mb", "int", parseWhole, "memory (default 512)")
	diskFlag(flags, &request.DiskGB)
	pairsFlag(flags, &request.Env, "env", "e", "an environment variable")
	secretFlag(flags, &request.Secrets)
	volumeFlag(flags, &request.Volumes)
}

func userFlag(flags *pflag.FlagSet, field *string, usage string) {
	flags.StringVarP(field, "user", "u", "", usage+": a name or a UID, with an optional :GROUP")
}

func serviceFlag(flags *pflag.FlagSet, field *string) {
	flags.StringVar(field, "service", "", "run it with this service's environment, folder and user; a deployed app is the service app")
}

func volumeFlag(flags *pflag.FlagSet, field *[]string) {
	flags.StringArrayVar(field, "volume", nil, "a folder that an upgrade to another template keeps (default the image's VOLUMEs); may be repeated")
}

func subdomainFlag(flags *pflag.FlagSet, field *string) {
	flags.StringVar(field, "subdomain", "", "a name under the previews' domain, such as pr-12; the app gets its URL as $ROUSE_APP_URL")
}

func waitFlag(flags *pflag.FlagSet, field **int) {
	optional(flags, field, "wait", "time", parseSeconds, "how long the app has to get ready (default 1m, or less if that saves held requests)")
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

// settingFlags adds a flag for each simple setting that package sandbox declares. The function that it returns copies the
// settings that were given into an SDK request, by their JSON names.
func settingFlags(flags *pflag.FlagSet) (putIn func(request any) error) {
	given := map[string]any{}
	for _, declared := range setting.All[sandbox.ClockChange]() {
		usage := strings.ToLower(declared.Doc[:1]) + strings.TrimSuffix(declared.Doc[1:], ".")
		if len(declared.Words) > 0 {
			usage += ": " + strings.Join(declared.Words, ", ")
		}
		if declared.Initial != "" {
			usage += " (at first " + declared.Initial + ")"
		}
		kind, parse := "string", func(text string) (any, error) { return text, nil }
		switch {
		case declared.IsTime:
			kind, parse = "time", untyped(parseSeconds)
		case declared.Kind == reflect.Bool:
			kind, parse = "bool", untyped(parseBool)
		case declared.Kind == reflect.Float64:
			kind, parse = cmp.Or(declared.Unit, "number"), untyped(parseNumber)
		case declared.Kind != reflect.String:
			kind, parse = cmp.Or(declared.Unit, "int"), untyped(parseWhole)
		}
		addFlag(flags, declared.Flag, kind, usage, func(text string) (err error) {
			given[declared.Name], err = parse(text)
			return err
		})
	}
	return func(request any) error {
		data, err := json.Marshal(given)
		return cmp.Or(err, json.Unmarshal(data, request))
	}
}

func untyped[T any](parse func(string) (T, error)) func(string) (any, error) {
	return func(text string) (any, error) { return parse(strings.ToLower(strings.TrimSpace(text))) }
}
