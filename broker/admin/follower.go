package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/zkmeta"
)

// Follower keeps a broker's settings in step with those in ZooKeeper. Its
// methods are safe for concurrent use.
type Follower struct {
	ZooKeeper *zkmeta.Client
	// Apply has a function for each kind of entity to follow. Each gets an entity's
	// path below its kind and all of its settings, one call at a time.
	Apply map[string]func(name string, values map[string]string) error
	Log   *logrus.Entry

	mu   sync.Mutex // held from a read until it is applied, so that no older one follows
	last int64      // the number of the last notification
}

// Start reads every entity's settings. It then follows their changes, across
// sessions, until stop is called.
func (f *Follower) Start(ctx context.Context) (stop func(), err error) {
	life, cancel := context.WithCancel(context.Background())
	abort := context.AfterFunc(ctx, cancel)
	session, err := f.attach(life)
	if abort(); err != nil {
		cancel()
		return nil, err
	}
	var running sync.WaitGroup
	running.Go(func() {
		for expired := session.Expired(); life.Err() == nil; {
			select {
			case <-life.Done():
			case <-expired:
				if session, err := f.attach(life); err == nil {
					expired = session.Expired()
				} else {
					sleep(life, time.Second)
				}
			}
		}
	})
	return func() { cancel(); running.Wait() }, nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// attach watches for notifications in the current session, and reads everything,
// since those sent while there was no session may be gone.
func (f *Follower) attach(ctx context.Context) (*zkmeta.Session, error) {
	session, err := f.ZooKeeper.Session(ctx)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := session.WatchChildren(ctx, zkmeta.ConfigChangesPath, func() { f.notified(ctx, session) }); err != nil {
		return nil, err
	}
	if _, f.last, err = session.ConfigChanges(ctx, zkmeta.NoNotice); err != nil {
		return nil, err
	}
	all, err := Entities(ctx, session, slices.Sorted(maps.Keys(f.Apply))...)
	if err != nil {
		return nil, err
	}
	return session, f.read(ctx, session, all)
}

func (f *Follower) notified(ctx context.Context, session *zkmeta.Session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed, last, err := session.ConfigChanges(ctx, f.last)
	if err == nil {
		err = f.read(ctx, session, changed)
	}
	if err == nil {
		f.last = last
	} else if ctx.Err() == nil {
		f.Log.WithError(err).Warn("cannot read changed settings")
	}
}

// Refresh reads entities now. A new topic's settings come without a notification.
func (f *Follower) Refresh(ctx context.Context, entities ...zkmeta.Entity) error {
	session, err := f.ZooKeeper.Session(ctx)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.read(ctx, session, entities)
}

func (f *Follower) read(ctx context.Context, session *zkmeta.Session, entities []zkmeta.Entity) error {
	found, err := session.Configs(ctx, entities)
	for i, values := range found {
		kind, name := entities[i].Split()
		apply := f.Apply[kind]
		switch {
		case apply == nil:
		case values.Err != nil:
			// Going on with the defaults could delete what the settings were to keep.
			err = errors.Join(err, values.Err)
		default:
			if err := apply(name, values.Value); err != nil {
				f.Log.WithError(err).WithField("entity", entities[i]).Warn("a setting in ZooKeeper is ignored")
			}
		}
	}
	return err
}
