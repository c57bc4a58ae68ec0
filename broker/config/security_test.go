package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestPrefixThatNoListenerReadsIsReported(t *testing.T) {
	for key, want := range map[string]Class{
		"listener.name.ssl.ssl.client.auth=required":          Honoured,
		"listener.name.http.ssl.client.auth=required":         Honoured,
		"listener.name.ssl.plain.connections.max.reauth.ms=1": Honoured,
		"listener.name.SSL.ssl.client.auth=required":          Ignored,
		"listener.name.sll.ssl.client.auth=required":          Ignored,
		"listener.name.ssl.PLAIN.connections.max.reauth.ms=1": Ignored,
	} {
		found := broker(t, "listeners=SSL://localhost:9093 security.inter.broker.protocol=SSL "+key).Findings()
		if !slices.ContainsFunc(found, func(f Finding) bool { return strings.HasPrefix(key, f.Key+"=") && f.Class == want }) {
			t.Errorf("%s is not %s: %v", key, want, found)
		}
	}
}

func TestUnquotedPasswordStaysOutOfErrors(t *testing.T) {
	for _, line := range []string{"sasl.password: *hunter2", "sasl.password: {hunter2}", "sasl.plain.users.a: {hunter2}", "http.password: @hunter2"} {
		_, err := Read(Sources{File: file(t, "config.yaml", line)})
		if err == nil || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s: %v", line, err)
		}
	}
}
