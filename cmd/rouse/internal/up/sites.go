package up

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"

	"github.com/rouse-proxy/rouse/caddymodule"
)

// sites are what `rouse up` serves beside its plain port: a Caddyfile, or previews and the API over HTTPS.
type sites struct {
	caddyfile, cert, key string
	https                bool
}

// apiLabel is the name under the domain at which --https serves the API. One wildcard in DNS and in a certificate then covers all.
const apiLabel = "rouse"

func (s *sites) addFlags(flags *flag.FlagSet) {
	flags.StringVar(&s.caddyfile, "caddyfile", "", "a Caddyfile of sites to serve too; SIGUSR1 reloads it")
	flags.BoolVar(&s.https, "https", false, "serve previews, custom domains and "+apiLabel+".DOMAIN over HTTPS, with certificates from Let's Encrypt")
	flags.StringVar(&s.cert, "tls-cert", "", "a certificate `file` for *.DOMAIN, in place of one for each preview; it implies --https")
	flags.StringVar(&s.key, "tls-key", "", "that certificate's key `file`")
}

func (s *sites) areGiven() bool { return s.https || s.caddyfile != "" }

// check returns the domain as the edge is to have it.
func (s *sites) check(domain string) (string, error) {
	if s.cert != "" || s.key != "" {
		if _, err := tls.LoadX509KeyPair(s.cert, s.key); err != nil {
			return "", fmt.Errorf("--tls-cert and --tls-key must be a certificate and its key: %w", err)
		}
		s.https = true
	}
	switch lower := strings.ToLower(strings.TrimSpace(domain)); {
	case !s.https || strings.HasPrefix(lower, "https://") && s.caddyfile == "":
		return domain, nil
	case s.caddyfile != "":
		return "", errors.New("give --https or --caddyfile, not both; configs/https.Caddyfile has the sites that --https serves")
	case strings.HasPrefix(lower, "http://"):
		return "", errors.New("--https needs a --domain that does not start with http://")
	default:
		return "https://" + lower, nil
	}
}

// httpsSites returns the Caddyfile of --https, for a domain that check has returned.
func (s *sites) httpsSites(domain string) string {
	address, _ := url.Parse(strings.ToLower(strings.TrimSpace(domain))) // It has been parsed as a domain.
	name, port := strings.Trim(strings.TrimPrefix(address.Hostname(), "*."), "."), cmp.Or(address.Port(), "443")
	previews, api := "tls {\n on_demand\n }", "tls force_automate"
	if s.cert != "" {
		previews = "tls " + strconv.Quote(s.cert) + " " + strconv.Quote(s.key)
		api = previews
	}
	return fmt.Sprintf(`{
		https_port %[2]s
		skip_install_trust
		on_demand_tls {
			permission rouse previews
		}
	}
	%[3]s.%[1]s {
		%[4]s
		rouse_e2b
		rouse_api
	}
	*.%[1]s {
		%[5]s
		route {
			rouse_e2b
			rouse_preview
			error 404
		}
	}
	https:// {
		tls {
			on_demand
		}
		rouse_domains
	}`, name, port, apiLabel, api, previews)
}

// adapt returns the config of the sites, with app as its Rouse app. A Caddyfile's rouse block adds to app.
func (s *sites) adapt(app caddymodule.App) (*caddy.Config, error) {
	config := &caddy.Config{}
	source, err := []byte(nil), error(nil)
	if s.https {
		source = []byte(s.httpsSites(app.Domain))
	} else if s.caddyfile != "" {
		source, err = os.ReadFile(s.caddyfile)
	}
	given := app
	if err == nil && s.areGiven() {
		var adapted []byte
		if adapted, _, err = caddyconfig.GetAdapter("caddyfile").Adapt(source, map[string]any{"filename": cmp.Or(s.caddyfile, "--https"), "rouse": &app}); err == nil {
			err = json.Unmarshal(adapted, config)
		}
	}
	if err != nil {
		return nil, err
	} else if app.Redis != given.Redis || app.APIKey != given.APIKey || app.HostSecret != given.HostSecret || app.ClusterTLS != "" {
		return nil, fmt.Errorf("%s: `rouse up` runs its own Redis and host daemon, so leave redis, api_key, host_secret and cluster_tls out of the rouse block", s.caddyfile)
	}
	if config.AppsRaw == nil {
		config.AppsRaw = caddy.ModuleMap{}
	}
	config.AppsRaw["rouse"] = caddyconfig.JSON(app, nil)
	return config, nil
}
