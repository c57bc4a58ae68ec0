package config

import (
	"reflect"
	"strings"
)

// ClientSASL reads the sasl. properties of a Java client, which have the names and defaults
// of a listener's settings. property gives a key's value, or else the fallback.
func ClientSASL(property func(key, fallback string) string) (*Security, error) {
	settings := new(Security)
	for _, s := range fromTags(reflect.TypeFor[Security]()) {
		if !strings.HasPrefix(s.Key, "sasl.") {
			continue
		}
		if text := property(s.Key, s.def); text != "" {
			if err := s.assign(reflect.ValueOf(settings).Elem(), s.Key, text); err != nil {
				return nil, err
			}
		}
	}
	return settings, nil
}
