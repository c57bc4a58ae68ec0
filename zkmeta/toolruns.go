package zkmeta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// toolRunsPath holds the notes that tools leave, until a broker has logged them.
const toolRunsPath = ownPath + "/tool_runs"

// ToolRun is a tool's own account of what it has changed in ZooKeeper, where no broker sees who writes.
type ToolRun struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// User and Host are those of the tool's machine.
	User    string `json:"user"`
	Host    string `json:"host"`
	Command string `json:"command"`
	// Writes are such as "create /admin/delete_topics/first". More counts those that are left out.
	Writes []string `json:"writes"`
	More   int      `json:"more"`
}

// maxToolRuns bounds the notes that wait. Nobody takes them once the brokers are Kafka's again.
const maxToolRuns = 100

// LeaveToolRun leaves a note for the brokers. It does nothing in a cluster whose brokers never took any.
func (s *Session) LeaveToolRun(ctx context.Context, run ToolRun) error {
	run.Version = ownFormat
	data, err := json.Marshal(run)
	if err != nil {
		return err
	}
	folder, err := s.Stat(ctx, toolRunsPath)
	if err == nil && folder.NumChildren >= maxToolRuns {
		return fmt.Errorf("%d earlier notes wait in %s for a Zurau broker; if none is to come, delete that znode", folder.NumChildren, toolRunsPath)
	} else if err == nil {
		_, err = s.Create(ctx, toolRunsPath+"/run_", data, zkclient.Sequential)
	}
	return zkclient.Ignore(err, zkclient.ErrNoNode)
}

// toolRunsRetry is how often TakeToolRuns looks without being woken, which gets it past a failure.
const toolRunsRetry = time.Minute

// TakeToolRuns removes the notes as they come, until ctx or the session ends. Of all the sessions that do
// so, only the one that removed a note passes it to use.
func (s *Session) TakeToolRuns(ctx context.Context, use func(ToolRun)) {
	woken := wait.NewSignal()
	watcher := s.Watch(ctx, func(zkclient.Change) { woken.Raise() })
	// The folder is made only once, or it would come back while somebody deletes the tree.
	for made := false; ctx.Err() == nil && s.Err() == nil; wait.For(ctx, woken, toolRunsRetry) {
		var err error
		if !made {
			err = s.EnsurePaths(ctx, toolRunsPath)
			made = err == nil
		}
		if err == nil {
			err = watcher.Children(ctx, toolRunsPath)
		}
		if err == nil {
			err = s.takeToolRuns(ctx, use)
		}
		if err != nil && ctx.Err() == nil && s.Err() == nil {
			s.Options().Log.WithError(err).Warn("Cannot read what tools have changed in ZooKeeper; trying again")
		}
	}
}

func (s *Session) takeToolRuns(ctx context.Context, use func(ToolRun)) error {
	notes, err := s.Notifications.list(ctx, toolRunsPath, math.MaxInt64)
	for _, note := range notes {
		run, readErr := getOwn[ToolRun](ctx, s, note.path)
		switch {
		case errors.Is(readErr, zkclient.ErrNoNode) || errors.Is(readErr, ErrNewerFormat):
			continue // another broker has taken it, or will
		case readErr != nil && !errors.Is(readErr, ErrMalformed) && !errors.Is(readErr, zkclient.ErrNoAuth):
			return readErr
		}
		switch removeErr := s.Delete(ctx, note.path, zkclient.AnyVersion); {
		case removeErr != nil:
			err = errors.Join(err, zkclient.Ignore(removeErr, zkclient.ErrNoNode))
		case readErr != nil:
			s.Options().Log.WithError(readErr).Warn("Ignoring a znode")
		default:
			use(run)
		}
	}
	return err
}
