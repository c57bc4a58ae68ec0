package coordinator

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
)

// WriteError turns the failure of a write to an internal topic into what a
// coordinator's client understands. It passes other errors on.
func WriteError(err error) error {
	var code *kerr.Error
	if !errors.As(err, &code) {
		return err
	}
	switch code {
	case kerr.UnknownTopicOrPartition, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend:
		return kerr.CoordinatorNotAvailable
	case kerr.NotLeaderForPartition, kerr.KafkaStorageError:
		return kerr.NotCoordinator
	case kerr.NetworkException:
		return kerr.CoordinatorLoadInProgress
	case kerr.RecordListTooLarge:
		return kerr.MessageTooLarge
	}
	return err
}

// Ask sends a request that is answered by a callback, and waits for the answer.
func Ask[T any](ctx context.Context, send func(reply func(T)) error) (none T, err error) {
	answer := make(chan T, 1)
	if err := send(func(result T) { answer <- result }); err != nil {
		return none, err
	}
	select {
	case result := <-answer:
		return result, nil
	case <-ctx.Done():
		return none, kerr.CoordinatorNotAvailable
	}
}

// Do is Ask for a request whose answer is an error.
func Do(ctx context.Context, send func(reply func(error)) error) error {
	result, err := Ask(ctx, send)
	return cmp.Or(err, result)
}
