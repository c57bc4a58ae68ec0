package status

import (
	"fmt"
	"time"
)

// chartSpan is how far the charts look back.
const chartSpan = 5 * time.Minute

const chartWidth, chartHeight = 300, 60

// sample is the whole cluster's figures at one moment.
type sample struct {
	at                              time.Time
	records, bytesIn, bytesOut, lag amount
}

// chart is a figure over time. It has a gap where the figure is unknown.
type chart struct {
	Title, Now, Caption string
	Partial             bool
	// Exact and AtLeast are SVG paths in a box of chartWidth by chartHeight.
	Exact, AtLeast string
}

// chartOf needs at least one sample.
func chartOf(title string, write unit, history []sample, of func(sample) amount) chart {
	last := history[len(history)-1]
	c := chart{Title: title, Now: of(last).in(write), Partial: of(last).partial}
	var peak amount
	for _, s := range history {
		peak = amount{max(peak.n, of(s).n), peak.partial || of(s).partial && !of(s).isUnknown()}
	}
	span := max(last.at.Sub(history[0].at), time.Second)
	if len(history) > 1 && peak.n > 0 {
		c.Caption = fmt.Sprintf("peak %s in the last %v", peak.in(write), span.Round(time.Second))
	}
	point := func(s sample) string {
		return fmt.Sprintf("%.1f,%.1f", chartWidth*(1-last.at.Sub(s.at).Seconds()/span.Seconds()), chartHeight*(1-float64(of(s).n)/float64(max(peak.n, 1))))
	}
	for i, s := range history {
		if of(s).isUnknown() {
			continue
		}
		from := s // a line to itself is a dot
		if before := history[max(i-1, 0)]; !of(before).isUnknown() && of(before).partial == of(s).partial && s.at.Sub(before.at) <= maxGap {
			from = before
		}
		if line := "M" + point(from) + "L" + point(s); of(s).partial {
			c.AtLeast += line
		} else {
			c.Exact += line
		}
	}
	return c
}
