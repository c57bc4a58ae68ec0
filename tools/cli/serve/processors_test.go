package serve

import (
	"runtime"
	"testing"

	"github.com/zurau-mq/zurau/broker/common"
)

func TestSpareProcessorsAreAddedOnlyToTheMachinesOwnCount(t *testing.T) {
	defer runtime.SetDefaultGOMAXPROCS()
	cores := runtime.NumCPU()
	for _, c := range []struct {
		variable      string
		before, after int
	}{{"", cores, cores + spareProcessors}, {"2", cores, cores}, {"", cores + 1, cores + 1}} {
		t.Setenv("GOMAXPROCS", c.variable)
		runtime.GOMAXPROCS(c.before)
		addSpareProcessors()
		if got := runtime.GOMAXPROCS(0); got != c.after || common.Processors() != cores {
			t.Errorf("%+v: GOMAXPROCS is %d, of which %d compute", c, got, common.Processors())
		}
	}
}
