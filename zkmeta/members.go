package zkmeta

import (
	"context"
	"errors"
	"time"
)

const (
	directoriesPath = "/zurau/directories"
	falseAlarmsPath = "/zurau/false_alarms"
)

// Member is a registration, and whether it has a witness as Zurau's do.
type Member struct {
	Broker
	Zurau bool
}

// Endpoint returns the registration's endpoint for a listener.
func (m Member) Endpoint(listener string) (Endpoint, bool) {
	for _, e := range m.Endpoints {
		if e.Listener == listener {
			return e, true
		}
	}
	return Endpoint{}, false
}

// Members reads the registrations, by rising id.
func (s *Session) Members(ctx context.Context) ([]Member, error) {
	brokers, err := s.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	names, err := s.List(ctx, witnessesPath)
	if err != nil {
		return nil, err
	}
	stats, err := readPresent(ctx, names, func(ctx context.Context, name string) (Stat, error) {
		return s.Stat(ctx, witnessesPath+"/"+name)
	})
	if err != nil {
		return nil, err
	}
	witnessed := make(map[int64]bool, len(stats))
	for _, stat := range stats {
		witnessed[stat.Czxid] = true
	}
	members := make([]Member, len(brokers))
	for i, b := range brokers {
		members[i] = Member{b, witnessed[b.Epoch]}
	}
	return members, nil
}

// Answered reports whether a life's witness has been written since Challenge returned that life.
func (s *Session) Answered(ctx context.Context, challenged Life) (bool, error) {
	stat, err := s.Stat(ctx, challenged.Witness.path)
	return err == nil && stat.Version != challenged.Witness.version, err
}

type directoriesJSON struct {
	Version int      `json:"version"`
	IDs     []string `json:"directory_ids"`
}

// DirectoryIDs reads the ids of the log directories that a broker last started on.
func (s *Session) DirectoryIDs(ctx context.Context, brokerID int32) ([]string, error) {
	ids, err := getAs(ctx, s, directoriesPath+"/"+itoa(brokerID), func(node Node) ([]string, error) {
		var j directoriesJSON
		err := decodeOwn(node.Data, &j)
		return j.IDs, err
	})
	return ids, ignore(err, ErrNoNode)
}

// SetDirectoryIDs records the ids of a broker's log directories.
func (s *Session) SetDirectoryIDs(ctx context.Context, brokerID int32, ids []string) error {
	return s.putOwn(ctx, directoriesPath+"/"+itoa(brokerID), encode(directoriesJSON{ownFormat, orEmpty(ids)}))
}

// ReportFalseAlarm records that a broker was evicted while it was alive.
func (s *Session) ReportFalseAlarm(ctx context.Context, brokerID int32) error {
	return s.putOwn(ctx, falseAlarmsPath+"/"+itoa(brokerID), encode(versionJSON{ownFormat}))
}

// LastFalseAlarm returns when a broker last reported one, by ZooKeeper's clock, or the zero time.
func (s *Session) LastFalseAlarm(ctx context.Context, brokerID int32) (time.Time, error) {
	stat, err := s.Stat(ctx, falseAlarmsPath+"/"+itoa(brokerID))
	if err != nil {
		return time.Time{}, ignore(err, ErrNoNode)
	}
	return time.UnixMilli(stat.Mtime), nil
}

// putOwn writes a znode under /zurau that has one writer, unless a newer Zurau wrote it.
func (s *Session) putOwn(ctx context.Context, path string, data []byte) error {
	_, err := getAs(ctx, s, path, func(node Node) (j versionJSON, err error) { return j, decodeOwn(node.Data, &j) })
	if errors.Is(err, ErrNewerFormat) {
		return err
	}
	return s.putAll(ctx, [][]Op{{SetOp(path, data, AnyVersion)}})
}
