package cli

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A formatter appends a record's text to dst.
type formatter func(dst []byte, record *kgo.Record) ([]byte, error)

// simpleName returns a Java class's name without its package and outer class.
func simpleName(class string) string { return class[strings.LastIndexAny(class, ".$")+1:] }

func newFormatter(c *call) (formatter, error) {
	props, err := c.properties("formatter-config", "property")
	if err != nil {
		return nil, err
	}
	props.setFromFlags(c, map[string]string{"key-deserializer": "key.deserializer", "value-deserializer": "value.deserializer"})
	var format formatter
	switch class := c.String("formatter"); simpleName(class) {
	case "", "DefaultMessageFormatter", "LoggingMessageFormatter":
		format = newLineFormat(props).append
	case "NoOpMessageFormatter":
		format = func(dst []byte, _ *kgo.Record) ([]byte, error) { return dst, nil }
	case "OffsetsMessageFormatter":
		format = appendOffsetCommit
		if strings.HasPrefix(class, "org.apache.") {
			format = appendOffsetCommitJSON
		}
	default:
		return nil, usagef("There is no formatter %s. There are DefaultMessageFormatter, NoOpMessageFormatter and OffsetsMessageFormatter. Put quotes around a name with a $.", class)
	}
	return format, props.finish(c)
}

// A lineFormat prints the chosen fields of a record on one line.
type lineFormat struct {
	fields                        []formatter
	separator, end, between, null string
}

func newLineFormat(props *properties) *lineFormat {
	f := &lineFormat{
		separator: props.exact("key.separator", "\t"),
		end:       props.exact("line.separator", "\n"),
		between:   props.exact("headers.separator", ","),
		null:      props.exact("null.literal", "null"),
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
		if props.boolean("print."+field.name, field.name == "value") {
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
func (f *lineFormat) decoder(props *properties, key string) decoder {
	kind := strings.TrimSuffix(simpleName(props.text(key, "String")), "Deserializer")
	numbers := numberDecoders()
	number, isNumber := numbers[kind]
	if !isNumber && !slices.Contains([]string{"String", "ByteArray", "Bytes", "ByteBuffer", "UUID"}, kind) {
		props.refuse(key, "Kafka's deserializer for String, ByteArray, UUID, "+strings.Join(slices.Sorted(maps.Keys(numbers)), ", "))
	}
	return func(dst, data []byte) ([]byte, error) {
		switch {
		case data == nil:
			return append(dst, f.null...), nil
		case !isNumber:
			return append(dst, data...), nil
		case len(data) != number.size:
			return nil, fmt.Errorf("%sDeserializer needs %d bytes, and there are %d", kind, number.size, len(data))
		}
		return number.append(dst, data), nil
	}
}

type numberDecoder struct {
	size   int
	append func(dst, data []byte) []byte
}

func numberDecoders() map[string]numberDecoder {
	be := binary.BigEndian
	return map[string]numberDecoder{
		"Short":   {2, func(dst, b []byte) []byte { return strconv.AppendInt(dst, int64(int16(be.Uint16(b))), 10) }},
		"Integer": {4, func(dst, b []byte) []byte { return strconv.AppendInt(dst, int64(int32(be.Uint32(b))), 10) }},
		"Long":    {8, func(dst, b []byte) []byte { return strconv.AppendInt(dst, int64(be.Uint64(b)), 10) }},
		"Float":   {4, func(dst, b []byte) []byte { return appendFloat(dst, float64(math.Float32frombits(be.Uint32(b))), 32) }},
		"Double":  {8, func(dst, b []byte) []byte { return appendFloat(dst, math.Float64frombits(be.Uint64(b)), 64) }},
	}
}

// appendFloat keeps the ".0" that Java gives a whole number.
func appendFloat(dst []byte, f float64, bits int) []byte {
	if f == math.Trunc(f) && math.Abs(f) < 1e7 {
		return strconv.AppendFloat(dst, f, 'f', 1, bits)
	}
	return strconv.AppendFloat(dst, f, 'g', -1, bits)
}
