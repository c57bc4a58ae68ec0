package zkmeta

import (
	"errors"
	"slices"
	"testing"

	"github.com/zurau-mq/zurau/broker/common"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

func TestAZnodeOfANewerZurauIsRefusedUntouched(t *testing.T) {
	ctx := t.Context()
	const newer = `{"key":[],"directory_ids":0,"replicas":"","version":2}`
	for path, use := range map[string]func(*Session) error{
		nativePath:                func(s *Session) error { return errOf(s.Cluster.Ensure(ctx, "id")) },
		secretPath:                func(s *Session) error { return errOf(s.Cluster.Secret(ctx)) },
		eligiblePath:              func(s *Session) error { return errOf(s.Eligible.Keep(ctx, must(s.Controller.Elect(ctx, 1)))) },
		directoriesPath + "/1":    func(s *Session) error { return errOf(s.History.Directories(ctx, 1)) },
		directoriesPath + "/2":    func(s *Session) error { return s.History.SetDirectories(ctx, 2, Directories{}) },
		falseAlarmsPath + "/1":    func(s *Session) error { return s.History.ReportFalseAlarm(ctx, 1) },
		offsetTopicPath("g", "t"): func(s *Session) error { return errOf(s.Offsets.Tree(ctx, "g")) },
		offsetTimesOf("g") + "/t": func(s *Session) error {
			wantErr(t, s.Offsets.Set(ctx, "g", map[common.TopicPartition]int64{{Topic: "t", Partition: 0}: 1}), nil)
			return errOf(s.Offsets.Tree(ctx, "g"))
		},
		eligibleListPath("id", 0): func(s *Session) error {
			must(s.Set(ctx, eligiblePath, encode(keeperJSON{ownFormat, 0}), zkclient.AnyVersion))
			return errOf(must(s.Eligible.Keep(ctx, must(s.Controller.Elect(ctx, 1)))).Read(ctx, "id", 0))
		},
	} {
		_, s := newCluster(t)
		wantErr(t, s.PutAll(ctx, [][]zkclient.Op{{zkclient.SetOp(path, []byte(newer), zkclient.AnyVersion)}}), nil)
		wantErr(t, use(s), ErrNewerFormat)
		equal(t, string(must(s.Get(ctx, path)).Data), newer)
	}
}

func TestTheIncarnationOfANewerZurauGivesNoLifeToEvict(t *testing.T) {
	ctx := t.Context()
	_, s := newCluster(t)
	life := must(s.Incarnations.Register(ctx, broker(1), Incarnation{}))
	must(s.Set(ctx, life.Incarnation.path, []byte(`{"version":2}`), zkclient.AnyVersion))
	wantErr(t, errOf(s.Incarnations.Get(ctx, 1)), ErrNewerFormat)
}

func TestTheUnfinishedCopyOfANewerZurauStopsAStart(t *testing.T) {
	ctx := t.Context()
	_, s := newCluster(t)
	must(s.Create(ctx, copyingPath, []byte(`{"version":2}`), zkclient.Persistent))
	wantErr(t, errOf(s.Cluster.Ensure(ctx, "id")), errUnfinishedCopy)
	equal(t, must(s.Stat(ctx, copyingPath)).Version, 0)
}

func TestEveryOwnZnodeThatHoldsDataCarriesTheVersion(t *testing.T) {
	ctx := t.Context()
	_, s := newCluster(t)
	must(s.Cluster.Ensure(ctx, "id"))
	must(s.Cluster.Secret(ctx))
	must(s.Incarnations.Register(ctx, broker(1), Incarnation{}))
	wantErr(t, errors.Join(s.History.SetDirectories(ctx, 1, Directories{}), s.History.ReportFalseAlarm(ctx, 1)), nil)
	lists := must(s.Eligible.Keep(ctx, must(s.Controller.Elect(ctx, 1))))
	wantErr(t, lists.Prepare(ctx, []string{"id"}), nil)
	must(s.Multi(ctx, lists.Ops("id", 0, Eligible{Replicas: []int32{1}}, false)...))
	versioned := 0
	for _, path := range slices.Concat(must(s.Descend(ctx, []string{ownPath}))...) {
		if len(must(s.Get(ctx, path)).Data) > 0 {
			equal(t, must(getOwn[versionJSON](ctx, s, path)).Version, ownFormat)
			versioned++
		}
	}
	equal(t, versioned, 7)
}

// A broker reads the term and then the lists' keeper, and an election in between raises both.
func TestAnElectionDuringABrokersReadHidesNoEligibleReplica(t *testing.T) {
	ctx := t.Context()
	_, s := newCluster(t)
	term := must(s.Controller.Elect(ctx, 1))
	lists := must(s.Eligible.Keep(ctx, term))
	wantErr(t, lists.Prepare(ctx, []string{"id"}), nil)
	must(s.Multi(ctx, lists.Ops("id", 0, Eligible{Replicas: []int32{1}}, false)...))
	for keeper, listed := range map[int32]int{term.Epoch - 1: 0, term.Epoch: 1, term.Epoch + 1: 1} {
		must(s.Set(ctx, eligiblePath, encode(keeperJSON{ownFormat, keeper}), zkclient.AnyVersion))
		equal(t, len(must(s.History.Eligible(ctx, "id", 0)).Replicas), listed)
	}
}
