package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/joiner-aks/joiner/engine/view"
)

// output is the -o flag. Its format is empty for people.
type output struct {
	format  string
	formats []string
}

// addOutput gives cmd the -o flag, with json, yaml and any further formats.
func addOutput(cmd *cobra.Command, further ...string) *output {
	o := &output{formats: append([]string{"json", "yaml"}, further...)}
	cmd.Flags().VarP(o, "output", "o", "print as "+strings.Join(o.formats, ", "))
	completeFlag(cmd, "output", cobra.FixedCompletions(o.formats, cobra.ShellCompDirectiveNoFileComp))
	return o
}

func (o *output) String() string { return o.format }
func (o *output) Type() string   { return "format" }

func (o *output) Set(format string) error {
	if !slices.Contains(o.formats, format) {
		return fmt.Errorf("use one of %s", strings.Join(o.formats, ", "))
	}
	o.format = format
	return nil
}

// print writes value as JSON or YAML, or lets forPeople fill a table.
func (o *output) print(w io.Writer, value any, forPeople func(*table)) error {
	switch o.format {
	case "json":
		data, err := view.JSON(value)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	case "yaml":
		data, err := view.YAML(value)
		if err == nil {
			_, err = io.WriteString(w, view.CleanLines(string(data)))
		}
		return err
	}
	t := &table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	forPeople(t)
	return t.w.Flush()
}

// table aligns rows, and cleans every cell of what a terminal would obey.
type table struct{ w *tabwriter.Writer }

func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = view.Clean(fmt.Sprint(cell))
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// line writes text across the columns, which ends the block that they are aligned in.
func (t *table) line(format string, args ...any) { t.row(fmt.Sprintf(format, args...)) }

func age(t time.Time) string { return duration.HumanDuration(time.Since(t)) }

func say(cmd *cobra.Command, line string) { fmt.Fprintln(cmd.ErrOrStderr(), view.Clean(line)) }

func warn(cmd *cobra.Command, warnings []string) {
	for _, w := range warnings {
		say(cmd, "Warning: "+w)
	}
}
