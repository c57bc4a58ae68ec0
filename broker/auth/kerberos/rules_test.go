package kerberos

import (
	"os"
	"strings"
	"testing"
)

// Each line of the file has rules, a principal and the outcome. make interop puts the same lines to Kafka.
func TestRulesGiveKafkasNames(t *testing.T) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/rules.txt")))) {
		row, got := strings.Fields(line), "invalid"
		if rules, err := parseRules(strings.Split(row[0], ","), "A.TEST"); err == nil {
			who := parsePrincipal(row[1], "")
			if got, err = rules.user(who.name.NameString, who.realm); err != nil {
				got = "refused"
			}
		}
		if got != row[2] {
			t.Errorf("got %s, want %s", got, line)
		}
	}
}
