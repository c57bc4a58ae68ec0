package console

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/recordtext"
)

// A formatter appends a record's text to dst.
type formatter func(dst []byte, record *kgo.Record) ([]byte, error)

func newFormatter(c *command.Call) (formatter, error) {
	if c.Bool("json") {
		return appendJSONRecord, c.Excludes("json", "property", "formatter", "formatter-config", "key-deserializer", "value-deserializer")
	}
	props, err := c.LiteralProperties("formatter-config", "property")
	if err != nil {
		return nil, err
	}
	props.SetFromFlags(map[string]string{"key-deserializer": "key.deserializer", "value-deserializer": "value.deserializer"})
	var format formatter
	switch class := c.String("formatter"); recordtext.SimpleName(class) {
	case "", "DefaultMessageFormatter", "LoggingMessageFormatter":
		format = newLineFormat(props).append
	case "NoOpMessageFormatter":
		format = func(dst []byte, _ *kgo.Record) ([]byte, error) { return dst, nil }
	case "OffsetsMessageFormatter":
		format = recordtext.AppendOffsetCommit
		if strings.HasPrefix(class, "org.apache.") {
			format = recordtext.AppendOffsetCommitJSON
		}
	default:
		return nil, command.Usagef("There is no formatter %s. There are DefaultMessageFormatter, NoOpMessageFormatter and OffsetsMessageFormatter. Put quotes around a name with a $.", class)
	}
	return format, props.Finish()
}

// A lineFormat prints the chosen fields of a record on one line.
type lineFormat struct {
	fields                        []formatter
	separator, end, between, null string
}

func newLineFormat(props *command.Properties) *lineFormat {
	f := &lineFormat{
		separator: props.Exact("key.separator", "\t"),
		end:       props.Exact("line.separator", "\n"),
		between:   props.Exact("headers.separator", ","),
		null:      props.Exact("null.literal", "null"),
	}
	key, value := f.decoder(props, "key.deserializer"), f.decoder(props, "value.deserializer")
	header := f.decoder(props, "headers.deserializer")
	for _, field := range []struct {
		name   string
		format formatter
	}{
		{"timestamp", appendTimestamp},
		{"partition", func(dst []byte, r *kgo.Record) ([]byte, error) {
			return strconv.AppendInt(append(dst, "Partition:"...), int64(r.Partition), 10), nil
		}},
		{"offset", func(dst []byte, r *kgo.Record) ([]byte, error) {
			return strconv.AppendInt(append(dst, "Offset:"...), r.Offset, 10), nil
		}},
		{"headers", func(dst []byte, r *kgo.Record) ([]byte, error) { return f.appendHeaders(dst, r.Headers, header) }},
		{"key", func(dst []byte, r *kgo.Record) ([]byte, error) { return key(dst, r.Key) }},
		{"value", func(dst []byte, r *kgo.Record) ([]byte, error) { return value(dst, r.Value) }},
	} {
		if props.Bool("print."+field.name, field.name == "value") {
			f.fields = append(f.fields, field.format)
		}
	}
	return f
}

func (f *lineFormat) append(dst []byte, record *kgo.Record) (_ []byte, err error) {
	for i, field := range f.fields {
		if dst, err = field(dst, record); err != nil {
			return nil, err
		}
		if i < len(f.fields)-1 {
			dst = append(dst, f.separator...)
		} else {
			dst = append(dst, f.end...)
		}
	}
	return dst, nil
}

func appendTimestamp(dst []byte, record *kgo.Record) ([]byte, error) {
	switch record.Attrs.TimestampType() {
	case 0:
		dst = append(dst, "CreateTime:"...)
	case 1:
		dst = append(dst, "LogAppendTime:"...)
	default:
		return append(dst, "NO_TIMESTAMP"...), nil
	}
	return strconv.AppendInt(dst, record.Timestamp.UnixMilli(), 10), nil
}

func (f *lineFormat) appendHeaders(dst []byte, headers []kgo.RecordHeader, decode decoder) (_ []byte, err error) {
	if len(headers) == 0 {
		return append(dst, "NO_HEADERS"...), nil
	}
	for i, header := range headers {
		if i > 0 {
			dst = append(dst, f.between...)
		}
		if dst, err = decode(append(append(dst, header.Key...), ':'), header.Value); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// A decoder appends the text of a key, a value or a header's value to dst.
type decoder func(dst, data []byte) ([]byte, error)

// decoder returns the decoder for the Java deserializer that key names.
func (f *lineFormat) decoder(props *command.Properties, key string) decoder {
	kind := strings.TrimSuffix(recordtext.SimpleName(props.Text(key, "String")), "Deserializer")
	numbers := recordtext.Numbers()
	number, isNumber := numbers[kind]
	if !isNumber && !slices.Contains([]string{"String", "ByteArray", "Bytes", "ByteBuffer", "UUID"}, kind) {
		props.Refuse(key, "Kafka's deserializer for String, ByteArray, UUID, "+strings.Join(slices.Sorted(maps.Keys(numbers)), ", "))
	}
	return func(dst, data []byte) ([]byte, error) {
		switch {
		case data == nil:
			return append(dst, f.null...), nil
		case !isNumber:
			return append(dst, data...), nil
		case len(data) != number.Size:
			return nil, fmt.Errorf("%sDeserializer needs %d bytes, and there are %d", kind, number.Size, len(data))
		}
		return number.Append(dst, data), nil
	}
}
