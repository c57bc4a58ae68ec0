package config

import (
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// Quotas are the settings that shape quotas and throttles. The quotas themselves are in ZooKeeper.
type Quotas struct {
	QuotaWindowNum                         int32         `key:"quota.window.num" default:"11" check:"1.." section:"Quotas" help:"Bytes, request time and new connections are averaged over this many windows."`
	QuotaWindowSize                        time.Duration `key:"quota.window.size.seconds" default:"1" check:"1.." help:"A quota window's length."`
	ControllerQuotaWindowNum               int32         `key:"controller.quota.window.num" default:"11" check:"1.." help:"A client may use this many windows' worth of its controller_mutation_rate at once."`
	ControllerQuotaWindowSize              time.Duration `key:"controller.quota.window.size.seconds" default:"1" check:"1.." help:"The length of such a window."`
	ReplicationQuotaWindowNum              int32         `key:"replication.quota.window.num" default:"11" check:"1.." help:"Throttled replication is averaged over this many windows. Unless this or their length is set, it is paced evenly."`
	ReplicationQuotaWindowSize             time.Duration `key:"replication.quota.window.size.seconds" default:"1" check:"1.." help:"The length of such a window."`
	AlterLogDirsReplicationQuotaWindowNum  int32         `key:"alter.log.dirs.replication.quota.window.num" default:"11" check:"1.." help:"The same for moves between log directories."`
	AlterLogDirsReplicationQuotaWindowSize time.Duration `key:"alter.log.dirs.replication.quota.window.size.seconds" default:"1" check:"1.." help:"The length of such a window."`
	QuotaProducerDefault                   int64         `key:"quota.producer.default" default:"9223372036854775807" check:"1.." is:"unlisted" help:"Bytes a second produced by each client id that has no other quota, as in Kafka 2.8. Not read if inter.broker.protocol.version is set to 3.0 or later."`
	QuotaConsumerDefault                   int64         `key:"quota.consumer.default" default:"9223372036854775807" check:"1.." is:"unlisted" help:"The same for bytes fetched."`
}

// Burst is how many seconds' worth of a rate may be used at once when it is averaged over windows.
// The newest window has only begun, so it does not count.
func Burst(windows int32, size time.Duration) time.Duration {
	return scale(int64(max(windows-1, 1)), size)
}

// ReplicationBurst is the Burst of the replication throttles, or 0 for an even pace.
func (b *Broker) ReplicationBurst() time.Duration {
	return b.burstIfSet("replication.quota.window.", b.ReplicationQuotaWindowNum, b.ReplicationQuotaWindowSize)
}

// MoveBurst is the Burst of moves between log directories, or 0 for an even pace.
func (b *Broker) MoveBurst() time.Duration {
	return b.burstIfSet("alter.log.dirs.replication.quota.window.", b.AlterLogDirsReplicationQuotaWindowNum, b.AlterLogDirsReplicationQuotaWindowSize)
}

func (b *Broker) burstIfSet(prefix string, windows int32, size time.Duration) time.Duration {
	if !b.IsSet(prefix+"num") && !b.IsSet(prefix+"size.seconds") {
		return 0
	}
	return Burst(windows, size)
}

// The limits that hold for the broker, and again for each listener.
const (
	maxConnectionsKey = "max.connections"
	connectionRateKey = "max.connection.creation.rate"
)

func isConnectionLimit(key string) bool { return key == maxConnectionsKey || key == connectionRateKey }

// ListenerMaxConnections is how many connections the named listener may have open.
func (b *Broker) ListenerMaxConnections(name string) int32 {
	return b.listenerLimit(name, maxConnectionsKey, b.MaxConnections)
}

// ListenerConnectionRate is how many connections a second the named listener may accept.
func (b *Broker) ListenerConnectionRate(name string) int32 {
	return b.listenerLimit(name, connectionRateKey, b.MaxConnectionCreationRate)
}

func (b *Broker) listenerLimit(name, key string, unprefixed int32) int32 {
	text, ok := b.values[listenerPrefix+strings.ToLower(name)+"."+key]
	if !ok {
		return unprefixed
	}
	limit, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 32) // checked with the listener's other settings
	return int32(limit)
}

func isKafka2Quota(key string) bool {
	return key == "quota.producer.default" || key == "quota.consumer.default"
}

func (b *Broker) resolveQuotas() error {
	if !b.ReadsKafka2Keys() {
		b.QuotaProducerDefault, b.QuotaConsumerDefault = math.MaxInt64, math.MaxInt64
	}
	// Kafka refuses a limit of 0 at run time too: nobody could connect to undo it.
	for _, layer := range []Properties{b.layers.cluster.values, b.layers.broker.values} {
		for key, text := range layer {
			if n, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && n == 0 && isConnectionLimit(baseKey(key)) {
				return invalid(key, text, "At run time it must be at least 1")
			}
		}
	}
	return nil
}

// QuotaAddresses gives the addresses that a quota's name stands for.
func QuotaAddresses(name string) ([]netip.Addr, error) {
	addrs := addressesOf(strings.Trim(name, "[]"))
	if len(addrs) == 0 {
		return nil, fmt.Errorf("%s is not a valid IP or resolvable host.", name)
	}
	return addrs, nil
}
