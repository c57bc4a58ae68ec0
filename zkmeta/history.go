package zkmeta

import (
	"context"
	"errors"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// History is what ZooKeeper remembers of brokers beyond their registrations.
type History struct{ s *Session }

// Directories are the log directories that a broker last ran on.
type Directories struct {
	IDs []string `json:"directory_ids"`
	// Generations has a number for each id, which the directory holds too and which only rises. A
	// directory with a lower one is an older copy. Release 0.1.0 records none.
	Generations map[string]int64 `json:"generations,omitempty"`
}

type directoriesJSON struct {
	Version int `json:"version"`
	Directories
}

// Brokers lists every broker that has run Zurau in this cluster.
func (z History) Brokers(ctx context.Context) ([]int32, error) {
	return numberedChildren(ctx, z.s, directoriesPath)
}

// Directories reads a broker's record, which is empty before its first start.
func (z History) Directories(ctx context.Context, brokerID int32) (Directories, error) {
	j, err := getOwn[directoriesJSON](ctx, z.s, directoriesPath+"/"+itoa(brokerID))
	return j.Directories, zkclient.Ignore(err, zkclient.ErrNoNode)
}

// SetDirectories replaces a broker's record.
func (z History) SetDirectories(ctx context.Context, brokerID int32, d Directories) error {
	d.IDs = orEmpty(d.IDs)
	return putOwn(ctx, z.s, directoriesPath+"/"+itoa(brokerID), encode(directoriesJSON{ownFormat, d}))
}

// Withdrawal records that a replica left an ISR only because a crash had torn its log's tail.
// The other fields are the state that the partition was left in.
type Withdrawal struct {
	common.TopicPartition
	Broker         int32   `json:"-"`
	TopicID        string  `json:"topic_id"`
	LeaderEpoch    int32   `json:"leader_epoch"`
	PartitionEpoch int32   `json:"partition_epoch"`
	ISR            []int32 `json:"isr"`
}

type withdrawalsJSON struct {
	Version    int          `json:"version"`
	Partitions []Withdrawal `json:"partitions"`
}

// maxWithdrawalBytes keeps a broker's list well within what ZooKeeper stores in one znode.
const maxWithdrawalBytes = 800 << 10

// Withdrawals reads what a broker recorded when it last found torn logs.
func (z History) Withdrawals(ctx context.Context, brokerID int32) ([]Withdrawal, error) {
	j, err := getOwn[withdrawalsJSON](ctx, z.s, withdrawalsPath+"/"+itoa(brokerID))
	for i := range j.Partitions {
		j.Partitions[i].Broker = brokerID
	}
	return j.Partitions, zkclient.Ignore(err, zkclient.ErrNoNode)
}

// SetWithdrawals replaces a broker's list with as much of the start of this one as fits.
func (z History) SetWithdrawals(ctx context.Context, brokerID int32, list []Withdrawal) error {
	data := encode(withdrawalsJSON{ownFormat, list})
	for len(data) > maxWithdrawalBytes {
		list = list[:len(list)*3/4]
		data = encode(withdrawalsJSON{ownFormat, list})
	}
	return putOwn(ctx, z.s, withdrawalsPath+"/"+itoa(brokerID), data)
}

// Eligible reads a partition's list for a broker that is not the controller. The list is empty
// unless the latest controller has kept it.
func (z History) Eligible(ctx context.Context, topicID string, partition int32) (Eligible, error) {
	term, err := z.s.Controller.LatestTerm(ctx)
	if err != nil || topicID == "" {
		return Eligible{}, err
	}
	keeper, err := getOwn[keeperJSON](ctx, z.s, eligiblePath)
	var list eligibleJSON
	if err == nil && keeper.ControllerEpoch >= term.Epoch { // an election may have passed the lists on since
		list, err = getOwn[eligibleJSON](ctx, z.s, eligibleListPath(topicID, partition))
	}
	if errors.Is(err, zkclient.ErrNoNode) || errors.Is(err, ErrMalformed) || errors.Is(err, ErrNewerFormat) {
		return Eligible{}, nil
	}
	return list.Eligible, err
}

// ReportFalseAlarm records that a broker was evicted while it was alive.
func (z History) ReportFalseAlarm(ctx context.Context, brokerID int32) error {
	return putOwn(ctx, z.s, falseAlarmsPath+"/"+itoa(brokerID), encode(versionJSON{ownFormat}))
}

// LastFalseAlarm returns when a broker last reported one, by ZooKeeper's clock, or the zero time.
func (z History) LastFalseAlarm(ctx context.Context, brokerID int32) (time.Time, error) {
	stat, err := z.s.Stat(ctx, falseAlarmsPath+"/"+itoa(brokerID))
	if err != nil {
		return time.Time{}, zkclient.Ignore(err, zkclient.ErrNoNode)
	}
	return time.UnixMilli(stat.Mtime), nil
}
