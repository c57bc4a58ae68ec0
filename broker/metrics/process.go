package metrics

import (
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/zurau-mq/zurau/broker/common"
)

// Kafka's states of a broker.
const brokerStarting, brokerRunning = 1, 3

func (e *Exporter) writeProcess(out text) {
	state := int64(brokerStarting)
	if e.opts.Replicas.BrokerEpoch() >= 0 {
		state = brokerRunning
	}
	out.gauge("kafka_server_kafkaserver_brokerstate", "3 while the broker is registered in ZooKeeper, else 1.").add(noLabels, state)

	// Zurau has no pools of threads. What runs out in their place is processor time.
	const idleHelp = "The share, from 0 to 1, of its processors' time that the broker has left unused of late."
	idle := e.idle.share()
	out.gauge("kafka_server_kafkarequesthandlerpool_requesthandleravgidle_percent", idleHelp).addFloat(noLabels, idle)
	out.gauge("kafka_network_socketserver_networkprocessoravgidle_percent", idleHelp).addFloat(noLabels, idle)

	connections := out.gauge("kafka_server_socket_server_metrics_connection_count", "Open connections.")
	for listener, n := range e.opts.Traffic.Clients.Connections() {
		connections.add(label("listener", listener).and("networkProcessor", "0"), int64(n))
	}

	self, err := procfs.Self()
	if err != nil {
		return // as in Kafka, only Linux has the rest
	}
	if io, err := self.IO(); err == nil {
		out.gauge("kafka_server_kafkaserver_linux_disk_read_bytes", "Bytes that the process has read from disks.").add(noLabels, int64(io.ReadBytes))
		out.gauge("kafka_server_kafkaserver_linux_disk_write_bytes", "Bytes that the process has written to disks.").add(noLabels, int64(io.WriteBytes))
	}
}

// idleSpan is the least time over which the processors' use is averaged, once the broker is that old.
const idleSpan = 10 * time.Second

// idleMeter compares the process's processor time with what it could have used.
type idleMeter struct {
	mu           sync.Mutex
	older, newer usage
}

type usage struct {
	at   time.Time
	used time.Duration
}

func usageNow() usage {
	var r syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &r) // it fails only for wrong arguments
	return usage{time.Now(), time.Duration(r.Utime.Nano() + r.Stime.Nano())}
}

func (m *idleMeter) start() {
	m.older = usageNow()
	m.newer = m.older
}

func (m *idleMeter) share() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := usageNow()
	if now.at.Sub(m.newer.at) >= idleSpan {
		m.older, m.newer = m.newer, now
	}
	available := now.at.Sub(m.older.at).Seconds() * float64(common.Processors())
	return max(1-(now.used-m.older.used).Seconds()/available, 0)
}
