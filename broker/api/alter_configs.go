package api

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
)

// alterConfigs serves v0-2. It replaces all of a resource's settings.
func (f Configs) alterConfigs(c *call, req *kmsg.AlterConfigsRequest) kmsg.Response {
	asked := make([]kmsg.IncrementalAlterConfigsRequestResource, len(req.Resources))
	for i, r := range req.Resources {
		asked[i].ResourceType, asked[i].ResourceName = r.ResourceType, r.ResourceName
		for _, setting := range r.Configs {
			asked[i].Configs = append(asked[i].Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: setting.Name, Value: setting.Value})
		}
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for _, result := range f.alterEach(c, admin.Configs{Replace: true, ValidateOnly: req.ValidateOnly}, asked) {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource(result))
	}
	return resp
}

// incrementalAlterConfigs serves v0-1. It changes only the settings named.
func (f Configs) incrementalAlterConfigs(c *call, req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	resp.Resources = f.alterEach(c, admin.Configs{ValidateOnly: req.ValidateOnly}, req.Resources)
	return resp
}

func (f Configs) alterEach(c *call, how admin.Configs, asked []kmsg.IncrementalAlterConfigsRequestResource) []kmsg.IncrementalAlterConfigsResponseResource {
	ctx, cancel := context.WithTimeout(c.ctx, zookeeperTimeout)
	defer cancel()
	counts := map[configResource]int{}
	for _, r := range asked {
		counts[configResource{r.ResourceType, r.ResourceName}]++
	}
	results := make([]kmsg.IncrementalAlterConfigsResponseResource, len(asked))
	for i, r := range asked {
		resource := configResource{r.ResourceType, r.ResourceName}
		edits, err := parseEdits(r.Configs)
		if counts[resource] > 1 {
			err = wire.Errorf(kerr.InvalidRequest, "Each resource must appear at most once.")
		}
		if err == nil {
			err = f.alter(ctx, c, how, resource, edits)
		}
		results[i] = kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err),
		}
	}
	return results
}

func parseEdits(settings []kmsg.IncrementalAlterConfigsRequestResourceConfig) (edits []config.Edit, err error) {
	seen := map[string]bool{}
	var nulls []string
	for _, s := range settings {
		edit := config.Edit{Key: s.Name, Op: s.Op}
		switch {
		case seen[s.Name]:
			return nil, wire.Errorf(kerr.InvalidRequest, "Error due to duplicate config keys")
		case s.Op < kmsg.IncrementalAlterConfigOpSet || s.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return nil, wire.Errorf(kerr.InvalidRequest, "Unknown operations type %d", s.Op)
		case s.Value != nil:
			edit.Value = *s.Value
		case s.Op != kmsg.IncrementalAlterConfigOpDelete:
			nulls = append(nulls, s.Name)
		}
		seen[s.Name], edits = true, append(edits, edit)
	}
	if nulls != nil {
		return nil, wire.Errorf(kerr.InvalidRequest, "Null value not supported for : %s", strings.Join(nulls, ", "))
	}
	return edits, nil
}

func (f Configs) alter(ctx context.Context, c *call, how admin.Configs, r configResource, edits []config.Edit) error {
	id, err := f.admit(c, r)
	if err != nil {
		return err
	}
	if r.isTopic() && r.name == "" {
		return wire.Errorf(kerr.InvalidRequest, "Default topic resources are not allowed.")
	}
	if r.isLoggers() && how.Replace {
		return wire.Errorf(kerr.InvalidRequest, "AlterConfigs is deprecated and does not support the resource type BROKER_LOGGER")
	}
	if r.isLoggers() {
		return c.handler.audit.SetLoggers(edits, how.ValidateOnly)
	}
	return f.change(ctx, how, func(configs admin.Configs) (zkmeta.Entity, error) {
		if r.isTopic() {
			return zkmeta.TopicEntity(r.name), configs.AlterTopic(ctx, r.name, edits)
		}
		return admin.BrokerEntity(id), configs.AlterBroker(ctx, id, edits)
	})
}
