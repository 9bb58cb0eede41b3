package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/joiner-aks/joiner/azure"
	"github.com/joiner-aks/joiner/cmd/joiner/internal/sandbox"
	"github.com/joiner-aks/joiner/engine/crash"
)

type emulateFlags struct {
	kubeconfig, listen  string
	bootTime, heartbeat time.Duration
}

func newEmulateCommand() *cobra.Command {
	var flags emulateFlags
	cmd := &cobra.Command{
		Use:   "emulate --kubeconfig FILE [--listen ADDRESS]",
		Short: "Serve an emulated Azure, and play the kubelets of a local control plane",
		Long: `Serve an emulated Azure whose VMs join a control plane on this machine, and play their kubelets.
Other commands reach it with --emulator URL. Its VMs live in memory and end with it.

It adds three system nodes, a bootstrap token and a CA to the cluster, so it refuses an API server
that is not on loopback or has real nodes. Beside Azure's APIs it serves:

` + sandbox.Endpoints,
		Args: func(cmd *cobra.Command, args []string) error {
			if err := cobra.NoArgs(cmd, args); err != nil {
				return usageError{err}
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return emulate(cmd.Context(), cmd.OutOrStdout(), flags) },
	}
	cmd.Flags().StringVar(&flags.kubeconfig, "kubeconfig", "", "kubeconfig of the control plane (required; KUBECONFIG is not read)")
	completeFlag(cmd, "kubeconfig", completeFiles)
	cmd.Flags().StringVar(&flags.listen, "listen", "127.0.0.1:0", "loopback address to serve on; port 0 picks a free one")
	cmd.Flags().DurationVar(&flags.bootTime, "boot-time", sandbox.DefaultBootTime, "how long a VM takes to join")
	cmd.Flags().DurationVar(&flags.heartbeat, "heartbeat", 10*time.Second, "how often each node renews its Lease")
	return cmd
}

// config checks the flags and returns the connection that they name, without using it.
func (f emulateFlags) config() (*rest.Config, error) {
	if host, _, err := net.SplitHostPort(f.listen); err != nil || !azure.IsLoopback(host) {
		return nil, usagef("--listen %q is not a loopback address with a port, such as 127.0.0.1:8089", f.listen)
	}
	if f.bootTime <= 0 || f.heartbeat <= 0 {
		return nil, usagef("--boot-time and --heartbeat must be above zero")
	}
	if f.kubeconfig == "" {
		return nil, usagef("--kubeconfig is required\n`make lab` starts a control plane and this command together")
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", f.kubeconfig)
	if err != nil {
		return nil, usagef("cannot use the kubeconfig: %w", err)
	}
	if server, _, err := rest.DefaultServerUrlFor(cfg); err != nil || !azure.IsLoopback(server.Hostname()) || cfg.Proxy != nil {
		return nil, usagef("the API server %s is not on loopback, or is behind a proxy\nThe emulator adds fake nodes, so it works only on a control plane such as that of `make lab`", cfg.Host)
	}
	return cfg, nil
}

func emulate(ctx context.Context, out io.Writer, flags emulateFlags) error {
	cfg, err := flags.config()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", flags.listen)
	if err != nil {
		return fmt.Errorf("%w\nPick another address with --listen", err)
	}
	defer listener.Close()
	cloud, err := sandbox.Attach(ctx, cfg, flags.bootTime)
	if err != nil {
		return err
	}
	cloud.Kubelets.Heartbeat = flags.heartbeat

	ctx, cancel := context.WithCancel(ctx)
	server := &http.Server{Handler: cloud.Handler(), ReadHeaderTimeout: time.Minute}
	var running crash.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		cloud.Run(ctx)
		server.Close()
	})
	fmt.Fprintf(out, "Emulating Azure for %s. Give other commands --emulator http://%s\n", cfg.Host, listener.Addr())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
