package classic

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/replica"
)

const (
	// KeyVersion begins the key of a classic group's record in __consumer_offsets.
	KeyVersion = 2

	valueVersion = 3
	newestValue  = 4
)

// Record is a group's record, or its tombstone, on the way to the log.
type Record struct {
	replica.Record
	// Empty says that the last member has just gone.
	Empty bool

	generation  int32
	assignment  map[string][]byte // set if the record holds a new assignment
	replacement *replacement      // set if it holds a static member's new id
}

func key(group string) []byte {
	return (&kmsg.GroupMetadataKey{Version: KeyVersion, Group: group}).AppendTo(nil)
}

// store encodes the group into r, and asks for it to be written. Join has
// refused every name that is too long for a record.
func (g *Group) store(r *Record) {
	roster := g.Roster()
	if r.assignment != nil {
		for i, m := range roster.Members {
			roster.Members[i].Assignment = r.assignment[m.ID]
		}
	}
	r.Record, r.generation = roster.Record(g.id), g.generation
	g.out.Records = append(g.out.Records, r)
}

// Stored answers the members that wait for a record, which was committed, failed or timed out.
func (g *Group) Stored(now time.Time, r *Record, err error) {
	g.now = now
	switch {
	case errors.Is(err, kerr.RequestTimedOut):
		err = kerr.RebalanceInProgress
	case errors.Is(err, kerr.MessageTooLarge):
		err = kerr.UnknownServerError
	}
	switch {
	case r.generation != g.generation:
	case r.assignment != nil:
		g.finishAssignment(r.assignment, err)
	case r.replacement != nil:
		g.finishReplacement(r.replacement, err)
	}
}

// Delete returns the tombstone of an empty group. Call Deleted when the log has committed it.
func (g *Group) Delete() *Record {
	clear(g.pending)
	return &Record{Record: replica.Record{Key: key(g.id)}, generation: g.generation}
}

// Deleted forgets the group, unless a member has joined since the tombstone was made.
func (g *Group) Deleted(tombstone *Record) {
	if g.state == Empty && g.generation == tombstone.generation {
		g.forget()
	}
}

// forget undoes all that a group's record says.
func (g *Group) forget() {
	g.state, g.stateTime, g.generation = Empty, -1, 0
	g.protocolType, g.protocol, g.members, g.subscribed = "", "", members{}, nil
}
