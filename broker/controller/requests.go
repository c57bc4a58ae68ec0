package controller

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
)

// maxInbox bounds the requests that pile up while ZooKeeper does not answer.
const maxInbox = 10_000

func (e Request) apply(m *Machine) {
	if len(m.inbox) >= maxInbox {
		m.emit(Reply{Call: e.Call, Response: Refuse(e.Request, kerr.RequestTimedOut)})
		return
	}
	m.inbox = append(m.inbox, e)
}

// admit takes in waiting requests. AlterPartition requests share a write; any
// other is carried out alone, so that each sees a settled state.
func (m *Machine) admit() bool {
	if len(m.inbox) == 0 {
		return false
	}
	for alone := false; len(m.inbox) > 0 && !alone; {
		r := m.inbox[0]
		if _, shares := r.Request.(*kmsg.AlterPartitionRequest); !shares {
			alone = true
			if len(m.responder.admitted) > 0 {
				break
			}
		}
		m.inbox[0], m.inbox = Request{}, m.inbox[1:]
		c, err := m.begin(r)
		switch {
		case err != nil:
			m.emit(Reply{Call: r.Call, Response: Refuse(r.Request, err)})
		case c.answer != nil:
			c.id = r.Call
			m.responder.admitted = append(m.responder.admitted, c)
		}
	}
	return true
}

func (m *Machine) begin(r Request) (call, error) {
	switch req := r.Request.(type) {
	case *kmsg.AlterPartitionRequest:
		return m.alterPartition(req)
	case *kmsg.ControlledShutdownRequest:
		return m.controlledShutdown(req)
	case *kmsg.AllocateProducerIDsRequest:
		return call{}, m.allocateProducerIDs(r.Call, req)
	case *kmsg.ElectLeadersRequest:
		return m.electLeaders(req)
	case *kmsg.AlterPartitionAssignmentsRequest:
		return m.alterReassignments(req), nil
	case *kmsg.ListPartitionReassignmentsRequest:
		return call{answer: func() kmsg.Response { return m.listReassignments(req) }}, nil
	}
	panic("controller: not a controller's request: " + kmsg.NameForKey(r.Request.Key()))
}

// alterPartition validates each proposal twice: now, to write those that are in
// order, and when settled, to answer. By then one that was written matches the
// state, and one that was overtaken gets the reason.
func (m *Machine) alterPartition(req *kmsg.AlterPartitionRequest) (call, error) {
	if b := m.brokers[req.BrokerID]; b == nil || b.Epoch != req.BrokerEpoch {
		return call{}, kerr.StaleBrokerEpoch
	}
	for _, asked := range req.Topics {
		for _, a := range asked.Partitions {
			switch p, change, err := m.validateAlteration(req, asked, a); {
			case err == nil && change != nil && p.proposal == nil:
				p.proposal = change
				m.dirty.add(p)
			case errors.Is(err, errRefusedBefore), errors.Is(err, kerr.IneligibleReplica) && req.Version == 0:
				// Either leader needs a new epoch: a Kafka 2.8 leader that is refused proposes nothing more without one.
				p.bumpEpoch = true
				m.dirty.add(p)
			}
		}
	}
	return call{answer: func() kmsg.Response { return m.alterPartitionResponse(req) }}, nil
}

func (m *Machine) allocateProducerIDs(id uint64, req *kmsg.AllocateProducerIDsRequest) error {
	switch b := m.brokers[req.BrokerID]; {
	case b == nil:
		return kerr.BrokerIDNotRegistered
	case b.Epoch != req.BrokerEpoch:
		return kerr.StaleBrokerEpoch
	}
	m.blocks = append(m.blocks, AllocateBlock{Call: id, Broker: req.BrokerID})
	return nil
}

func (m *Machine) allocateBlock() bool {
	if len(m.blocks) == 0 {
		return false
	}
	op := m.blocks[0]
	m.blocks = m.blocks[1:]
	return m.start(op)
}

func (e BlockAllocated) apply(m *Machine) {
	m.busy = false
	resp := kmsg.NewPtrAllocateProducerIDsResponse()
	resp.ErrorCode, resp.ProducerIDStart, resp.ProducerIDLen = wire.Code(e.Err), e.First, e.Count
	m.emit(Reply{Call: e.Call, Response: resp})
}

// Refuse returns the response that fails one of the controller's requests as a whole.
func Refuse(req kmsg.Request, err error) kmsg.Response {
	code := wire.Code(err)
	resp := req.ResponseKind()
	switch resp := resp.(type) {
	case *kmsg.AlterPartitionResponse:
		resp.ErrorCode = code
	case *kmsg.ControlledShutdownResponse:
		resp.ErrorCode = code
	case *kmsg.AllocateProducerIDsResponse:
		resp.ErrorCode = code
	case *kmsg.AlterPartitionAssignmentsResponse:
		resp.ErrorCode, resp.ErrorMessage = code, wire.Message(err)
	case *kmsg.ListPartitionReassignmentsResponse:
		resp.ErrorCode, resp.ErrorMessage = code, wire.Message(err)
	case *kmsg.ElectLeadersResponse:
		refuseElections(req.(*kmsg.ElectLeadersRequest), resp, code)
	}
	return resp
}
