package main

import (
	"fmt"
	"slices"
	"strings"
)

// section returns a table for each count of threads, and why any cell is empty.
func (r *results) section(name string) string {
	var parts, notes []string
	for _, group := range byThreads(r.outcomes(name)) {
		parts = append(parts, table(group))
		for _, o := range group {
			if o.Machine != "" {
				notes = appendNew(notes, machineNote(o.Machine))
			}
			if o.Failure != "" {
				notes = appendNew(notes, fmt.Sprintf("%s failed: %s\n", o.title, code(o.Failure)))
			}
			for _, s := range o.Sides {
				if s != nil && s.Missing != "" {
					notes = appendNew(notes, fmt.Sprintf("%s did not run, and ratios leave it out: %s\n", s.Name, code(s.Missing)))
				}
			}
		}
	}
	return strings.Join(append(parts, notes...), "\n")
}

func machineNote(machine string) string { return fmt.Sprintf("† On another machine: %s.\n", machine) }

// groupLines takes one section's outcomes at one count of threads.
func groupLines(group []outcome) (lines []line) {
	for _, o := range group {
		first := len(lines)
		if lines = append(lines, o.lines()...); o.Machine != "" {
			lines[first].title += " †"
		}
	}
	if targets := meanTargets[group[0].section]; len(group) > 1 {
		lines = append(lines, meanLines(group, targets)...)
	}
	return lines
}

func table(group []outcome) string {
	var columns []string
	for _, o := range group {
		for _, s := range o.sides {
			columns = appendNew(columns, s.name)
		}
	}
	lines := groupLines(group)
	judged := slices.ContainsFunc(lines, func(l line) bool { return l.verdict != "" })
	var b strings.Builder
	write := func(left, sides, right []string) {
		b.WriteString("| " + strings.Join(slices.Concat(left, sides, choose(judged, right, nil)), " | ") + " |\n")
	}
	write([]string{withThreads(group[0].Threads), "Unit"}, columns, []string{"Ratio", "Target", "Verdict"})
	write([]string{"---", "---"}, slices.Repeat([]string{"--:"}, len(columns)), []string{"---", "---", "---"})
	for _, l := range lines {
		cells := make([]string, len(columns))
		for i, name := range columns {
			cells[i] = l.cells[name]
		}
		write([]string{l.title, l.unit}, cells, []string{l.comparison(), l.goal, string(l.verdict)})
	}
	return b.String()
}

// comparison gives the ratio and the side that it is to, if there is one.
func (l line) comparison() string { return choose(l.against == "", "", l.ratioText()+" × "+l.against) }

// ratioText has a third decimal near 1, where two could hide which side is ahead.
func (l line) ratioText() string {
	return fmt.Sprintf("%.*f", choose(l.ratio >= 20, 0, choose(l.ratio < 0.1 || l.ratio > 0.985 && l.ratio < 1.015, 3, 2)), l.ratio)
}

func withThreads(n int) string { return fmt.Sprintf("With %d thread%s", n, choose(n == 1, "", "s")) }

// verdicts counts the targets that were met and missed.
func (r *results) verdicts() string {
	var b strings.Builder
	for _, all := range byThreads(r.outcomes("")) {
		counts := map[verdict]int{}
		for _, name := range sections {
			if group := slices.DeleteFunc(slices.Clone(all), func(o outcome) bool { return o.section != name }); len(group) > 0 {
				for _, l := range groupLines(group) {
					counts[l.verdict]++
				}
			}
		}
		fmt.Fprintf(&b, "- %s, over %d benchmarks: %d targets met, %d missed", withThreads(all[0].Threads), len(all), counts[met], counts[missed])
		if n := counts[failed] + counts[unjudged]; n > 0 {
			fmt.Fprintf(&b, ", %d not measured", n)
		}
		b.WriteString(".\n")
	}
	return b.String()
}

// conditions names the machine, and each side's version and size before any work.
func (r *results) conditions() string {
	var runs, versions []string
	loaded := map[string]int64{}
	for _, o := range r.outcomes("") {
		runs = appendNew(runs, fmt.Sprintf("commit %s on %s", o.Commit, o.Date))
		for i, s := range o.Sides {
			// Where a step starts a program, the worker is ours and the version is not the side's.
			if o.Failure == "" && s.Missing == "" && !o.sides[i].apart && o.work != "first_token" && o.work != servingWork && o.section != "goroutines" && o.section != "training" {
				key := fmt.Sprintf("| %s | %s |", s.Name, s.Versions)
				versions, loaded[key] = appendNew(versions, key), s.LoadedBytes
			}
		}
	}
	if len(runs) == 0 {
		return ""
	}
	text := fmt.Sprintf("%s. Measured at %s.\n\n| Side | Version | Resident once loaded, MiB |\n|---|---|--:|\n", r.Machine, strings.Join(runs, "; "))
	for _, key := range versions {
		text += fmt.Sprintf("%s %s |\n", key, choose(loaded[key] == 0, "", fmt.Sprint(loaded[key]>>20)))
	}
	return text
}

func appendNew(list []string, s string) []string {
	if slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

// code keeps another program's message from being read as Markdown, or as a marker.
func code(message string) string {
	return "`" + strings.NewReplacer("`", "'", "<!--", "<!-").Replace(strings.Join(strings.Fields(message), " ")) + "`"
}
