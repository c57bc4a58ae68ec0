// Package feature decides which of Kafka 4's features the cluster offers to its clients.
//
// A feature is offered at the level that the operator chose, or by default at its highest in a
// cluster that Zurau made (see onByItself), and only while every broker that the cluster knows
// has it. The decision stands in one znode. Every broker keeps that up to date by conditional
// writes, from nothing but other znodes, so all agree, and it does not matter who is the controller.
//
// A Switch is safe for concurrent use.
package feature

import (
	"slices"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta"
)

// Feature is one of Kafka 4's features, by its name there.
type Feature string

// The features.
const (
	// Groups is the consumer group protocol of KIP-848.
	Groups Feature = "group.version"
	// Transactions is the second version of transactions, of KIP-890.
	Transactions Feature = "transaction.version"
)

// All lists the features that this release has.
func All() []Feature { return []Feature{Groups, Transactions} }

// Known reports whether f is one of All.
func (f Feature) Known() bool { return slices.Contains(All(), f) }

// Level is the feature's highest level, and the one at which it is on. Kafka's level 1 of
// transaction.version only changes a stored format, so here it is the same as 0.
func (f Feature) Level() int16 {
	if f == Transactions {
		return 2
	}
	return 1
}

// GivesUp says what an operator gives up by turning the feature on.
func (f Feature) GivesUp() string {
	const start = "Java brokers older than 3.6 must not join this cluster again. Before a newer one or Zurau 0.1.0 does, disable "
	if f == Transactions {
		return start + "transaction.version and restart the transactional producers, whose writes it would refuse, or count to the wrong transaction."
	}
	return start + "group.version and move every consumer to group.protocol=classic, since it cannot serve the others."
}

// Supported returns the highest levels of a broker with those settings. It has none while
// inter.broker.protocol.version lets Java brokers older than 3.6 in. Those take a transactional
// write without asking its coordinator, so a producer of version 2 would lose it unnoticed.
func Supported(settings *config.Broker) zkmeta.Levels {
	levels := zkmeta.Levels{}
	if settings.Protocol.AtLeast(3, 6) {
		for _, f := range All() {
			levels[string(f)] = f.Level()
		}
	}
	return levels
}
