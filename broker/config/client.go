package config

import (
	"reflect"
	"strings"
)

// ClientSecurity reads those properties of a Java client that begin with "sasl." or "ssl.". They have
// the names and defaults of a listener's settings. property gives a key's value, or else the fallback.
func ClientSecurity(prefix string, property func(key, fallback string) string) (*Security, error) {
	settings := new(Security)
	for _, s := range fromTags(reflect.TypeFor[Security]()) {
		if !strings.HasPrefix(s.Key, prefix) {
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
