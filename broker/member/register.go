package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Prepare creates the znodes that every broker needs, and returns the cluster's
// identity, which it makes up for a new one.
func Prepare(ctx context.Context, session *zkmeta.Session) (zkmeta.Cluster, error) {
	cluster, err := session.Cluster.Ensure(ctx, metadata.NewTopicID().String())
	if err != nil {
		return cluster, err
	}
	return cluster, session.Cluster.EnsureBasePaths(ctx)
}

func (m *Member) connect(ctx context.Context) Result {
	m.deregister()
	session, err := zkmeta.Connect(ctx, m.opts.ZooKeeper)
	if err != nil {
		return Result{Err: err}
	}
	m.session = session
	// The server may lag behind the one that the last session wrote to.
	if err := session.Sync(ctx); err != nil {
		return Result{Err: err}
	}
	cluster, err := session.Cluster.Get(ctx)
	if errors.Is(err, zkclient.ErrNoNode) || err == nil && cluster.ID != m.opts.ClusterID {
		return Result{Fatal: true, Err: fmt.Errorf("ZooKeeper at %s no longer holds cluster %s", m.opts.ZooKeeper.Connect, m.opts.ClusterID)}
	}
	if err == nil && m.opts.CheckTree != nil {
		err = m.opts.CheckTree(ctx, session)
	}
	return Result{Err: err}
}

func (m *Member) registration() zkmeta.Broker {
	b := zkmeta.Broker{ID: m.id, Rack: m.opts.Config.Broker().BrokerRack}
	for _, l := range m.opts.Listeners {
		b.Endpoints = append(b.Endpoints, zkmeta.Endpoint{Listener: l.Name, Protocol: l.Protocol.String(), Host: l.Host, Port: l.Port})
	}
	return b
}

func (m *Member) inspect(ctx context.Context) Result {
	var err error
	m.holder, err = m.session.Incarnations.Get(ctx, m.id)
	switch {
	case errors.Is(err, zkmeta.ErrMalformed), errors.Is(err, zkmeta.ErrNewerFormat), err == nil && m.holder.Incarnation == nil:
		return Result{Outcome: HeldByJava}
	case err != nil:
		return resultOf(err)
	}
	ids := m.opts.Store.DirIDs()
	sameDirectories := slices.ContainsFunc(ids, func(id string) bool { return slices.Contains(m.holder.Incarnation.DirectoryIDs, id) })
	switch {
	case slices.Contains(m.ownSessions, m.holder.Session), sameDirectories && m.own.Epoch == 0 && slices.Equal(m.holder.Endpoints, m.registration().Endpoints):
		return Result{Outcome: HeldBySelf}
	case sameDirectories:
		return Result{Outcome: HeldByCopy}
	}
	return Result{Outcome: HeldByZurau}
}

func (m *Member) awaitExpiry(ctx context.Context, until time.Time) error {
	m.opts.Log.Infof("Broker id %d is still registered; waiting for that session to expire", m.id)
	waiting, changed := context.WithDeadline(ctx, until)
	defer changed()
	if err := m.session.Watch(waiting, func(zkclient.Change) { changed() }).Data(ctx, zkmeta.BrokerPath(m.id)); err != nil {
		return err
	}
	if _, err := m.session.Stat(ctx, zkmeta.BrokerPath(m.id)); err != nil {
		return resultOf(err).Err
	}
	select {
	case <-waiting.Done():
	case <-m.session.Expired():
	}
	return m.session.Err()
}

func (m *Member) register(ctx context.Context, falseAlarm bool) Result {
	if falseAlarm {
		if err := m.session.History.ReportFalseAlarm(ctx, m.id); errors.Is(err, zkmeta.ErrNewerFormat) {
			m.opts.Log.WithError(err).Warn("This broker is not exempt from another eviction")
		} else if err != nil {
			return Result{Err: err}
		}
	}
	m.ownSessions = append(m.ownSessions, m.session.ID())
	ids := m.opts.Store.DirIDs()
	own, err := m.session.Incarnations.Register(ctx, m.registration(), zkmeta.Incarnation{Release: m.opts.Release, DirectoryIDs: ids, Features: m.opts.Features})
	if errors.Is(err, zkclient.ErrNodeExists) {
		return Result{Outcome: Taken}
	} else if err != nil {
		return Result{Err: err}
	}
	first := m.own.Epoch == 0
	m.own, m.ownSessions = own, []int64{m.session.ID()}
	m.startTasks()
	if first {
		close(m.registered)
	} else {
		m.opts.Log.Info("Registered in ZooKeeper again")
	}
	return Result{}
}
