package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A storedLayer is the usable part of the settings in ZooKeeper for one broker, or for all.
type storedLayer struct {
	values Properties // decrypted and expanded
	// placeholders has the values that were expanded, as they were written.
	placeholders Properties
}

// shown gives the values for those who may describe the broker. Whoever may alter it can
// name any file in a placeholder, so what a provider has read is never shown.
func (l storedLayer) shown() Properties {
	if len(l.placeholders) == 0 {
		return l.values
	}
	values := maps.Clone(l.values)
	maps.Copy(values, l.placeholders)
	return values
}

func (l *layers) stored(perBroker bool) *storedLayer {
	if perBroker {
		return &l.broker
	}
	return &l.cluster
}

// conceal replaces an error that might quote what a provider has read for a stored setting.
// Errors quote no passwords, so those do not count.
func (l layers) conceal(err error) error {
	keys := slices.DeleteFunc(slices.Concat(l.cluster.placeholders.sortedKeys(), l.broker.placeholders.sortedKeys()), isEncrypted)
	if err == nil || len(keys) == 0 {
		return err
	}
	return fmt.Errorf("The settings are not valid. The cause is withheld, since it may quote what a config provider gives for %s", strings.Join(keys, ", "))
}

// Conceal gives an error about these settings in a form that a client may see.
func (b *Broker) Conceal(err error) error { return b.layers.conceal(err) }

// isEncrypted reports whether a key's value is stored encrypted. Kafka goes by the
// key's end, and so also encrypts a plug-in's my.plugin.ssl.keystore.password.
func isEncrypted(key string) bool {
	return slices.ContainsFunc(table().broker, func(s *setting) bool {
		return s.kind == kmsg.ConfigTypePassword && s.mode != static && strings.HasSuffix(key, s.Key)
	})
}

// modeOf says where a key may be stored. Kafka stores any key that it does not
// know, and any of its own under a listener's prefix.
func modeOf(key string) mode {
	s := lookup(key)
	switch {
	case s == nil && strings.HasPrefix(key, listenerPrefix), s != nil && s.mode == static && !s.own && key != s.Key:
		return stored
	case s == nil:
		return dynamic
	}
	return s.mode
}

// checkPlace says why a broker setting cannot be stored in ZooKeeper, whatever its value.
func checkPlace(key string, perBroker bool) error {
	switch mode := modeOf(key); {
	case mode == static:
		return fmt.Errorf("Cannot update these configs dynamically: Set(%s)", key)
	case mode == perListener && key == baseKey(key):
		return fmt.Errorf("These security configs can be dynamically updated only per-listener using the listener prefix: Set(%s)", key)
	case !perBroker && (mode == perListener || mode == stored):
		return fmt.Errorf("Cannot update these configs at default cluster level, broker id must be specified: Set(%s)", key)
	case !perBroker && isEncrypted(key):
		return errors.New("Password config can be defined only at broker level")
	}
	return nil
}

func checkValue(key, text string) (err error) {
	if s := lookup(key); s != nil {
		_, err = s.parse(key, text)
	}
	return err
}

// decode gives the stored settings that can be used, and a Finding for each of the others.
func (b *Broker) decode(values Properties, perBroker bool) (layer storedLayer, faults []Finding) {
	layer = storedLayer{Properties{}, Properties{}}
	placed := maps.Clone(values)
	maps.DeleteFunc(placed, func(key, _ string) bool { return checkPlace(key, perBroker) != nil })
	next := b.layers
	*next.stored(perBroker) = storedLayer{values: placed}
	anywhere := newProviders(next.merged())
	// Kafka checks a stored value's type with only the providers stored beside it, and drops one that fails.
	beside := newProviders(placed)
	if permitted, limited := b.layers.static[permittedProvidersKey]; limited {
		beside.declared[permittedProvidersKey] = permitted
	}
	for _, key := range values.sortedKeys() {
		if err := checkPlace(key, perBroker); err != nil {
			faults = append(faults, Finding{key, Ignored, err.Error() + ".", ""})
			continue
		}
		text, err := b.plaintext(key, values[key])
		if err == nil && lookup(key) != nil && placeholder.MatchString(text) {
			written, from := text, anywhere
			if checkValue(key, written) != nil {
				from = beside
			}
			if text, err = from.expand(written); err == nil && checkValue(key, text) != nil {
				err = errors.New("The value that its provider gives is not valid")
			}
			// A provider's file may be gone by now. That must not cancel a setting in force, such as a longer retention.
			if last := b.layers.stored(perBroker); err != nil && last.placeholders[key] == written {
				text, err = last.values[key], nil
			}
			if err != nil {
				faults = append(faults, unexpanded(key, err))
				continue
			}
			layer.placeholders[key] = written
		} else if err == nil {
			err = checkValue(key, text)
		}
		if err != nil {
			faults = append(faults, Finding{key, Differs, err.Error() + ".", "Set it anew or delete it, with kafka-configs.sh."})
			continue
		}
		layer.values[key] = text
	}
	return layer, faults
}

// plaintext decrypts a stored value, if it is a password.
func (b *Broker) plaintext(key, text string) (string, error) {
	if !isEncrypted(key) {
		return text, nil
	}
	password, err := decrypt(text, b.PasswordEncoderSecret)
	if err != nil && b.PasswordEncoderOldSecret != "" {
		return decrypt(text, b.PasswordEncoderOldSecret)
	}
	return password, err
}

func (b *Broker) withLayer(layer storedLayer, perBroker bool) (*Broker, error) {
	l := b.layers
	*l.stored(perBroker) = layer
	next, err := resolve(l, b.Native, b.BrokerID)
	return next, l.conceal(err)
}

// WithStored gives the settings with those that ZooKeeper has for this broker, or for all,
// and a Finding for each of those. Keys that cannot be used are left out.
func (b *Broker) WithStored(values Properties, perBroker bool) (*Broker, []Finding) {
	layer, found := b.decode(values, perBroker)
	next, err := b.withLayer(layer, perBroker)
	if err != nil {
		// One key that conflicts with the others must not cancel them: one may be a longer retention.
		next = b.withFitting(layer, perBroker)
	}
	reviewed := map[string]Finding{}
	for _, f := range next.Findings() {
		reviewed[f.Key] = f
	}
	for _, key := range layer.values.sortedKeys() {
		if !next.layers.stored(perBroker).values.has(key) {
			found = append(found, next.whyUnfit(key, layer, perBroker, err))
		} else if f, ok := reviewed[key]; ok {
			found = append(found, f)
		}
	}
	return next, found
}

func (b *Broker) withFitting(layer storedLayer, perBroker bool) *Broker {
	best, kept := b, Properties{}
	for _, key := range layer.values.sortedKeys() {
		trial := maps.Clone(kept)
		trial[key] = layer.values[key]
		placeholders := maps.Clone(layer.placeholders)
		maps.DeleteFunc(placeholders, func(key, _ string) bool { return !trial.has(key) })
		if next, err := b.withLayer(storedLayer{trial, placeholders}, perBroker); err == nil {
			best, kept = next, trial
		}
	}
	return best
}

// whyUnfit reports a key that withFitting left out of a layer that failed with err.
// It is Blocking if the key, or the layer as a whole, would be so in the broker's file.
func (b *Broker) whyUnfit(key string, layer storedLayer, perBroker bool, err error) Finding {
	l := b.layers
	*l.stored(perBroker) = layer
	if f := classify(Properties{key: layer.values[key]})[0]; f.Class == Blocking {
		return f
	}
	if _, invalid := parseBroker(l, b.Native); invalid == nil {
		return Finding{key, Blocking, err.Error(), ""}
	}
	return Finding{key, Differs, err.Error() + ".", "Change it with kafka-configs.sh."}
}
