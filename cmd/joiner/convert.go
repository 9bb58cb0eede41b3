package main

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/joiner-aks/joiner/engine/crash"
	"github.com/joiner-aks/joiner/engine/manifest"
	"github.com/joiner-aks/joiner/engine/view"
)

// fileFlags is the -f flag.
type fileFlags struct{ paths []string }

func addFileFlags(cmd *cobra.Command) *fileFlags {
	f := &fileFlags{}
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "a file, a folder, or - for standard input; may be repeated")
	completeFlag(cmd, "filename", completeFiles)
	cmd.ValidArgsFunction = completeFiles
	return f
}

// input takes further arguments as paths too, so that the shell's -f *.yaml works.
func (f *fileFlags) input(cmd *cobra.Command, args []string) manifest.Input {
	// Reading takes no context and leaves nothing to clean up, so a signal may end the process.
	signal.Reset(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	return manifest.Input{Paths: append(f.paths, args...), Stdin: cmd.InOrStdin()}
}

func newConvertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert -f PATH...",
		Short: "Rewrite Provisioners, v1beta1 NodePools and pools from EKS as today's",
		Long: `Rewrite v1alpha5 Provisioners, v1beta1 NodePools, v1alpha2 node classes and pools from EKS
for today's API on Azure. The result goes to standard output, with all other objects, and what
changed meaning or was dropped to standard error. No file is changed.`,
		Example: "  joiner convert -f old/ > pools.yaml",
	}
	files, out := addFileFlags(cmd), addOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in := files.input(cmd, args)
		if len(in.Paths) == 0 {
			return usagef("name what to convert with -f PATH, or -f - for standard input")
		}
		objects, notes, err := manifest.Convert(in)
		if err != nil {
			return usageError{err}
		}
		for _, note := range notes {
			fmt.Fprintln(cmd.ErrOrStderr(), "note:", view.Clean(note))
		}
		if out.format == "json" {
			list := &unstructured.UnstructuredList{Items: objects}
			list.SetAPIVersion("v1")
			list.SetKind("List")
			return out.print(cmd.OutOrStdout(), list, nil)
		}
		documents := make([][]byte, len(objects))
		var encoding crash.ErrGroup
		encoding.SetLimit(runtime.GOMAXPROCS(0))
		for i, obj := range objects {
			encoding.Go(func() (err error) {
				documents[i], err = yaml.Marshal(obj.Object) // the encoder behind kubectl's, without its trip through JSON
				return err
			})
		}
		if err := encoding.Wait(); err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(bytes.Join(documents, []byte("---\n")))
		return err
	}
	return cmd
}
