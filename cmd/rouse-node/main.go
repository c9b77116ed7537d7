// Command rouse-node runs beside a host daemon in Kubernetes, and drains the host while its node is cordoned.
//
// `kubectl drain` passes over a DaemonSet's pods. So this program keeps a guard pod on the node, which a disruption
// budget protects from eviction, and deletes it once the host is drained. The Helm chart gives it its settings.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/rouse-proxy/rouse/internal/retry"
	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

const period, callTimeout = 3 * time.Second, time.Minute

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "rouse-node:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	n := &node{name: os.Getenv("NODE_NAME"), dir: os.Getenv("HOST_DIR")}
	if n.cluster, err = inCluster(os.Getenv("GUARD_POD")); err != nil {
		return err
	}
	if n.api, err = rouse.New(rouse.Config{RetryFor: -1}); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	for told := ""; ctx.Err() == nil; retry.Pause(ctx, period) {
		round, cancel := context.WithTimeout(ctx, callTimeout)
		state, err := n.reconcile(round)
		if cancel(); err != nil {
			state = err.Error()
		}
		if state != told {
			told = state
			slog.Info(state, "node", n.name)
		}
	}
	return nil
}

// node is one of Kubernetes's nodes, and the host on it.
type node struct {
	name, dir string
	cluster   *cluster
	api       *rouse.Client
}

// reconcile makes the host and the guard agree with the node, and describes how things stand.
func (n *node) reconcile(ctx context.Context) (string, error) {
	cordoned, err := n.cluster.isCordoned(ctx, n.name)
	if err != nil {
		return "", err
	}
	// The mark tells a drain that this program began, and so may end, from one that an operator asked for.
	mark := filepath.Join(n.dir, "cordoned")
	_, unmarked := os.Stat(mark)
	if !cordoned && unmarked != nil {
		return "the node is in use", n.cluster.keepGuard(ctx)
	}
	host, err := n.host(ctx)
	switch {
	case err != nil:
	case !cordoned:
		if _, err = n.api.EndDrain(ctx, host.ID); err == nil {
			err = os.Remove(mark)
		}
		return "the node is back in use", errors.Join(err, n.cluster.keepGuard(ctx))
	case host.State == "drained":
		return "the host is drained", n.cluster.removeGuard(ctx)
	case !host.Draining:
		if err = os.WriteFile(mark, nil, 0o600); err == nil {
			_, err = n.api.Drain(ctx, host.ID)
		}
	}
	return strings.TrimSpace("the host is draining. " + host.DrainError), errors.Join(err, n.cluster.keepGuard(ctx))
}

func (n *node) host(ctx context.Context) (rouse.Host, error) {
	var identity struct{ ID string }
	data, err := os.ReadFile(filepath.Join(n.dir, "host.json"))
	if err = cmp.Or(err, json.Unmarshal(data, &identity)); err != nil {
		return rouse.Host{}, err
	}
	return n.api.Host(ctx, identity.ID)
}
