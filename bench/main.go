// Bench measures ebb beside its peers, and writes the figures in README.md,
// docs/performance.md and docs/performance/results.md. Run it in its own folder:
//
//	go run -C bench .
//
// docs/performance/method.md describes the method, and how to add a row.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ebbml/ebb/gpu"
)

type settings struct {
	installs
	pattern, threads, docs    string
	without                   *regexp.Regexp
	rounds                    int
	quick, print, list, write bool
	sweep, offline, gpu       bool
	cases                     string
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (*settings, error) {
	set, flags := &settings{}, flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&set.pattern, "rows", "", "run the rows whose names match this `regexp`, and keep the others' results")
	flags.StringVar(&set.threads, "threads", "2,1", "`counts` of threads; without --rows, all but the first run a subset")
	flags.Func("without", "leave out the peers whose names match this `regexp`", func(pattern string) (err error) {
		set.without, err = regexp.Compile(pattern)
		return err
	})
	flags.IntVar(&set.rounds, "rounds", 0, "the number of times to time each side (default: 9, and as few as 3 where a step is slow)")
	flags.BoolVar(&set.list, "list", false, "list the rows, and run none")
	flags.BoolVar(&set.print, "print", false, "print the tables, and write nothing")
	flags.BoolVar(&set.quick, "quick", false, "only check, at tiny sizes, that every side runs and that they agree")
	flags.BoolVar(&set.write, "write", false, "write the pages and plots from the stored results, and run nothing")
	flags.StringVar(&set.docs, "docs", "../docs", "the manual's `folder`, which lies beside README.md")
	flags.BoolVar(&set.sweep, "sweep", false, "time every single operation beside PyTorch, on one thread, in place of the rows")
	flags.StringVar(&set.cases, "cases", "", "with --sweep, print the cases whose names match this `regexp`, and write nothing")
	flags.BoolVar(&set.offline, "offline", false, "print how ebb, ONNX Runtime and PyTorch scale with threads, on random weights; download, install and write nothing")
	flags.BoolVar(&set.gpu, "gpu", false, "run the conformance suite on a GPU, unless --rows is given, and then time it beside PyTorch, as --offline does")
	set.register(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	set.offline = set.offline || set.gpu
	forRows, threads := "", choose(set.gpu, strconv.Itoa(runtime.NumCPU()), scalingThreads(runtime.NumCPU()))
	flags.Visit(func(f *flag.Flag) {
		if f.Name == "threads" {
			threads = set.threads
		}
		if slices.Contains([]string{"rows", "threads", "without", "write"}, f.Name) {
			forRows = f.Name
		}
	})
	if set.offline {
		set.threads = threads
	}
	switch {
	case set.offline && (set.sweep || set.write):
		return nil, fmt.Errorf("%s cannot go with --sweep or --write", choose(set.gpu, "--gpu", "--offline"))
	case set.sweep && forRows != "":
		return nil, fmt.Errorf("--%s cannot go with --sweep; pick its cases with --cases", forRows)
	case set.cases != "" && !set.sweep:
		return nil, errors.New("--cases needs --sweep")
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; pick rows with --rows", flags.Arg(0))
	case set.rounds < 0:
		return nil, errors.New("--rounds cannot be negative")
	case set.write && (set.quick || set.print):
		return nil, errors.New("--write cannot go with --quick or --print, which write nothing")
	}
	return set, set.check()
}

func run(args []string) error {
	if os.Getenv(workerVariable) != "" {
		return serve()
	}
	if os.Getenv(conformanceVariable) != "" {
		runConformance()
	}
	set, err := parse(args)
	if err != nil {
		return err
	}
	trials, err := pick(choose(set.gpu, gpuRows, choose(set.offline, scalingRows, rows)), set.pattern, set.threads)
	if err != nil {
		return err
	}
	if set.list && !set.sweep {
		for _, t := range trials {
			fmt.Printf("%-24s %s\n", t.key(), t.title)
		}
		return nil
	}
	if set.write {
		stored, err := loadResults(set.docs)
		if err != nil {
			return err
		}
		return stored.publish(set.docs)
	}
	if _, err := os.Stat(pythonFolder); err != nil && !set.offline {
		return fmt.Errorf("%w; run the benchmark in its own folder, as in go run -C bench", err)
	}
	// Paused workers cannot act on a signal, so they are ended through the context.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if set.sweep {
		return sweep(ctx, set)
	}
	if set.offline {
		remove, err := set.unpack()
		if err != nil {
			return err
		}
		defer remove()
	}
	if set.gpu && set.pattern == "" {
		err = checkGPU(ctx, set.quick)
	}
	if errors.Is(err, gpu.ErrNotFound) {
		return err
	}
	return errors.Join(err, measureAll(ctx, set, trials))
}

// A trial is a row at a count of threads.
type trial struct {
	*row
	threads int
}

func (t trial) key() string { return fmt.Sprint(t.name, "/", t.threads) }

func pick(rows []*row, pattern, counts string) (trials []trial, _ error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("--rows: %w", err)
	}
	for i, count := range strings.Split(counts, ",") {
		threads, err := strconv.Atoi(count)
		if err != nil || threads < 1 || threads > 1024 {
			return nil, fmt.Errorf("--threads has %q, and takes counts from 1 to 1024, such as 2,1", count)
		}
		for _, r := range rows {
			t := trial{r, threads}
			if wanted.MatchString(r.name) && (i == 0 || r.subset || pattern != "") && threads >= r.leastThreads && !slices.Contains(trials, t) {
				trials = append(trials, t)
			}
		}
	}
	if len(trials) == 0 {
		return nil, fmt.Errorf("no row matches %q at these threads; --list names them", pattern)
	}
	return trials, nil
}

// measureAll goes on after a row fails. A missed target is a result, and no failure.
func measureAll(ctx context.Context, set *settings, trials []trial) (err error) {
	fresh, keep := newResults(), !set.quick && !set.print && !set.offline
	stored := newResults()
	if keep {
		if stored, err = resultsToExtend(set.docs, set.pattern != ""); err != nil {
			return err
		}
	}
	var failures []error
	commit := describeCommit(ctx) // before the run itself changes the pages
	for i, t := range trials {
		began := time.Now()
		fmt.Fprintf(os.Stderr, "%d/%d %s\n", i+1, len(trials), t.key())
		m, err := measure(ctx, set, t)
		if ctx.Err() != nil {
			return fmt.Errorf("stopped after %d rows", i)
		}
		if m.Commit = commit; err != nil {
			m.Failure = err.Error()
			failures = append(failures, fmt.Errorf("%s: %w", t.key(), err))
		}
		for _, s := range m.Sides {
			if s.Missing != "" {
				fmt.Fprintf(os.Stderr, "    %s did not run: %s\n", s.Name, s.Missing)
			}
		}
		fmt.Fprintf(os.Stderr, "    %s (%.0f s)\n", cmp.Or(m.Failure, "done"), time.Since(began).Seconds())
		if fresh.Trials[t.key()] = m; stored.Machine != fresh.Machine {
			m.Machine = fresh.Machine
		}
		stored.Trials[t.key()] = m
		if keep {
			if err := stored.publish(set.docs); err != nil {
				return err
			}
		}
	}
	if set.gpu && !set.quick {
		fmt.Print(fresh.gpuTable(trials))
	} else if set.offline && !set.quick {
		fmt.Print(fresh.scalingTable(trials))
	} else if !set.quick {
		for _, name := range sections {
			if text := fresh.section(name); text != "" {
				fmt.Println(text)
			}
		}
	}
	return errors.Join(failures...)
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
