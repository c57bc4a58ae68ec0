package zkmeta

import (
	"context"
	"errors"
	"path"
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
	return s.setOrCreate(ctx, directoriesPath+"/"+itoa(brokerID), encode(directoriesJSON{ownFormat, orEmpty(ids)}))
}

type falseAlarmJSON struct {
	Version int `json:"version"`
}

// ReportFalseAlarm records that a broker was evicted while it was alive.
func (s *Session) ReportFalseAlarm(ctx context.Context, brokerID int32) error {
	return s.setOrCreate(ctx, falseAlarmsPath+"/"+itoa(brokerID), encode(falseAlarmJSON{ownFormat}))
}

// LastFalseAlarm returns when a broker last reported one, by ZooKeeper's clock, or the zero time.
func (s *Session) LastFalseAlarm(ctx context.Context, brokerID int32) (time.Time, error) {
	stat, err := s.Stat(ctx, falseAlarmsPath+"/"+itoa(brokerID))
	if err != nil {
		return time.Time{}, ignore(err, ErrNoNode)
	}
	return time.UnixMilli(stat.Mtime), nil
}

// setOrCreate writes a znode that has one writer.
func (s *Session) setOrCreate(ctx context.Context, node string, data []byte) error {
	_, err := s.Set(ctx, node, data, AnyVersion)
	if !errors.Is(err, ErrNoNode) {
		return err
	}
	if err := s.EnsurePaths(ctx, path.Dir(node)); err != nil {
		return err
	}
	_, err = s.Create(ctx, node, data, Persistent)
	return err
}
