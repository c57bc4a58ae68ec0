package config

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
)

// The values are those of java.util.Properties.
func TestPropertiesAreReadAsInJava(t *testing.T) {
	path := filepath.Join(t.TempDir(), "server.properties")
	for content, want := range map[string]Properties{
		"=======\r: x\ra b\r\nc":             {"a": "b", "c": ""},
		"lis\\\r\n  teners\\\n = x,\\\r y\\": {"listeners": "x,y"},
		"# note \\\na=\\\n#b\n! c":           {"a": "#b"},
		`a\ b\==\\u00e4\ud83d\ude00\t\x`:     {"a b=": `\u00e4` + "😀\tx"},
		"password=voilà ":                    {"password": "voilÃ\u00a0"},
		`dir=C:\users`:                       nil,
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadProperties(path); !maps.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}
