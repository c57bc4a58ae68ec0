package zkmeta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// ownFormat is the version of the znodes under /zurau.
const ownFormat = 1

// encode marshals one of this package's own structs, which cannot fail.
func encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// getAs reads a znode and parses it. A parser's error becomes ErrMalformed.
func getAs[T any](ctx context.Context, s *Session, path string, parse func(Node) (T, error)) (T, error) {
	node, err := s.Get(ctx, path)
	if err != nil {
		var zero T
		return zero, err
	}
	value, err := parse(node)
	switch {
	case errors.Is(err, ErrNewerFormat):
		return value, nodeError(path, 0, err)
	case err != nil:
		return value, malformed(path, err)
	}
	return value, nil
}

// decodeOwn unmarshals a znode under /zurau, unless its version is unknown.
func decodeOwn[T any](data []byte, into *T) error {
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	if head.Version > ownFormat {
		return fmt.Errorf("%w (format %d)", ErrNewerFormat, head.Version)
	}
	return json.Unmarshal(data, into)
}

// timestamp is the time as Kafka's znodes hold it.
func timestamp() string { return strconv.FormatInt(time.Now().UnixMilli(), 10) }

func itoa(n int32) string { return strconv.Itoa(int(n)) }

func atoi(text string) (int32, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	return int32(n), err
}

// orEmpty keeps a nil list from being written as null, which Kafka cannot read.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
