package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ClusterDefault is the name under /config/brokers whose settings hold for all brokers.
const ClusterDefault = "<default>"

// Edit is one change to a topic's or a broker's settings. The zero Op sets.
type Edit struct {
	Key   string
	Op    kmsg.IncrementalAlterConfigOp
	Value string
}

// apply makes the edit in values. s is the key's row, or nil.
func (e Edit) apply(values Properties, s *setting) error {
	switch e.Op {
	case kmsg.IncrementalAlterConfigOpSet:
		values[e.Key] = e.Value
		return nil
	case kmsg.IncrementalAlterConfigOpDelete:
		delete(values, e.Key)
		return nil
	}
	if s == nil || s.kind != kmsg.ConfigTypeList {
		return fmt.Errorf("Config value %s is not allowed for config key: %s", strings.ToLower(e.Op.String()), e.Key)
	}
	text, ok := values[e.Key]
	if !ok {
		text = s.def
	}
	items, named := SplitList(text), SplitList(e.Value)
	if e.Op == kmsg.IncrementalAlterConfigOpAppend {
		items = append(items, without(named, items)...)
	} else {
		items = without(items, named)
	}
	values[e.Key] = strings.Join(items, ",")
	return nil
}

func without(items, unwanted []string) []string {
	set := make(map[string]bool, len(unwanted))
	for _, item := range unwanted {
		set[item] = true
	}
	return slices.DeleteFunc(items, func(item string) bool { return set[item] })
}

// EditTopic changes a topic's own settings in place, and checks the result.
func EditTopic(own Properties, edits []Edit) error {
	for _, e := range edits {
		if err := e.apply(own, table().topicByKey[e.Key]); err != nil {
			return err
		}
	}
	return CheckTopic(own)
}

// maxStoredKeys bounds the settings that may be stored for one broker, or for all.
const maxStoredKeys = 1000

// EditStored changes, in place, the settings in ZooKeeper for one broker or for
// all. It checks each edit by itself, and encrypts passwords with b's secret.
// As in Kafka, a key that it does not know is stored: it may be a plug-in's.
func (b *Broker) EditStored(values Properties, perBroker bool, edits []Edit) error {
	for _, e := range edits {
		if err := e.apply(values, lookup(e.Key)); err != nil {
			return err
		}
	}
	if len(values) > maxStoredKeys {
		return fmt.Errorf("At most %d settings can be stored for a broker", maxStoredKeys)
	}
	for _, e := range edits {
		text, set := values[e.Key]
		if !set {
			continue
		}
		err := checkPlace(e.Key, perBroker)
		if expandable := values.has(providersKey) && placeholder.MatchString(text); err == nil && !expandable {
			err = checkValue(e.Key, text)
		}
		if err == nil && isEncrypted(e.Key) {
			values[e.Key], err = b.encrypt(e.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Preview gives this broker's settings once it has taken on what EditStored
// gave, or says why it cannot while it runs.
func (b *Broker) Preview(values Properties, perBroker bool) (*Broker, error) {
	// What stays in force only because it was read earlier would stop the next start.
	afresh := *b
	*afresh.layers.stored(perBroker) = storedLayer{}
	layer, faults := afresh.decode(values, perBroker)
	if err := Refusal(faults); err != nil { // The other keys that decode drops are not in force now either.
		return nil, err
	}
	next, err := b.withLayer(layer, perBroker)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Concat(b.values.sortedKeys(), next.values.sortedKeys()) {
		if s := lookup(key); s != nil && modeOf(key) == stored && !s.foreign && b.values[key] != next.values[key] {
			return nil, fmt.Errorf("%s cannot change while the broker runs. Stop it, and set this in its file or with kafka-configs.sh --zookeeper.", key)
		}
	}
	return next, nil
}

// Reencrypt puts the stored passwords that password.encoder.old.secret opens
// under password.encoder.secret, in place. It reports whether there were any.
func (b *Broker) Reencrypt(values Properties) (changed bool, err error) {
	for key, text := range values {
		if !isEncrypted(key) {
			continue
		}
		if password, failed := decrypt(text, b.PasswordEncoderOldSecret); failed == nil {
			if values[key], err = b.encrypt(password); err != nil {
				return false, err
			}
			changed = true
		}
	}
	return changed, nil
}

// SetBroker applies the settings at /config/brokers/NAME, unless they are another
// broker's. The error names the keys that have no effect.
func (l *Live) SetBroker(name string, values map[string]string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	b, perBroker := l.Broker(), name != ClusterDefault
	if perBroker && name != strconv.Itoa(int(b.BrokerID)) {
		return nil
	}
	next, found := b.WithStored(values, perBroker)
	before, now := b.layers.stored(perBroker), next.layers.stored(perBroker)
	if !maps.Equal(before.values, now.values) || !maps.Equal(before.placeholders, now.placeholders) {
		l.replace(next)
	}
	var faults []error
	for _, f := range found {
		if f.Class != Honoured && f.Class != JVMOnly {
			faults = append(faults, errors.New(f.String()))
		}
	}
	return errors.Join(faults...)
}
