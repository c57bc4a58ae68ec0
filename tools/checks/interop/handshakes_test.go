//go:build interop

package interop

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/tools/checks/harness"
	"github.com/zurau-mq/zurau/tools/checks/harness/tlscases"
)

// TestJavaJudgesCertificatesAlike puts to Kafka's own TLS code the cases that tlscases puts to Zurau's.
func TestJavaJudgesCertificatesAlike(t *testing.T) {
	r := newRig(t, harness.Options{})
	encode := func(settings tlscases.Settings) string {
		var words []string
		for key, value := range settings {
			words = append(words, base64.StdEncoding.EncodeToString([]byte(key+"="+value)))
		}
		return strings.Join(words, " ")
	}
	all := tlscases.All(t.TempDir())
	var questions strings.Builder
	for _, c := range all {
		fmt.Fprintf(&questions, "%s\t%s\t%s\n", c.Host, encode(c.Server), encode(c.Client))
	}
	java := r.java(java39, "Handshakes")
	java.Stdin = strings.NewReader(questions.String())
	answers := strings.Split(strings.TrimSpace(must(java.Output(r.ctx))(r)), "\n")
	if len(answers) != len(all) {
		t.Fatalf("%d answers to %d cases: %q", len(answers), len(all), answers)
	}
	for i, c := range all {
		alike := answers[i] == c.Sees || c.Fault != "" && strings.HasPrefix(answers[i], "refused")
		if alike == c.JavaDiffers {
			t.Errorf("%s: Java has %s, and Zurau %q", c.Name, answers[i], c.Sees+c.Fault)
		}
	}
}
