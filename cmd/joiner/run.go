package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/monitor"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run", Short: "Run the engine without a console", Args: takes(0, 0),
		Long: `Run the engine without a console, under a Lease, with JSON logs. Consoles attach to it.

It leads, unless it finds NAP or Karpenter: then it keeps their pauses and ask mode going.
Pass --lead to take over from a Karpenter that has been stopped.`}
	cfg := engine.Config{Host: engine.Headless}
	conn, flags := addConnection(cmd), cmd.Flags()
	conn.cloud.addOverrides(cmd)
	addBatchFlags(cmd, &cfg)
	var level slog.Level
	lead := flags.Bool("lead", false, "lead or fail; never fall back on accompanying a Karpenter")
	health := flags.String("health-addr", "", "serve /healthz and /readyz at this address, such as :8081")
	metrics := flags.String("metrics-addr", "", "serve /metrics at this address, such as :8080")
	hook := flags.String("webhook-url", "", "POST here when a proposal starts to wait (default: $JOINER_WEBHOOK_URL)")
	flags.BoolVar(&cfg.ReadOnly, "readonly", false, "only watch and serve metrics")
	flags.Var(positive(&cfg.LeaseDuration, engine.DefaultLeaseDuration), "lease-duration", "how long a standby waits for a dead leader")
	flags.TextVar(&level, "log-level", slog.LevelInfo, "debug, info, warn or error")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		leads := mayLead
		switch {
		case *lead && cfg.ReadOnly:
			return usagef("--lead creates VMs, so it cannot go with --readonly")
		case cfg.LeaseDuration < 2*time.Second:
			return usagef("--lease-duration must be at least 2s")
		case *lead:
			leads = mustLead
		case cfg.ReadOnly:
			leads = neverLead
		}
		webhook := cmp.Or(*hook, os.Getenv("JOINER_WEBHOOK_URL"))
		if u, err := url.Parse(webhook); webhook != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https") {
			return usagef("the webhook must be an http or https URL") // the URL may hold a secret
		}
		cfg.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
		klog.SetSlogLogger(cfg.Log)
		m := monitor.New(webhook, version(), cfg.Log)
		cfg.Observer = m
		g := newGroup(cmd.Context())
		defer g.stop()
		// Liveness is served while Azure is still being discovered.
		for address, mux := range m.Handlers(*health, *metrics) {
			if err := serve(g, address, mux); err != nil {
				return err
			}
		}
		s, err := conn.open(cmd.Context(), cfg, leads)
		if err != nil {
			return err
		}
		defer s.stop()
		cfg.Log.Info("started", "version", version(), "context", s.View().Banner.Context)
		m.Run(cmd.Context(), s)
		return nil
	}
	return cmd
}

func serve(g *group, address string, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if errors.As(err, new(*net.AddrError)) {
		return usagef("%q is no address to serve at, such as :8080", address)
	} else if err != nil {
		return fmt.Errorf("cannot serve at %s: %w", address, err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	g.run(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { server.Close() })()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.ErrorS(err, "stopped serving", "address", address)
		}
	})
	return nil
}
