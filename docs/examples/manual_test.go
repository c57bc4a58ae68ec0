package examples_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestManualShowsEveryExampleAsItIs(t *testing.T) {
	manual, err := os.ReadFile("../examples.md")
	must(err)
	files, err := filepath.Glob("*_test.go")
	must(err)
	examples := 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(err)
		for _, example := range regexp.MustCompile(`(?ms)^func (Example\w+).*?^}$`).FindAllSubmatch(source, -1) {
			if examples++; !bytes.Contains(manual, example[0]) {
				t.Errorf("examples.md does not show %s as %s has it", example[1], file)
			}
		}
	}
	if shown := bytes.Count(manual, []byte("\nfunc Example")); shown != examples {
		t.Errorf("examples.md shows %d examples, and there are %d", shown, examples)
	}
}
