package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Origin is a value and where it was set. The value of a secret is nil.
type Origin struct {
	Key    string
	Value  *string
	Source kmsg.ConfigSource
}

// Entry is a setting as DescribeConfigs shows it.
type Entry struct {
	Origin
	Kind                kmsg.ConfigType
	ReadOnly, Sensitive bool
	Help                string
	// Synonyms are all the values that could apply, in order of precedence.
	Synonyms []Origin
}

// entry describes a setting whose value in force is text, if it has one.
func (s *setting) entry(key string, text *string, origins []Origin) Entry {
	e := Entry{Origin: Origin{key, text, kmsg.ConfigSourceDefaultConfig}, Kind: s.kind, Help: s.help, Synonyms: origins}
	if len(origins) > 0 {
		e.Source = origins[0].Source
	}
	if s.foreign {
		e.Help = "Has no effect. " + s.help
	}
	// Kafka hides what it does not know, which may be a plug-in's password.
	e.Sensitive = s.kind == kmsg.ConfigTypePassword || s.kind == 0
	if e.Sensitive {
		e.Value = nil
		for i := range origins {
			origins[i].Value = nil
		}
	} else if text != nil {
		if v, err := s.parse(key, *text); err == nil {
			e.Value = &v.text
		}
	}
	return e
}

// origins lists the values that a broker key has, in order of precedence, from the first set under its own name.
func (b *Broker) origins(key string) []Origin {
	keys := synonyms(key)
	if base := baseKey(key); base != key {
		keys = []string{key, base}
	}
	defaults := Properties{}
	for _, k := range keys {
		if s := table().brokerByKey[k]; s != nil && !s.unlisted {
			if text, ok := s.fallback(b.Native); ok {
				defaults[k] = text
			}
		}
	}
	var list []Origin
	add := func(layer Properties, source kmsg.ConfigSource) {
		for _, k := range keys {
			if text, ok := layer[k]; ok && (k == key || list != nil) {
				list = append(list, Origin{k, &text, source})
			}
		}
	}
	add(b.layers.broker.shown(), kmsg.ConfigSourceDynamicBrokerConfig)
	add(b.layers.cluster.shown(), kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	add(b.layers.static, kmsg.ConfigSourceStaticBrokerConfig)
	add(defaults, kmsg.ConfigSourceDefaultConfig)
	return list
}

// DescribeTopic lists every setting of a topic that has those of its own, and
// that many replicas.
func (b *Broker) DescribeTopic(own Properties, replicas int) []Entry {
	entries := make([]Entry, 0, len(table().topic))
	for _, s := range table().topic {
		text, origins := b.topicValue(s, own), b.origins(s.broker)
		if own.has(s.Key) {
			origins = slices.Insert(origins, 0, Origin{s.Key, &text, kmsg.ConfigSourceDynamicTopicConfig})
		} else if s.Key == "min.insync.replicas" && b.Automatic(s.Key) {
			text = strconv.Itoa(b.TopicDefaults.MinISR(replicas))
			origins[0].Value = &text
		}
		entries = append(entries, s.entry(s.Key, &text, origins))
	}
	return sorted(entries)
}

// Describe lists every setting of this broker.
func (b *Broker) Describe() []Entry {
	shown := layers{b.layers.static, storedLayer{values: b.layers.cluster.shown()}, storedLayer{values: b.layers.broker.shown()}}.merged()
	keys := slices.DeleteFunc(shown.sortedKeys(), func(key string) bool { return strings.HasPrefix(key, strayMark) })
	for _, s := range table().broker {
		if !b.IsSet(s.Key) && !s.unlisted {
			keys = append(keys, s.Key)
		}
	}
	entries := make([]Entry, len(keys))
	for i, key := range keys {
		var text *string
		if given, ok := shown[key]; key == "broker.id" || key == "node.id" {
			text = new(strconv.Itoa(int(b.BrokerID)))
		} else if ok {
			text = &given
		} else if def, ok := lookup(key).fallback(b.Native); ok {
			text = &def
		}
		entries[i] = describeKey(key, text, b.origins(key))
	}
	return sorted(entries)
}

// DescribeCluster lists the settings that were made at run time for all brokers.
func (b *Broker) DescribeCluster() []Entry {
	var entries []Entry
	for key, text := range b.layers.cluster.shown() {
		entries = append(entries, describeKey(key, &text, slices.DeleteFunc(b.origins(key), func(o Origin) bool {
			return o.Source != kmsg.ConfigSourceDynamicDefaultBrokerConfig
		})))
	}
	return sorted(entries)
}

func describeKey(key string, text *string, origins []Origin) Entry {
	s := cmp.Or(lookup(key), &setting{})
	e := s.entry(key, text, origins)
	e.ReadOnly = s.mode == static || s.mode == nextStart || key != s.Key
	return e
}

func sorted(entries []Entry) []Entry {
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Key, b.Key) })
	return entries
}

// Sensitive reports whether a broker setting's value must not be shown.
func Sensitive(key string) bool { return describeKey(key, nil, nil).Sensitive }

// IsTopicKey reports whether topics have a setting of that name. None of those is a secret.
func IsTopicKey(key string) bool { return table().topicByKey[key] != nil }
