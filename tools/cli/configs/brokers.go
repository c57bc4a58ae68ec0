package configs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta"
)

// brokerConfigs reaches settings by --bootstrap-server.
type brokerConfigs struct {
	*command.Call
	client connect.Client
}

func resourceType(kind string) kmsg.ConfigResourceType {
	switch kind {
	case zkmeta.TopicConfigs:
		return kmsg.ConfigResourceTypeTopic
	case brokerLoggers:
		return kmsg.ConfigResourceTypeBrokerLogger
	}
	return kmsg.ConfigResourceTypeBroker
}

func (s brokerConfigs) describe(entity entityChoice) ([]configListing, error) {
	if entity.isQuota() {
		return s.describeQuotas(entity)
	}
	part := entity[0]
	names, err := s.resourceNames(part)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.IncludeSynonyms = true
	for _, name := range names {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: resourceType(part.kind), ResourceName: name})
	}
	reply, err := request.RequestWith(s.Ctx, s.client.Kgo)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(reply.Resources, func(a, b kmsg.DescribeConfigsResponseResource) int {
		return cmp.Compare(cmp.Or(a.ResourceName, "~"), cmp.Or(b.ResourceName, "~")) // The default comes last.
	})
	var listings []configListing
	for _, r := range reply.Resources {
		switch err := connect.ReplyError(r.ErrorCode, r.ErrorMessage); {
		case err == nil:
			listings = append(listings, s.resourceListing(part.kind, r))
		case !errors.Is(err, kerr.UnknownTopicOrPartition):
			return nil, err
		case !part.all():
			return nil, s.client.MissingTopic(s.Ctx, r.ResourceName)
		}
	}
	return listings, nil
}

// resourceNames gives the topics or brokers chosen. The brokers' default has the empty name.
func (s brokerConfigs) resourceNames(part entityPart) ([]string, error) {
	switch {
	case part.kind == zkmeta.TopicConfigs && part.all():
		cluster, err := s.client.Metadata(s.Ctx)
		return cluster.Topics.Names(), err
	case part.kind == zkmeta.TopicConfigs || part.isDefault:
		return []string{part.name}, nil
	}
	cluster, err := s.client.BrokerMetadata(s.Ctx)
	var names []string
	for _, id := range cluster.Brokers.NodeIDs() {
		names = append(names, strconv.Itoa(int(id)))
	}
	switch {
	case err != nil || part.all():
		return append(names, ""), err
	case !slices.Contains(names, part.name):
		return nil, fmt.Errorf("Broker %s is not running; those that are: %s. --zookeeper reaches a stopped broker's settings.", part.name, strings.Join(names, ","))
	}
	return []string{part.name}, nil
}

func (s brokerConfigs) resourceListing(kind string, r kmsg.DescribeConfigsResponseResource) configListing {
	l := newListing(entityChoice{{kind, r.ResourceName, r.ResourceName == ""}})
	own, which := kmsg.ConfigSourceDynamicTopicConfig, "Dynamic"
	if s.Bool("all") {
		which = "All"
	}
	l.text = fmt.Sprintf("%s configs for %s %s are:\n", which, strings.TrimSuffix(kind, "s"), r.ResourceName)
	if r.ResourceName == "" {
		own, l.text = kmsg.ConfigSourceDynamicDefaultBrokerConfig, "Default configs for brokers in the cluster are:\n"
	} else if kind == zkmeta.BrokerConfigs {
		own = kmsg.ConfigSourceDynamicBrokerConfig
	} else if kind == brokerLoggers {
		own = kmsg.ConfigSourceDynamicBrokerLoggerConfig
	}
	slices.SortFunc(r.Configs, func(a, b kmsg.DescribeConfigsResponseResourceConfig) int { return cmp.Compare(a.Name, b.Name) })
	for _, setting := range r.Configs {
		if setting.Source != own && !s.Bool("all") {
			continue
		}
		var synonyms []string
		for _, synonym := range setting.ConfigSynonyms {
			synonyms = append(synonyms, fmt.Sprintf("%s:%s=%s", synonym.Source, synonym.Name, orNull(synonym.Value)))
		}
		l.Settings = append(l.Settings, shownSetting{setting.Name, setting.Value, setting.Source.String()})
		l.text += fmt.Sprintf("  %s=%s sensitive=%t synonyms={%s}\n", setting.Name, orNull(setting.Value), setting.IsSensitive, strings.Join(synonyms, ", "))
	}
	return l
}

func (s brokerConfigs) describeQuotas(entity entityChoice) ([]configListing, error) {
	var filter []kadm.DescribeClientQuotaComponent
	for _, p := range entity {
		component := kadm.DescribeClientQuotaComponent{Type: p.quotaType(), MatchType: kmsg.QuotasMatchTypeAny}
		if p.isDefault {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		} else if !p.all() {
			component.MatchType, component.MatchName = kmsg.QuotasMatchTypeExact, &p.name
		}
		filter = append(filter, component)
	}
	quotas, err := s.client.DescribeClientQuotas(s.Ctx, true, filter)
	var listings []configListing
	for _, quota := range quotas {
		found, values := slices.Clone(entity), map[string]*string{}
		for i, p := range found {
			for _, component := range quota.Entity {
				if component.Type == p.quotaType() {
					found[i] = entityPart{p.kind, *cmp.Or(component.Name, new("")), component.Name == nil}
				}
			}
		}
		for _, v := range quota.Values {
			values[v.Key] = new(config.FormatDouble(v.Value))
		}
		listings = append(listings, oneLineListing(found, "Quota configs for "+found.title("the default "), values, ", "))
	}
	slices.SortFunc(listings, func(a, b configListing) int { return cmp.Compare(a.text, b.text) })
	if err == nil && len(entity) == 1 && entity[0].kind == zkmeta.UserConfigs && !entity[0].isDefault {
		listings = append(listings, s.describeCredentials(entity[0])...)
	}
	return listings, err
}

// describeCredentials only warns of a failure: the right to see quotas is another.
func (s brokerConfigs) describeCredentials(user entityPart) (listings []configListing) {
	var names []string
	if !user.all() {
		names = []string{user.name}
	}
	users, err := s.client.DescribeUserSCRAMs(s.Ctx, names...)
	if err != nil {
		s.Warnf("Warning: cannot read SCRAM credentials: %v", err)
	}
	for _, u := range users.Sorted() {
		values := map[string]*string{}
		for _, credential := range u.CredInfos {
			values[credential.Mechanism.String()] = new(fmt.Sprintf("iterations=%d", credential.Iterations))
		}
		if len(values) > 0 {
			found := entityChoice{{kind: user.kind, name: u.User}}
			listings = append(listings, oneLineListing(found, "SCRAM credential configs for "+found.String(), values, ", "))
		}
	}
	return listings
}

func (s brokerConfigs) alter(entity entityChoice, change configChange) error {
	first := entity[0]
	passwords, err := change.scramChanges(entity)
	switch {
	case err != nil:
	case passwords != nil:
		err = s.alterCredentials(first.name, passwords)
	case entity.isQuota():
		err = s.alterQuotas(entity, change)
	default:
		err = s.client.AlterConfigs(s.Ctx, resourceType(first.kind), map[string][]config.Edit{first.name: change.edits()})
	}
	switch {
	case err != nil:
	case first.isDefault:
		s.Printf("Completed updating default config for %s in the cluster.\n", first.kind)
	default:
		s.Printf("Completed updating config for %s %s.\n", strings.TrimSuffix(first.kind, "s"), command.Printable(first.name))
	}
	return err
}

func (s brokerConfigs) alterQuotas(entity entityChoice, change configChange) error {
	changes, err := change.quotaChanges()
	if err != nil {
		return err
	}
	var entry kadm.AlterClientQuotaEntry
	for kind, name := range entity.quotaEntity() {
		entry.Entity = append(entry.Entity, kadm.ClientQuotaEntityComponent{Type: kind, Name: name})
	}
	for key, value := range changes {
		entry.Ops = append(entry.Ops, kadm.AlterClientQuotaOp{Key: key, Value: *cmp.Or(value, new(0.0)), Remove: value == nil})
	}
	results, err := s.client.AlterClientQuotas(s.Ctx, []kadm.AlterClientQuotaEntry{entry})
	for _, r := range results {
		err = errors.Join(err, connect.WithMessage(r.Err, r.ErrMessage))
	}
	return err
}

// alterCredentials sends one request for each mechanism: Kafka takes a user only once in each.
func (s brokerConfigs) alterCredentials(user string, passwords []scramPassword) error {
	for _, p := range passwords {
		mechanism := kadm.ScramSha512
		if p.mechanism == kadm.ScramSha256.String() {
			mechanism = kadm.ScramSha256
		}
		var remove []kadm.DeleteSCRAM
		set := []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: p.iterations, Password: p.password}}
		if p.password == "" {
			remove, set = []kadm.DeleteSCRAM{{User: user, Mechanism: mechanism}}, nil
		}
		results, err := s.client.AlterUserSCRAMs(s.Ctx, remove, set)
		if err := cmp.Or(err, connect.WithMessage(results[user].Err, results[user].ErrMessage)); err != nil {
			return err
		}
	}
	return nil
}
