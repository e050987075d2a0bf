package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/internal/files/atomicfile"
)

func plotCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "plot [flags] FILE",
		Short: "Draw a memory timeline as an SVG",
		Long: `Draw a memory timeline as an SVG that marks the peak and lists what held it.

FILE comes from --trace, or from ebbdebug.StartTimeline in your own program.`,
		Example: `  ebb generate --trace trace.json "The tide"
  ebb plot trace.json -o timeline.svg`,
		Args: expectArgs(1, 1, "one FILE, from --trace"),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			if in, err := file.Stat(); err == nil {
				if out, err := os.Stat(output); err == nil && os.SameFile(in, out) {
					return usagef("-o %s would overwrite the trace", output)
				}
			}
			t, err := readTimeline(cmd.Context(), file)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if output == "" {
				return drawTimeline(cmd.OutOrStdout(), t)
			}
			return atomicfile.Write(output, func(w io.Writer) error { return drawTimeline(w, t) })
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the SVG to `FILE`, not to standard output")
	return cmd
}
