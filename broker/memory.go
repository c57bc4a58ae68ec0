package broker

import "github.com/zurau-mq/zurau/broker/config"

// buffers has the sizes that follow Options.Memory, unless a setting gives them.
type buffers struct {
	request, queued, cleaner int64
	// aside is for requests that wait, for a slow sender or for their answer, beyond queued.
	aside int64
}

func (o Options) divideMemory(settings *config.Broker) buffers {
	share := func(key string, value, parts int64) int64 {
		if settings.IsSet(key) {
			return value
		}
		return o.Memory.Share(value, parts)
	}
	return buffers{
		request: share("socket.request.max.bytes", int64(settings.SocketRequestMaxBytes), 4),
		queued:  share("queued.max.request.bytes", settings.QueuedMaxRequestBytes, 12),
		cleaner: share("log.cleaner.dedupe.buffer.size", settings.LogCleanerDedupeBufferSize, 16),
		aside:   o.Memory.Share(256<<20, 12),
	}
}
