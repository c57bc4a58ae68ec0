package config

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// ConsumerGroups are the settings of Kafka 4's group protocol, with Kafka 4's defaults.
type ConsumerGroups struct {
	GroupConsumerSessionTimeout    time.Duration `key:"group.consumer.session.timeout.ms" default:"45000" check:"1.." help:"Remove a silent member of a group with Kafka 4's protocol after this long."`
	GroupConsumerHeartbeatInterval time.Duration `key:"group.consumer.heartbeat.interval.ms" default:"5000" check:"1.." help:"The time between such a member's heartbeats; a tenth of it while the group changes."`
	GroupConsumerMaxSize           int32         `key:"group.consumer.max.size" default:"2147483647" check:"1.." help:"The most members of such a group."`
	GroupConsumerAssignors         []string      `key:"group.consumer.assignors" default:"uniform,range" help:"The assignors that its members may ask for. The first is the default."`
	GroupConsumerMigrationPolicy   string        `key:"group.consumer.migration.policy" default:"bidirectional" check:"bidirectional|upgrade|downgrade|disabled" is:"lower" help:"Which way a group with members may change its protocol."`
}

// AssignorNames returns the assignors by their short names. Kafka 3.9 names them by class.
func (c *ConsumerGroups) AssignorNames() []string {
	names := slices.Clone(c.GroupConsumerAssignors)
	for i, name := range names {
		switch name {
		case "org.apache.kafka.coordinator.group.assignor.UniformAssignor":
			names[i] = "uniform"
		case "org.apache.kafka.coordinator.group.assignor.RangeAssignor":
			names[i] = "range"
		}
	}
	return names
}

// Migrates reports whether the policy allows an "upgrade" or a "downgrade".
func (c *ConsumerGroups) Migrates(way string) bool {
	return c.GroupConsumerMigrationPolicy == way || c.GroupConsumerMigrationPolicy == "bidirectional"
}

func (c *ConsumerGroups) checkConsumerGroups() error {
	names := c.AssignorNames()
	switch {
	case c.GroupConsumerHeartbeatInterval >= c.GroupConsumerSessionTimeout:
		return errors.New("group.consumer.heartbeat.interval.ms must be less than group.consumer.session.timeout.ms")
	case len(names) == 0 || len(without(names, []string{"uniform", "range"})) > 0:
		return fmt.Errorf("group.consumer.assignors is %q, and must list uniform, range or both: Zurau cannot run Java plug-ins", c.GroupConsumerAssignors)
	}
	return nil
}
