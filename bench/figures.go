package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

// figure is one measurement. With a baseline its target bounds the ratio, else the value.
type figure struct {
	Name  string  `json:"name"`
	Unit  string  `json:"unit"`
	Value float64 `json:"value"`
	// P99 is set for a latency, whose Value is the median.
	P99          float64 `json:"p99,omitempty"`
	BaselineName string  `json:"baseline_name,omitempty"`
	Baseline     float64 `json:"baseline,omitempty"`
	// AtMost and AtLeast are the target; nil is none.
	AtMost  *float64 `json:"at_most,omitempty"`
	AtLeast *float64 `json:"at_least,omitempty"`
	// Goal is a tighter AtMost, or one where there is no target.
	Goal *float64 `json:"goal,omitempty"`
}

func (f figure) withGoal(atMost float64) figure {
	f.Goal = &atMost
	return f
}

// samples are the durations of one operation.
type samples []time.Duration

func (s samples) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1))]
}

func (s samples) median() time.Duration { return s.quantile(0.5) }

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// latency returns the figure of some samples against a baseline. An atMost of 0 is no target.
func latency(name string, s samples, baselineName string, baseline time.Duration, atMost float64) figure {
	f := figure{Name: name, Unit: "µs", Value: micros(s.median()), P99: micros(s.quantile(0.99)), BaselineName: baselineName, Baseline: micros(baseline)}
	if atMost > 0 {
		f.AtMost = &atMost
	}
	return f
}

func (f figure) judged() float64 {
	if f.Baseline > 0 {
		return f.Value / f.Baseline
	}
	return f.Value
}

// verdict is empty without a bound.
func (f figure) verdict(atMost, atLeast *float64) string {
	word := map[bool]string{true: "met", false: "MISSED"}
	switch {
	case atMost != nil:
		return fmt.Sprintf("≤ %.5g %s", *atMost, word[f.judged() <= *atMost])
	case atLeast != nil:
		return fmt.Sprintf("≥ %v %s", *atLeast, word[f.judged() >= *atLeast])
	default:
		return ""
	}
}

func printFigures(figures []figure, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(figures)
	}
	amount := func(v float64, unit string) string {
		if v < 10 {
			return fmt.Sprintf("%.2f %s", v, unit)
		}
		if v < 100 {
			return fmt.Sprintf("%.1f %s", v, unit)
		}
		return fmt.Sprintf("%.0f %s", v, unit)
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "FIGURE\tVALUE\tP99\tBASELINE\tRATIO\tTARGET\tGOAL")
	for _, f := range figures {
		var p99, baseline, ratio string
		if f.P99 > 0 {
			p99 = amount(f.P99, f.Unit)
		}
		if f.Baseline > 0 {
			baseline, ratio = amount(f.Baseline, f.Unit)+", "+f.BaselineName, fmt.Sprintf("%.2f", f.judged())
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", f.Name, amount(f.Value, f.Unit), p99, baseline, ratio, f.verdict(f.AtMost, f.AtLeast), f.verdict(f.Goal, nil))
	}
	return w.Flush()
}
