package zkmeta

import "testing"

func TestAZnodeOfANewerZurauIsRefusedUntouched(t *testing.T) {
	ctx := t.Context()
	const newer = `{"version":2}`
	for path, use := range map[string]func(*Session) error{
		nativePath:             func(s *Session) error { return errOf(s.EnsureCluster(ctx, "id")) },
		secretPath:             func(s *Session) error { return errOf(s.ClusterSecret(ctx)) },
		eligiblePath:           func(s *Session) error { return errOf(s.KeepEligibleLists(ctx, must(s.Elect(ctx, 1)))) },
		directoriesPath + "/1": func(s *Session) error { return errOf(s.DirectoryIDs(ctx, 1)) },
		directoriesPath + "/2": func(s *Session) error { return s.SetDirectoryIDs(ctx, 2, nil) },
		falseAlarmsPath + "/1": func(s *Session) error { return s.ReportFalseAlarm(ctx, 1) },
	} {
		_, s := newCluster(t)
		wantErr(t, s.putAll(ctx, [][]Op{{SetOp(path, []byte(newer), AnyVersion)}}), nil)
		wantErr(t, use(s), ErrNewerFormat)
		equal(t, string(must(s.Get(ctx, path)).Data), newer)
	}
}

func TestTheWitnessOfANewerZurauGivesNoLifeToEvict(t *testing.T) {
	ctx := t.Context()
	_, s := newCluster(t)
	life := must(s.Register(ctx, broker(1), Witness{}))
	must(s.Set(ctx, life.Witness.path, []byte(`{"version":2}`), AnyVersion))
	wantErr(t, errOf(s.Life(ctx, 1)), ErrNewerFormat)
}
