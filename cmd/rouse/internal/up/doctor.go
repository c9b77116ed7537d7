package up

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/rouse-proxy/rouse/control"
	"github.com/rouse-proxy/rouse/hostd"
)

// Doctor checks that Run could start with these options, and says how to fix what would stop it.
func Doctor(o Options, out io.Writer) (err error) {
	ctx := context.Background()
	o.host.Dir, o.host.ControlURL = o.dir, "http://localhost" // Run works out the real one.
	_, redisErr := findRedis()
	if o.redis != "" {
		if redisErr = control.PingRedis(ctx, o.redis); redisErr != nil && !control.IsUnfitRedis(redisErr) {
			redisErr = fmt.Errorf("start the server that --redis names: %w", redisErr)
		}
	}
	for _, finding := range append(hostd.Diagnose(ctx, o.host), hostd.Finding{Subject: "Redis", Problem: redisErr}) {
		if finding.Problem == nil {
			fmt.Fprintf(out, "ok    %s\n", finding.Subject)
			continue
		}
		verdict := "note"
		if !finding.Optional {
			verdict, err = "FAIL", errors.New("this machine is not ready")
		}
		fmt.Fprintf(out, "%s  %s: %s\n", verdict, finding.Subject, strings.ReplaceAll(finding.Problem.Error(), "\n", "; "))
	}
	return err
}
