// Command up runs the lab until it is interrupted. It is `make lab`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/joiner-aks/joiner/cmd/lab/controlplane"
	"github.com/joiner-aks/joiner/cmd/lab/rig"
)

const instructions = `The lab is up: a Kubernetes control plane at %[1]s and an emulated Azure at %[2]s.
In another terminal:

  export KUBECONFIG=%[3]s
  %[4]s --lead --emulator %[2]s
  %[5]s scale deployment inflate --replicas 6
  %[5]s get nodeclaims,proposals,nodes

Logs are in %[6]s. Press ctrl+c to stop everything and delete it.
`

func main() {
	bootTime := flag.Duration("boot-time", 5*time.Second, "how long a VM takes to join")
	flag.Parse()
	if err := run(*bootTime); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(bootTime time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	fmt.Println("Starting the lab. The first run builds etcd, which takes a few minutes.")
	lab, err := rig.Start(ctx, rig.Options{BootTime: bootTime})
	if err != nil {
		return err
	}
	defer lab.Stop()
	fmt.Printf(instructions, lab.URL, lab.EmulatorURL, lab.Kubeconfig(controlplane.Admin), lab.Joiner, lab.Kubectl, lab.Dir)

	children := lab.Processes()
	ended := make(chan *controlplane.Process, len(children))
	for _, p := range children {
		go func() {
			<-p.Done()
			ended <- p
		}()
	}
	select {
	case <-ctx.Done():
	case p := <-ended:
		// A terminal's ctrl+c reaches the children too, and one of them may end before it reaches us.
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
			return fmt.Errorf("%s exited with status %d:\n%s", p.Name, p.ExitCode(), p.Tail(15))
		}
	}
	return nil
}
