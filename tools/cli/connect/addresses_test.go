package connect

import (
	"fmt"
	"strings"
	"testing"
)

func TestBrokerListsAsKafkaTakesThem(t *testing.T) {
	for list, want := range map[string]string{
		" a_b:1 , SASL_SSL://c:2,":   "[a_b:1 c:2] <nil>",
		"::1:9092,[fe80::1%lo]:1,:2": "[[::1]:9092 [fe80::1%lo]:1 localhost:2] <nil>",
		"a":                          "HOST:PORT",
		"a:1 b:2":                    "HOST:PORT",
		"a:70000":                    "HOST:PORT",
	} {
		if got := fmt.Sprint(parseBrokerList(list)); !strings.Contains(got, want) {
			t.Errorf("%q: got %s", list, got)
		}
	}
}
