package consumer

import (
	"math"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/net/wire"
)

// A pattern stays in memory, and is matched against every topic's name while its group waits.
const (
	maxPatternBytes = math.MaxInt16
	// maxAddedSteps bounds its memory: by how much writing out its repetitions may lengthen it.
	maxAddedSteps = 4000
	// maxChoices bounds the time for each letter of a name, since a match follows all choices at once.
	maxChoices = 2000
)

// Pattern is a subscription to the topics whose whole names match a regular expression. The zero value is none.
type Pattern struct {
	source string
	regexp *regexp.Regexp
}

// ParsePattern reads RE2's syntax.
func ParsePattern(source string) (Pattern, error) {
	if source == "" {
		return Pattern{}, nil
	}
	if len(source) > maxPatternBytes {
		return Pattern{}, wire.Errorf(kerr.InvalidRegularExpression, "The pattern is longer than %d bytes.", maxPatternBytes)
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return Pattern{}, wire.Errorf(kerr.InvalidRegularExpression, "The pattern is not a regular expression: %v.", err)
	}
	if steps, choices := measure(parsed); steps > len(source)+maxAddedSteps || choices > maxChoices {
		return Pattern{}, wire.Errorf(kerr.InvalidRegularExpression,
			"With its repetitions written out, the pattern has more than %d choices, or grows by more than %d steps.", maxChoices, maxAddedSteps)
	}
	whole, err := regexp.Compile(`^(?:` + parsed.String() + `)$`)
	if err != nil {
		return Pattern{}, wire.Errorf(kerr.InvalidRegularExpression, "The pattern is too large: %v.", err)
	}
	return Pattern{source, whole}, nil
}

// measure estimates the program that an expression would compile to, which may take a hundred megabytes.
func measure(re *syntax.Regexp) (steps, choices int) {
	for _, sub := range re.Sub {
		s, c := measure(sub)
		steps, choices = steps+s, choices+c
	}
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune), 0
	case syntax.OpConcat:
		return steps, choices
	case syntax.OpAlternate:
		choices += len(re.Sub) - 1
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest:
		choices++
	case syntax.OpRepeat:
		times := max(re.Min, re.Max, 1)
		steps, choices = steps*times, choices*times+max(re.Max-re.Min, 1)
	default:
		steps += len(re.Rune) / 10 // ten bounds of a class take the memory of a step
	}
	return steps + 1, choices
}

// sharedPattern is a pattern that some members have.
type sharedPattern struct {
	Pattern
	members int
	matches []string                   // sorted
	tried   map[string]*metadata.Topic // the cluster's topics at the last match
}

// match looks for the pattern's topics, and reports whether they have changed. It tries each name only once.
func (p *sharedPattern) match(cluster *metadata.Snapshot) (changed bool) {
	matches := slices.DeleteFunc(slices.Clone(p.matches), func(name string) bool { return cluster.Topics[name] == nil })
	for name := range cluster.Topics {
		if p.tried[name] == nil && p.regexp.MatchString(name) {
			matches = append(matches, name)
		}
	}
	slices.Sort(matches)
	changed, p.matches, p.tried = !slices.Equal(matches, p.matches), matches, cluster.Topics
	return changed
}
