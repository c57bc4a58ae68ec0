package zkmeta

import (
	"encoding/json"
	"strconv"
	"time"
)

// encode marshals one of this package's own structs, which cannot fail.
func encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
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
