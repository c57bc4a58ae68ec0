package console

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A jsonRecord is a line of --json.
type jsonRecord struct {
	Topic         string       `json:"topic"`
	Partition     int32        `json:"partition"`
	Offset        int64        `json:"offset"`
	Timestamp     *int64       `json:"timestamp"`
	TimestampType string       `json:"timestampType"`
	Key           jsonBytes    `json:"key"`
	Value         jsonBytes    `json:"value"`
	Headers       []jsonHeader `json:"headers"`
}

type jsonHeader struct {
	Key   jsonBytes `json:"key"`
	Value jsonBytes `json:"value"`
}

// jsonBytes is null, a string if the bytes are UTF-8, or else {"base64": "..."}.
type jsonBytes []byte

func (b jsonBytes) MarshalJSON() ([]byte, error) {
	switch {
	case b == nil:
		return []byte("null"), nil
	case utf8.Valid(b):
		return appendJSON(nil, string(b))
	}
	return json.Marshal(map[string][]byte{"base64": b})
}

func appendJSONRecord(dst []byte, r *kgo.Record) ([]byte, error) {
	line := jsonRecord{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, TimestampType: "NoTimestampType", Key: r.Key, Value: r.Value, Headers: []jsonHeader{}}
	if kind := r.Attrs.TimestampType(); kind >= 0 {
		line.Timestamp, line.TimestampType = new(r.Timestamp.UnixMilli()), [...]string{"CreateTime", "LogAppendTime"}[min(kind, 1)]
	}
	for _, h := range r.Headers {
		line.Headers = append(line.Headers, jsonHeader{jsonBytes(h.Key), h.Value})
	}
	return appendJSON(dst, line)
}

// appendJSON appends a value and a line end, and leaves <, > and & readable.
func appendJSON[T any](dst []byte, value T) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return out.Bytes(), err
}
