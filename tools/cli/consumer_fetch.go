package cli

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchOptions translates the properties that shape fetches.
func fetchOptions(c *call, props *properties) []kgo.Opt {
	isolation := kgo.ReadUncommitted()
	if props.choice("isolation.level", "read_uncommitted", "read_uncommitted", "read_committed") == "read_committed" {
		isolation = kgo.ReadCommitted()
	}
	options := []kgo.Opt{
		kgo.FetchIsolationLevel(isolation),
		kgo.FetchMinBytes(int32(props.number("fetch.min.bytes", 1, 0))),
		kgo.FetchMaxBytes(int32(min(props.number("fetch.max.bytes", 16<<20, 1), 512<<20))),
		kgo.FetchMaxPartitionBytes(int32(props.number("max.partition.fetch.bytes", 1<<20, 1))),
		kgo.FetchMaxWait(max(props.millis("fetch.max.wait.ms", 500*time.Millisecond), 10*time.Millisecond)),
		kgo.BrokerMaxReadBytes(1 << 30),
		kgo.Rack(props.text("client.rack", "")),
		// A commit must pass a transaction's last marker, or the lag stays at 1.
		kgo.KeepControlRecords(),
		kgo.WithPools(new(recordPool)),
		kgo.WithHooks(&outageWarner{call: c}),
	}
	if !props.boolean("check.crcs", true) {
		options = append(options, kgo.DisableFetchCRCValidation())
	}
	return options
}

// A recordPool lets the client decode records without allocating.
type recordPool struct{ sync.Pool }

func (p *recordPool) PutRecords(records []kgo.Record) { p.Put(&records) }

func (p *recordPool) GetRecords(int) []kgo.Record {
	if records, ok := p.Get().(*[]kgo.Record); ok {
		return *records
	}
	return nil
}

// An outageWarner says, once for each outage, that a broker cannot be reached.
// The client retries for ever, and would otherwise just seem idle.
type outageWarner struct {
	*call
	down sync.Map
}

func (w *outageWarner) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		w.down.Delete(broker.NodeID)
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && broker.NodeID >= 0 && !errors.Is(err, context.Canceled) {
		if _, known := w.down.LoadOrStore(broker.NodeID, true); !known {
			w.warnf("Warning: broker %d cannot be reached: %v", broker.NodeID, err)
		}
	}
}
