package groups

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/broker/common"
)

func TestResetFilesAsSpreadsheetsSaveThem(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "offsets.csv")
	for _, row := range []struct{ content, group, fault string }{
		{"t;1;7\r\n", "g", ""},
		{"t\t1\t7\t\t\n\t\t\n", "g", ""},
		{"t,\t1,\t7\n", "g", ""},
		{"sep=;\nTopic;Partition;Offset\n\"t\";\"1\";\"7\"", "g", ""},
		{"GROUP\tTOPIC\tPARTITION\tNEW-OFFSET\na,1;2\tt\t1\t7\n", "a,1;2", ""},
		{"a;1;2,t,1,7\n", "a;1;2", ""},
		{"topic,offset,partition\nt,7,1\n", "g", "line 1"},
		{"t;0;5\nt;1;7,000\n", "g", `"7,000" is no offset`},
		{"t;1;7,000\n", "g", "line 1"},
		{"t;0;5\nt,1,7\n", "g", "line 2: want, with ';' between"},
	} {
		if err := os.WriteFile(path, []byte(row.content), 0o600); err != nil {
			t.Fatal(err)
		}
		plans, err := readResetFile(path, []string{"g"})
		if row.fault == "" && plans[row.group][common.TopicPartition{Topic: "t", Partition: 1}] != 7 || !strings.Contains(fmt.Sprint(err), row.fault) {
			t.Errorf("%q: got %v, %v", row.content, plans, err)
		}
	}
}
