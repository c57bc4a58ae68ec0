package replica

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

// step is an event, and the effects that it must have.
type step struct{ event, want string }

// line is an event: a verb, perhaps one bare argument, and named ones.
type line struct {
	t    *testing.T
	verb string
	args map[string]string
}

func parseLine(t *testing.T, text string) line {
	words := strings.Fields(text)
	l := line{t: t, verb: words[0], args: map[string]string{}}
	for _, word := range words[1:] {
		if name, value, named := strings.Cut(word, "="); named {
			l.args[name] = value
		} else {
			l.args[""] = word
		}
	}
	return l
}

func (l line) int(name string, otherwise int64) int64 {
	text, ok := l.args[name]
	if !ok {
		return otherwise
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		l.t.Fatal(err)
	}
	return n
}

func (l line) ids(name string) (ids []int32) {
	for _, digit := range strings.ReplaceAll(l.args[name], ",", "") {
		ids = append(ids, digit-'0')
	}
	return ids
}

func (l line) duration() time.Duration {
	d, err := time.ParseDuration(l.args[""])
	if err != nil {
		l.t.Fatal(err)
	}
	return d
}

// play runs a script. An event gives effects, or the answer to a question.
func play(t *testing.T, steps []step, apply func(line) []string) {
	t.Helper()
	for i, s := range steps {
		if got := strings.Join(apply(parseLine(t, s.event)), "; "); got != s.want {
			t.Fatalf("step %d, %q:\n got %q\nwant %q", i+1, s.event, got, s.want)
		}
	}
}

func describe(e Effect) string {
	name := map[EffectKind]string{
		Commit: "commit", Sync: "sync", Propose: "propose", WakeFollowers: "wake", StartsMoved: "starts-moved", Store: "store",
		Truncate: "truncate", CutDamage: "cut-damage", Restart: "restart", Trim: "trim", Healed: "healed",
	}[e.Kind]
	switch e.Kind {
	case Commit, Truncate, Restart, Trim:
		return fmt.Sprintf("%s %d", name, e.Offset)
	}
	return name
}
