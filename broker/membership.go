package broker

import (
	"context"
	"sync"

	"github.com/zurau-mq/zurau/zkmeta"
)

// sessionTasks is what runs for the length of one registration: the broker stands for controller,
// watches for a restored ZooKeeper, and logs what tools change there.
type sessionTasks struct {
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// join registers the broker, which from then on is given work.
func (s *Server) join(ctx context.Context) error {
	if err := s.member.Start(ctx); err != nil {
		return err
	}
	go func() {
		<-s.member.Done()
		if err := s.member.Err(); err != nil {
			s.fail(err)
		}
	}()
	return nil
}

func (s *Server) registered(session *zkmeta.Session, brokerEpoch int64) {
	s.replicas.SetBrokerEpoch(brokerEpoch)
	ctx, cancel := context.WithCancel(context.Background())
	s.registration.cancel = cancel
	s.registration.running.Go(func() { s.controller.Run(ctx, session) })
	s.registration.running.Go(func() { s.detector.Track(ctx, session) })
	s.registration.running.Go(func() { session.TakeToolRuns(ctx, s.audit.ToolRun) })
}

func (s *Server) deregistered() {
	s.registration.cancel()
	s.replicas.Fence()
	s.registration.running.Wait()
}
