package feature

import (
	"testing"
	"time"

	"github.com/zurau-mq/zurau/zkmeta"
)

func TestLevelsFollowTheBrokers(t *testing.T) {
	type live = map[int32]zkmeta.Levels
	has, later := zkmeta.Levels{"f": 2}, zkmeta.Levels{"f": 3, "g": 1}
	holders := map[int32]bool{1: true, 2: true}
	zurau, kafka := zkmeta.Cluster{Native: true}, zkmeta.Cluster{}
	var state zkmeta.FeatureState
	for _, step := range []struct {
		what   string
		census census
		chosen zkmeta.Levels
		want   int16
	}{
		{"Kafka made the cluster", census{kafka, live{1: has}, nil}, nil, 0},
		{"a holder that is down has never been seen", census{zurau, live{1: has}, holders}, nil, 0},
		{"it runs an older release", census{zurau, live{1: has, 2: nil}, holders}, nil, 0},
		{"it is upgraded", census{zurau, live{1: has, 2: has}, holders}, nil, 2},
		{"it is down", census{zurau, live{1: has}, holders}, nil, 2},
		{"it runs a later release", census{zurau, live{1: has, 2: later}, holders}, nil, 2},
		{"a Java broker joins", census{zurau, live{1: has, 3: nil}, nil}, nil, 0},
		{"it leaves without replicas", census{zurau, live{1: has}, holders}, nil, 2},
		{"the operator disables it", census{zurau, live{1: has}, holders}, zkmeta.Levels{"f": 0}, 0},
		{"the operator enables it in Kafka's cluster", census{kafka, live{1: has}, holders}, has, 2},
		{"a holder is rolled back", census{kafka, live{1: has, 2: nil}, nil}, has, 0},
		{"and then is down", census{kafka, live{1: has}, holders}, has, 0},
	} {
		state.Chosen = step.chosen
		next := step.census.decide(state, time.UnixMilli(1000)) // a clock that stands still
		changed := next.Offered["f"] != state.Offered["f"]
		if next.Offered["f"] != step.want || next.Offered["g"] != 0 || changed != (next.Epoch > state.Epoch) {
			t.Fatalf("%s: %+v follows %+v; want level %d", step.what, next, state, step.want)
		}
		if again := step.census.decide(next, time.Now()); !same(again, next) {
			t.Fatalf("%s: the decision does not stand: %+v, then %+v", step.what, next, again)
		}
		state = next
	}
}

func TestTransactionsWaitForTheOperatorWhereTheFirstReleaseMadeTheCluster(t *testing.T) {
	groups, transactions := string(Groups), string(Transactions)
	c := census{cluster: zkmeta.Cluster{Native: true, FirstRelease: true}, live: map[int32]zkmeta.Levels{1: {groups: 1, transactions: 2}}}
	state := c.decide(zkmeta.FeatureState{}, time.Now())
	if state.Offered[groups] != 1 || state.Reached[transactions] != 0 {
		t.Fatalf("after the upgrade: %+v", state)
	}
	state.Chosen = zkmeta.Levels{transactions: 2}
	if state = c.decide(state, time.Now()); state.Offered[transactions] != 2 {
		t.Fatalf("after the operator's choice: %+v", state)
	}
}
