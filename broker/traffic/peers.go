package traffic

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/metadata"
)

// AskPeers is the Ask of a broker. Each request has a connection of its own, since the reply's bytes
// stay in that connection's buffer.
func AskPeers(peers *metadata.Peers) Ask {
	return func(ctx context.Context, broker int32, req kmsg.Request) (kmsg.Response, error) {
		conn, err := peers.Dial(ctx, broker)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		return conn.Do(ctx, req)
	}
}
