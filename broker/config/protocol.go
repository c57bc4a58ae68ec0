package config

import (
	"regexp"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Protocol is what inter.broker.protocol.version fixes.
type Protocol struct {
	Major, Minor int

	// The versions of the requests that brokers send each other.
	LeaderAndIsr, UpdateMetadata, StopReplica, Fetch, ListOffsets int16
	ControlledShutdown, OffsetForLeaderEpoch                      int16

	// AllocateProducerIDs is true when the controller hands out producer ids.
	// Before 3.0 each broker takes its own from ZooKeeper.
	AllocateProducerIDs bool
}

// AtLeast reports whether the protocol is that release's or a later one's.
func (p Protocol) AtLeast(major, minor int) bool {
	return p.Major > major || p.Major == major && p.Minor >= minor
}

var releasePattern = regexp.MustCompile(`^(\d)\.(\d{1,2})(\.\d+)*(-IV\d)?$`)

func (b *Broker) resolveProtocol() error {
	const key = "inter.broker.protocol.version"
	m := releasePattern.FindStringSubmatch(b.InterBrokerProtocolVersion)
	if m == nil {
		return invalid(key, b.InterBrokerProtocolVersion, "Expected a Kafka release from 2.8 to 3.9")
	}
	major, _ := strconv.Atoi(m[1]) // the pattern admits only digits
	minor, _ := strconv.Atoi(m[2])
	if b.Protocol = protocolOf(major, minor); b.Protocol.AtLeast(3, 10) {
		return invalid(key, b.InterBrokerProtocolVersion, "3.9 is the last release that runs on ZooKeeper")
	}
	return nil
}

// NewestProtocol is the latest one that sends no request above a broker's highest versions.
// It is zero for a broker older than 2.8.
func NewestProtocol(highest map[kmsg.Key]int16) Protocol {
	known := func(p Protocol) bool {
		return p.LeaderAndIsr <= highest[kmsg.LeaderAndISR] && p.UpdateMetadata <= highest[kmsg.UpdateMetadata] &&
			p.StopReplica <= highest[kmsg.StopReplica] && p.Fetch <= highest[kmsg.Fetch] && p.ListOffsets <= highest[kmsg.ListOffsets]
	}
	for minor := 9; minor >= 0; minor-- {
		if p := protocolOf(3, minor); known(p) {
			return p
		}
	}
	if p := protocolOf(2, 8); known(p) {
		return p
	}
	return Protocol{}
}

func protocolOf(major, minor int) Protocol {
	p := Protocol{
		Major: major, Minor: minor, LeaderAndIsr: 5, UpdateMetadata: 7, StopReplica: 3, Fetch: 12, ListOffsets: 6,
		ControlledShutdown: 3, OffsetForLeaderEpoch: 4,
	}
	if p.AtLeast(3, 0) {
		p.ListOffsets, p.AllocateProducerIDs = 7, true
	}
	if p.AtLeast(3, 1) {
		p.Fetch = 13
	}
	if p.AtLeast(3, 2) {
		p.LeaderAndIsr = 6
	}
	if p.AtLeast(3, 4) {
		p.LeaderAndIsr, p.UpdateMetadata, p.StopReplica = 7, 8, 4
	}
	if p.AtLeast(3, 5) {
		p.Fetch, p.ListOffsets = 15, 8
	}
	if p.AtLeast(3, 7) {
		p.Fetch = 16
	}
	if p.AtLeast(3, 9) {
		p.Fetch, p.ListOffsets = 17, 9
	}
	return p
}
