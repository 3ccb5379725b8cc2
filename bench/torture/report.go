package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/crewlatch/crewlatch/bench/load"
)

// report is the counts of one trial.
type report struct {
	Seed     uint64  `json:"seed"`
	Sessions int     `json:"sessions"`
	Seconds  float64 `json:"seconds"`
	// Faults is by kind, Calls by outcome, and Failures by code.
	Faults   map[string]int `json:"faults"`
	Calls    map[string]int `json:"calls"`
	Failures map[string]int `json:"failures"`
	// Left counts all leftover processes, also those that checkProcesses allows.
	Left     int       `json:"processes_left"`
	Findings []finding `json:"findings"`
}

func newReport(t trial, all []evidence) report {
	r := report{Seed: t.Seed, Sessions: t.Sessions, Faults: map[string]int{}, Calls: map[string]int{}, Failures: map[string]int{}}
	for _, e := range all {
		var seconds float64
		for _, x := range e.Faults {
			r.Faults[x.Kind]++
			seconds = x.At.Seconds()
		}
		for _, c := range e.Calls {
			if r.Calls[string(c.Outcome)]++; c.Outcome != load.OK {
				r.Failures[string(c.Code)]++
			}
		}
		r.Seconds, r.Left = r.Seconds+seconds, r.Left+len(e.Left)
	}
	for _, c := range checkers {
		r.Findings = append(r.Findings, c.run(all...))
	}
	return r
}

// verdict is nil if every checker examined something and found nothing wrong.
func (r report) verdict() (err error) {
	for _, f := range r.Findings {
		if f.Violations > 0 {
			err = errors.Join(err, fmt.Errorf("the checker %q found %d violations", f.Checker, f.Violations))
		} else if f.Examined == 0 {
			err = errors.Join(err, fmt.Errorf("the checker %q had nothing to examine", f.Checker))
		}
	}
	return err
}

func (r report) print(to io.Writer) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "seed %d, %d sessions, %.0f s, %d processes left\n", r.Seed, r.Sessions, r.Seconds, r.Left)
	section := func(title string, counts map[string]int) {
		fmt.Fprintf(table, "\n%s\n", title)
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(table, "  %s\t%d\n", name, counts[name])
		}
	}
	section("faults", r.Faults)
	section("calls", r.Calls)
	section("failures, by code", r.Failures)
	fmt.Fprint(table, "\nchecker\tviolations\texamined\n")
	for _, f := range r.Findings {
		fmt.Fprintf(table, "  %s\t%d\t%d %s\n", f.Checker, f.Violations, f.Examined, f.Unit)
	}
	for _, f := range r.Findings {
		for _, example := range f.Examples {
			fmt.Fprintf(table, "%s: %s\n", f.Checker, example)
		}
	}
	return table.Flush()
}
