package main

import (
	"github.com/spf13/cobra"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "joiner",
		Short:         "A console for AKS with a supervised node provisioning engine inside",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.AddCommand(newConvertCommand(), newEmulateCommand(), newSKUsCommand())
	return root
}
