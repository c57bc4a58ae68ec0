package zkmeta

import (
	"context"
	"time"
)

// What ZooKeeper remembers of a broker beyond its registration.

type directoriesJSON struct {
	Version int      `json:"version"`
	IDs     []string `json:"directory_ids"`
}

// DirectoryIDs reads the ids of the log directories that a broker last started on.
func (s *Session) DirectoryIDs(ctx context.Context, brokerID int32) ([]string, error) {
	j, err := getOwn[directoriesJSON](ctx, s, directoriesPath+"/"+itoa(brokerID))
	return j.IDs, ignore(err, ErrNoNode)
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
