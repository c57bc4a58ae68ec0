// Package javaregex has regular expressions as Kafka's users write them for Java, with
// lookaround and backreferences. A match may backtrack for long, as in Java, so a
// pattern must come from the operator or the tool's own user, and never from a client.
package javaregex

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/dlclark/regexp2/v2"
)

// A Pattern is safe for concurrent use.
type Pattern struct{ part, whole *regexp2.Regexp }

// Compile reads a pattern.
func Compile(expression string) (*Pattern, error) {
	part, err := regexp2.Compile(expression, regexp2.RE2, regexp2.OptionMaintainCaptureOrder())
	if err != nil {
		return nil, err
	}
	whole, err := regexp2.Compile(`^(?:`+expression+`)$`, regexp2.RE2, regexp2.OptionMaintainCaptureOrder())
	return &Pattern{part, whole}, err
}

// String is the pattern, anchored at both ends.
func (p *Pattern) String() string { return p.whole.String() }

// Matches reports whether all of the text matches. It fails only if it backtracks past a limit.
func (p *Pattern) Matches(text string) (bool, error) { return p.whole.MatchString(text) }

// MatchesName is Matches for a name, which is too short to reach that limit.
func (p *Pattern) MatchesName(name string) bool {
	ok, err := p.Matches(name)
	return ok && err == nil
}

var replacementSyntax = regexp.MustCompile(`\\.|\$\{\w+\}|\$\d*`)

// ReplaceAll replaces each match. In the replacement, $12 is group 1 and a 2 unless there are 12 groups.
func (p *Pattern) ReplaceAll(text, replacement string) (string, error) {
	return p.Replace(text, replacement, -1)
}

// Replace is ReplaceAll for the first count matches, or with -1 for all.
func (p *Pattern) Replace(text, replacement string, count int) (string, error) {
	groups := len(p.part.GetGroupNumbers())
	translated := replacementSyntax.ReplaceAllStringFunc(replacement, func(token string) string {
		if strings.HasPrefix(token, "${") {
			return token
		}
		for end := len(token); token[0] == '$' && end > 1; end-- {
			if n, err := strconv.Atoi(token[1:end]); err == nil && n < groups {
				return "${" + strconv.Itoa(n) + "}" + token[end:]
			}
		}
		return strings.ReplaceAll(strings.TrimPrefix(token, `\`), "$", "$$")
	})
	return p.part.Replace(text, translated, -1, count)
}
