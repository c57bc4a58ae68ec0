package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/broker/txn"
)

// clients is what all of them share.
type clients struct {
	leaders  [partitions]int32
	stopping bool // they start nothing new
	// When each kind last had a success.
	wrote             [dataB + 1]time.Duration
	transacted, moved time.Duration
	read              [sharedPartitions]time.Duration // when a reader last had each

	readers []*reader
}

func (s *sim) startClients() {
	s.afterThinkTime(func() { s.produce(dataA, 0) })
	s.afterThinkTime(func() { s.produce(dataB, 0) })
	s.afterThinkTime(s.initProducer)
	if !s.classicOnly {
		s.startReaders()
	}
	for range 2 {
		s.afterThinkTime((&consumer{sim: s}).join)
	}
}

func (s *sim) afterThinkTime(then func()) {
	s.after(nil, s.between(retryPause/2, 5*retryPause), func() {
		if !s.clients.stopping {
			then()
		}
	})
}

// request goes to a partition's leader, as far as the clients know it. Without
// a reply the error is errNoAnswer.
func (s *sim) request(index int, how delivery, timeout time.Duration, serve func(*process, func(error)), done func(error)) {
	call(s, nil, s.clients.leaders[index], how, timeout, serve, func(err error, ok bool) {
		if !ok {
			err = errNoAnswer
		}
		if p := s.anyHost().process; err != nil && p != nil {
			s.clients.leaders = p.leaders
		}
		if err != nil && s.trace != nil {
			s.tracef("a client of %s gets: %.40v", topicNames[index], err)
		}
		done(err)
	})
}

// produce is an idempotent producer, which sends a record until it is acknowledged.
func (s *sim) produce(index int, sequence int64) {
	s.request(index, lateOrRepeated, requestTimeout, func(p *process, reply func(error)) {
		r := p.hosted[index]
		if r == nil || r.leader == nil {
			reply(kerr.NotLeaderForPartition)
			return
		}
		last, offset := r.log.last(func(r *record) bool { return r.kind == idempotent })
		switch {
		case last != nil && last.number >= sequence:
			r.await(offset+1, reply)
		case last == nil && sequence == 0 || last != nil && last.number == sequence-1:
			r.write(&record{kind: idempotent, number: sequence}, reply)
		default:
			reply(kerr.OutOfOrderSequenceNumber)
		}
	}, func(err error) {
		if err == nil {
			s.checkAcknowledged(index, sequence)
			s.clients.wrote[index] = s.clock
			sequence++
		}
		s.afterThinkTime(func() { s.produce(index, sequence) })
	})
}

func (s *sim) toTransactions(how delivery, serve func(*txnCoordinator, func(error)), done func(error)) {
	s.request(transactions, how, 2*requestTimeout, func(p *process, reply func(error)) {
		if sh, ok := coordinatorOf[*txnCoordinator](p, transactions); ok {
			serve(sh, reply)
		} else {
			reply(kerr.NotCoordinator)
		}
	}, done)
}

// takeID fences whoever has the transactional id.
func (s *sim) takeID(done func(txn.Producer, error)) {
	var producer txn.Producer
	s.toTransactions(once, func(sh *txnCoordinator, reply func(error)) {
		sh.init(func(g txn.Granted) {
			if producer = g.Producer; g.Err == nil {
				s.checkGrant(producer)
			}
			reply(g.Err)
		}, nil)
	}, func(err error) { done(producer, err) })
}

// initProducer starts the transactional producer, in either version. In the first it starts again
// after any failure, as an application must after a timeout. In the second it aborts and goes on,
// while its earlier requests may still arrive.
func (s *sim) initProducer() {
	s.takeID(func(producer txn.Producer, err error) {
		if err != nil {
			s.afterThinkTime(s.initProducer)
		} else {
			s.transact(producer, !s.classicOnly && s.chance(0.5))
		}
	})
}

// transact writes to both data partitions and commits an offset, in one transaction.
func (s *sim) transact(producer txn.Producer, second bool) {
	t := &transaction{number: int64(len(s.oracle.transactions)), producer: producer, second: second}
	s.oracle.transactions = append(s.oracle.transactions, t)
	if second {
		s.writeInTransaction(t)
		return
	}
	s.toTransactions(once, func(sh *txnCoordinator, reply func(error)) {
		sh.step(txn.Add{Producer: producer, Connection: 1, Reply: reply, Partitions: []common.TopicPartition{nameOf(dataA), nameOf(dataB), nameOf(offsets)}})
	}, func(err error) {
		if err != nil {
			s.afterThinkTime(s.initProducer)
		} else {
			s.writeInTransaction(t)
		}
	})
}

func (s *sim) writeInTransaction(t *transaction) {
	left, failed := offsets+1, false
	for index := range left {
		s.request(index, once, requestTimeout, t.writer(index), func(err error) {
			failed = failed || err != nil
			switch left--; {
			case left > 0:
			case failed && !t.second:
				s.afterThinkTime(s.initProducer)
			default:
				t.fenced, t.commit = s.oracle.fences(t.producer), !failed && s.chance(0.75)
				s.endTransaction(t, 3)
			}
		})
	}
}

func (t *transaction) writer(index int) func(*process, func(error)) {
	return func(p *process, reply func(error)) {
		p.verified(index, t.producer, t.second, reply, func(r *partition) {
			sh, loaded := r.coordinator.(*groupCoordinator)
			switch {
			case index != offsets:
				r.write(&record{kind: transactional, producer: t.producer, number: t.number}, reply)
			case loaded:
				inside := &replica.Txn{ID: transactionalID, ProducerID: t.producer.ID, ProducerEpoch: t.producer.Epoch}
				sh.step(transacted, commitOf(group.Identity{Generation: -1}, t.number, inside, reply))
			default:
				reply(kerr.CoordinatorLoadInProgress)
			}
		})
	}
}

func (s *sim) endTransaction(t *transaction, tries int) {
	how, next := once, t.producer
	if t.second {
		how = lateOrRepeated
	}
	s.toTransactions(how, func(sh *txnCoordinator, reply func(error)) {
		sh.step(txn.End{Producer: t.producer, Commit: t.commit, Connection: 1, RaisesEpoch: t.second, Reply: func(g txn.Granted) {
			if g.Err == nil {
				next = g.Producer
			}
			reply(g.Err)
		}})
	}, func(err error) {
		switch {
		case err == nil:
			t.acknowledged, s.clients.transacted = true, s.clock
			s.summary.Transactions++
			s.afterThinkTime(func() { s.transact(next, t.second) })
		case kerr.IsRetriable(err) && tries > 0:
			s.afterThinkTime(func() { s.endTransaction(t, tries-1) })
		default:
			s.afterThinkTime(s.initProducer)
		}
	})
}

// consumer is a member of the group. The one that owns the partition goes on
// from the committed offset, and commits the next.
type consumer struct {
	*sim
	identity group.Identity
	owner    bool
	position int64
}

func (c *consumer) toGroup(serve func(*groupCoordinator, func(error)), next func()) {
	c.request(offsets, inTime, 2*requestTimeout, func(p *process, reply func(error)) {
		if sh, ok := coordinatorOf[*groupCoordinator](p, offsets); ok {
			serve(sh, reply)
		} else {
			reply(kerr.NotCoordinator)
		}
	}, func(err error) {
		if errors.Is(err, kerr.UnknownMemberID) {
			c.identity.MemberID = ""
		}
		if err == nil {
			next()
		} else {
			c.afterThinkTime(c.join)
		}
	})
}

func (c *consumer) join() {
	req := &kmsg.JoinGroupRequest{
		Version: 3, Group: groupIDs[consumers], MemberID: c.identity.MemberID, ProtocolType: "sim",
		SessionTimeoutMillis: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(requestTimeout.Milliseconds()),
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "one"}},
	}
	var resp *kmsg.JoinGroupResponse
	c.toGroup(func(sh *groupCoordinator, reply func(error)) {
		sh.step(consumers, group.Join{Request: req, Nonce: fmt.Sprint(c.last), Reply: func(r *kmsg.JoinGroupResponse) {
			resp = r
			reply(kerr.ErrorForCode(r.ErrorCode))
		}})
	}, func() {
		c.identity = group.Identity{MemberID: resp.MemberID, Generation: resp.Generation}
		c.sync(resp.Members)
	})
}

// sync has the group's leader give the partition to any member.
func (c *consumer) sync(members []kmsg.JoinGroupResponseMember) {
	req := &kmsg.SyncGroupRequest{Group: groupIDs[consumers], MemberID: c.identity.MemberID, Generation: c.identity.Generation}
	if len(members) > 0 {
		req.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: members[c.rand.IntN(len(members))].MemberID, MemberAssignment: []byte{1}}}
	}
	var owner bool
	var committed group.Fetched
	c.toGroup(func(sh *groupCoordinator, reply func(error)) {
		sh.step(consumers, group.Sync{Request: req, Reply: func(r *kmsg.SyncGroupResponse) {
			owner, committed = len(r.MemberAssignment) > 0, sh.position(consumers)
			reply(errors.Join(kerr.ErrorForCode(r.ErrorCode), committed.Err))
		}})
	}, func() {
		c.owner, c.position = owner, committed.Offset.Offset
		c.poll()
	})
}

func (c *consumer) poll() {
	c.position++
	from, offset, owner := c.identity, c.position, c.owner
	c.toGroup(func(sh *groupCoordinator, reply func(error)) {
		if owner {
			sh.step(consumers, commitOf(from, offset, nil, reply))
		} else {
			sh.step(consumers, group.Heartbeat{From: from, Reply: reply})
		}
	}, func() {
		if owner {
			c.checkOffsetAcknowledged(offset)
			c.clients.moved = c.clock
			c.summary.Commits++
		}
		c.afterThinkTime(c.poll)
	})
}
