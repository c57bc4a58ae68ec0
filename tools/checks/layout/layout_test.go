// Package layout_test keeps the tree's imports pointing one way.
package layout_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/zurau-mq/zurau/"

// floors lists the packages from the top down. A package may import only from
// floors below its own. An entry covers the packages under it that have none.
var floors = [][]string{
	{"tools/checks", "docs/examples"},
	{"tools/checks/harness"},
	{"tools/zurau"},
	{"tools/cli"},
	{
		"tools/cli/acls", "tools/cli/backup", "tools/cli/configs", "tools/cli/console", "tools/cli/groups", "tools/cli/logs", "tools/cli/reassign",
		"tools/cli/features", "tools/cli/image", "tools/cli/serve", "tools/cli/storage", "tools/cli/tokens", "tools/cli/top", "tools/cli/topics", "tools/cli/transactions", "tools/cli/znodes",
	},
	{"tools/cli/groupstore", "tools/cli/recordtext"},
	{"tools/cli/connect"},
	{"tools/cli/command"},
	{"tools/zkconsumer"},

	{"broker/embedded"},
	{"broker"},
	{"broker/api", "broker/web"},
	{"broker/web/status"},
	{"broker/metrics"},
	{"broker/group", "broker/txn", "broker/controller"},
	{"broker/group/zkcopy"},
	{"broker/group/consumer"},
	{"broker/group/consumer/assignor"},
	{"broker/group/classic", "broker/group/offsets"},
	{"broker/coordinator", "broker/member", "broker/restore"},
	{"broker/replica"},
	{"broker/replica/isr"},
	{"broker/admin", "broker/feature", "broker/auth", "broker/quota"},
	{"broker/audit", "broker/traffic"},
	{"broker/auth/delegation"},
	{"broker/auth/scram", "broker/auth/oauth", "broker/auth/kerberos"},
	{"broker/auth/login"},
	{"broker/auth/jaas"},
	{"broker/auth/certs"},
	{"broker/auth/certs/keystore", "broker/metadata"},
	{"broker/config"},

	{"zkmeta"},
	{"zkmeta/zkclient"},
	{"zkmeta/zkserver"},
	{"zkmeta/zkpath"},

	{"logstore/repair"},
	{"logstore"},
	{"logstore/cleaner", "logstore/journal"},
	{"logstore/logdir"},
	{"logstore/segment", "logstore/producers", "logstore/epochs"},
	{"logstore/batch", "logstore/disk", "logstore/logfile"},

	{"net/server", "net/client"},
	{"net/wire"},

	{"broker/common"},
}

// place returns the longest entry that covers pkg, and its floor.
func place(pkg string) (entry string, floor int) {
	for i, entries := range floors {
		for _, e := range entries {
			if len(e) > len(entry) && (pkg == e || strings.Contains(e, "/") && strings.HasPrefix(pkg, e+"/")) {
				entry, floor = e, i
			}
		}
	}
	return entry, floor
}

func top(pkg string) string { return strings.SplitN(pkg, "/", 2)[0] }

func TestImportsPointDown(t *testing.T) {
	out, err := exec.Command("go", "list", "-tags", "interop,chaos", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		entry, floor := place(pkg)
		if entry == "" {
			t.Errorf("%s has no floor", pkg)
		}
		for _, path := range fields[1:] {
			imported, ours := strings.CutPrefix(path, module)
			otherEntry, otherFloor := place(imported)
			switch {
			case path == "github.com/go-zookeeper/zk" && pkg != "zkmeta/zkclient":
				t.Errorf("%s imports the ZooKeeper library, which only zkclient may", pkg)
			case !ours || otherEntry == entry || otherEntry == "broker/common":
			case otherFloor <= floor:
				t.Errorf("%s imports %s, which is not below it", pkg, imported)
			case slices.Contains([]string{"net", "logstore", "zkmeta"}, top(pkg)) && top(imported) != top(pkg):
				t.Errorf("%s imports %s, but net, logstore and zkmeta know nothing of each other", pkg, imported)
			}
		}
	}
}
