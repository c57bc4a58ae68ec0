package reassign

import (
	"fmt"
	"strings"

	"github.com/zurau-mq/zurau/tools/cli/command"
)

// A progressBar is redrawn in place on a terminal. Elsewhere it prints a line for each tenth.
type progressBar struct {
	*command.Call
	terminal bool
	drawn    int // the last tenth printed, plus one
}

func newProgressBar(c *command.Call) *progressBar {
	_ = c.Out.Flush() // The plan comes first. The writer keeps its error for the last flush.
	return &progressBar{Call: c, terminal: command.IsTerminal(c.Err)}
}

func (b *progressBar) show(copied, total int64, moved, partitions int) {
	const width = 30
	share := float64(moved) / float64(partitions)
	if total > 0 && moved < partitions {
		share = min(float64(copied)/float64(total), 0.99)
	}
	line := fmt.Sprintf("[%-*s] %3.0f%%  %.1f of %.1f MiB, %d of %d partitions", width, strings.Repeat("#", int(share*width)),
		100*share, float64(copied)/(1<<20), float64(total)/(1<<20), moved, partitions)
	tenth := int(share*10) + 1
	if b.terminal {
		fmt.Fprintf(b.Err, "\r%s\x1b[K", line)
	} else if tenth > b.drawn {
		b.Warnf("%s", line)
	}
	b.drawn = max(b.drawn, tenth)
}

func (b *progressBar) end() {
	if b.terminal && b.drawn > 0 {
		b.Warnf("")
	}
}
