package audit

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/config"
)

// shownBytes is about the most that is shown of one message.
const shownBytes = 8 << 10

// hidden stands in for a secret.
const hidden = "[hidden]"

// show gives a message of kmsg, or a part of one, as text without its secrets. Those are the values of
// some settings, and all fields of bytes: records, tokens, salts and SASL's messages.
func show[T any](message T) string {
	var b strings.Builder
	writeValue(&b, reflect.ValueOf(message))
	return b.String()
}

func writeValue(b *strings.Builder, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Invalid || kind == reflect.Pointer && v.IsNil():
		b.WriteString("null")
	case kind == reflect.Pointer:
		writeValue(b, v.Elem())
	case kind == reflect.String:
		fmt.Fprintf(b, "%q", common.Clip(v.String()))
	case kind == reflect.Struct:
		writeStruct(b, v)
	case v.Type() == reflect.TypeFor[[16]byte]():
		id := v.Interface().([16]byte)
		b.WriteString(base64.RawURLEncoding.EncodeToString(id[:]))
	case v.Type() == reflect.TypeFor[[]byte]():
		b.WriteString(hidden)
	case kind == reflect.Slice:
		writeList(b, v)
	default:
		fmt.Fprint(b, v.Interface())
	}
}

func writeList(b *strings.Builder, list reflect.Value) {
	b.WriteByte('[')
	for i := range list.Len() {
		if i > 0 {
			b.WriteByte(' ')
		}
		if b.Len() > shownBytes {
			fmt.Fprintf(b, "and %d more", list.Len()-i)
			break
		}
		writeValue(b, list.Index(i))
	}
	b.WriteByte(']')
}

func writeStruct(b *strings.Builder, v reflect.Value) {
	b.WriteByte('{')
	separator := ""
	for i := range v.NumField() {
		field, value := v.Type().Field(i), v.Field(i)
		absent := (value.Kind() == reflect.Pointer || value.Kind() == reflect.Slice) && value.IsNil()
		if absent || !field.IsExported() || field.Type == reflect.TypeFor[kmsg.Tags]() {
			continue
		}
		b.WriteString(separator + field.Name + ":")
		separator = " "
		// An error's message may quote the value that it refuses.
		if field.Name == "ErrorMessage" || field.Name == "Value" && isSecretSetting(v) {
			b.WriteString(hidden)
		} else {
			writeValue(b, value)
		}
	}
	b.WriteByte('}')
}

// isSecretSetting is true for a struct with a Name, unless that names a setting that anyone may see.
func isSecretSetting(v reflect.Value) bool {
	name := v.FieldByName("Name")
	return name.IsValid() && (name.Kind() != reflect.String || IsSecret(name.String()))
}

// IsSecret reports whether the value of a topic's, broker's or logger's setting must stay out of logs.
// An unknown key is taken for a plug-in's password.
func IsSecret(key string) bool {
	return key != rootLogger && key != requestLogger && !config.IsTopicKey(key) && config.Sensitive(key)
}
