// Command rouse-hostd runs the sandboxes of one machine for edges that run as separate programs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/rouse-proxy/rouse/hostd"
	"github.com/rouse-proxy/rouse/internal/secret"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "rouse-hostd:", err)
		os.Exit(1)
	}
}

func run() error {
	var config hostd.Config
	flag.StringVar(&config.Dir, "dir", "/var/lib/rouse-hostd", "folder for templates, disks and memory images")
	flag.StringVar(&config.ControlURL, "control", "http://127.0.0.1:8080", "URL of an edge's API, or with --tls of its cluster_listen; separate several with commas")
	flag.StringVar(&config.Listen, "listen", "", "where edges reach this daemon: unix:/PATH, or an IP and port, which needs --tls unless it is loopback (default: a socket under /run/rouse)")
	flag.StringVar(&config.Advertise, "advertise", "", "host and port that edges dial over TLS (default: --listen)")
	flag.StringVar(&config.TLS, "tls", "", "folder from \"rouse certs host\", for mutual TLS with the edges")
	monitoring := flag.String("metrics", "", "`address` at which to serve /metrics, /livez and /readyz to anyone, such as 127.0.0.1:9091 (default: none)")
	logJSON := flag.Bool("log-json", false, "write each line of the log as a JSON object")
	secretFile := flag.String("secret-file", "", "file with the secret shared with edges (default: the variable ROUSE_HOST_SECRET)")
	hibernate := flag.Bool("hibernate-on-exit", false, "hibernate every sandbox at SIGINT or SIGTERM, as SIGUSR2 always does, in place of leaving it running")
	config.AddFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("only flags are taken, not %q", flag.Arg(0))
	}

	if *logJSON {
		config.Logger = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	}

	var err error
	if *secretFile != "" {
		config.Secret, err = secret.Read(*secretFile)
	} else if config.Secret = secret.Clean(os.Getenv("ROUSE_HOST_SECRET")); config.Secret == "" {
		err = errors.New("set ROUSE_HOST_SECRET, or --secret-file, to the edges' host_secret")
	}
	if err != nil {
		return err
	}

	var listener net.Listener
	if *monitoring != "" {
		if listener, err = net.Listen("tcp", *monitoring); err != nil {
			return fmt.Errorf("--metrics must be a free address of this machine: %w", err)
		}
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR2)
	daemon, err := hostd.Start(context.Background(), config)
	if err != nil {
		return err
	}
	if listener != nil {
		go serveMonitoring(listener, daemon)
	}
	underSystemd, _ := systemd.SdNotify(true, systemd.SdNotifyReady)
	if <-signals == syscall.SIGUSR2 || *hibernate || underSystemd && machineIsStopping() {
		return daemon.HibernateAndClose()
	}
	return daemon.Close()
}

// machineIsStopping tells a shutdown or a reboot, which no sandbox would outlive, from a stop of the daemon alone.
func machineIsStopping() bool {
	state, _ := exec.Command("systemctl", "is-system-running").Output() // It fails in every state but "running".
	return strings.TrimSpace(string(state)) == "stopping"
}
