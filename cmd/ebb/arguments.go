package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
)

// expectArgs accepts from least to most arguments, and otherwise says what it expected.
func expectArgs(least, most int, what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch n := len(args); {
		case n >= least && n <= most:
			return nil
		case n == 0:
			return fmt.Errorf("expected %s", what)
		default:
			return fmt.Errorf("expected %s, and got %.200q", what, args[:min(n, most+3)])
		}
	}
}

// refuseFlags returns a usage error if any of these flags was given, since it would do nothing.
func refuseFlags(cmd *cobra.Command, why string, names ...string) error {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return usagef("--%s %s", names[i], why)
	}
	return nil
}

// checkPhrase checks an argument that is a text, such as a query. A file's name in its place
// means that the text was left out.
func checkPhrase(what, text string) error {
	switch info, err := os.Stat(text); {
	case strings.TrimSpace(text) == "":
		return usagef("the %s is empty", what)
	case !utf8.ValidString(text):
		return usagef("the %s is not valid UTF-8", what)
	case err == nil && info.Mode().IsRegular() && filepath.Ext(text) != "":
		return usagef("the %s comes first, and %s is a file; if that is the %[1]s, add a space to it", what, quoteUnprintable(text))
	}
	return nil
}

// completeFlag has a shell offer these values for a flag, and no files.
func completeFlag(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// completeFilesSparingly keeps a shell from offering files for a number, a size or a name.
func completeFilesSparingly(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		placeholder, _ := pflag.UnquoteUsage(f)
		_, hasValues := cmd.GetFlagCompletionFunc(f.Name)
		if !hasValues && f.Name != "model" && !strings.EqualFold(placeholder, "file") {
			completeFlag(cmd, f.Name)
		}
	})
}

var weightTypes = map[string]nn.Precision{"f32": ebb.Float32, "f16": ebb.Float16, "int8": ebb.Int8, "q8_0": ebb.Q8_0, "q4_0": ebb.Q4_0}

// weightsFlag is the value of --weights.
type weightsFlag string

func (w *weightsFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(w), "weights", "", "the `type` to hold the weights in: f32, f16, int8, q8_0 or q4_0 (default f32, but chat models keep 16 bits)")
	completeFlag(cmd, "weights", slices.Sorted(maps.Keys(weightTypes))...)
}

func (w weightsFlag) check() error {
	if w != "" && w.precision() == nil {
		return usagef("--weights is %q, and must be f32, f16, int8, q8_0 or q4_0", w)
	}
	return nil
}

func (w weightsFlag) precision() nn.Precision { return weightTypes[strings.ToLower(string(w))] }

func (w weightsFlag) rounds() bool { return w != "" && w.precision() != ebb.Float32 }
