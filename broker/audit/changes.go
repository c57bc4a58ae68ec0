package audit

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/net/wire"
)

// Changes logs what a request has changed, a line for each thing. It leaves out what was refused or
// only validated. A kind of request that it does not know is shown whole, without its secrets.
func (l *Log) Changes(c Caller, req kmsg.Request, resp kmsg.Response) {
	if dry := reflect.ValueOf(req).Elem().FieldByName("ValidateOnly"); dry.IsValid() && dry.Bool() {
		return
	}
	out := l.linesOf(c, kmsg.Key(req.Key()))
	switch req := req.(type) {
	case *kmsg.CreateTopicsRequest:
		out.createTopics(req, resp.(*kmsg.CreateTopicsResponse))
	case *kmsg.DeleteTopicsRequest:
		for _, t := range resp.(*kmsg.DeleteTopicsResponse).Topics {
			out.add(t.ErrorCode, "topic deleted", logrus.Fields{"topic": *cmp.Or(t.Topic, new(""))})
		}
	case *kmsg.CreatePartitionsRequest:
		out.createPartitions(req, resp.(*kmsg.CreatePartitionsResponse))
	case *kmsg.AlterConfigsRequest:
		out.replaceSettings(req, resp.(*kmsg.AlterConfigsResponse))
	case *kmsg.IncrementalAlterConfigsRequest:
		out.changeSettings(req, resp.(*kmsg.IncrementalAlterConfigsResponse))
	case *kmsg.AlterClientQuotasRequest:
		for i, e := range resp.(*kmsg.AlterClientQuotasResponse).Entries {
			out.add(e.ErrorCode, "quotas changed", quotaFields(req.Entries[i]))
		}
	case *kmsg.CreateACLsRequest:
		for i, r := range resp.(*kmsg.CreateACLsResponse).Results {
			out.add(r.ErrorCode, "ACL added", aclFields(req.Creations[i]))
		}
	case *kmsg.DeleteACLsRequest:
		out.deleteACLs(req, resp.(*kmsg.DeleteACLsResponse))
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		out.alterCredentials(req, resp.(*kmsg.AlterUserSCRAMCredentialsResponse))
	case *kmsg.AlterPartitionAssignmentsRequest:
		out.reassign(req, resp.(*kmsg.AlterPartitionAssignmentsResponse))
	case *kmsg.ElectLeadersRequest:
		out.elect(req, resp.(*kmsg.ElectLeadersResponse))
	case *kmsg.AlterReplicaLogDirsRequest:
		out.moveReplicas(req, resp.(*kmsg.AlterReplicaLogDirsResponse))
	case *kmsg.DeleteRecordsRequest:
		out.deleteRecords(req, resp.(*kmsg.DeleteRecordsResponse))
	case *kmsg.DeleteGroupsRequest:
		for _, g := range resp.(*kmsg.DeleteGroupsResponse).Groups {
			out.add(g.ErrorCode, "group deleted", logrus.Fields{"group": common.Clip(g.Group)})
		}
	case *kmsg.OffsetDeleteRequest:
		out.deleteOffsets(req, resp.(*kmsg.OffsetDeleteResponse))
	default:
		out.other(req, resp)
	}
}

// TopicMade logs a topic that was created because a request named it.
func (l *Log) TopicMade(c Caller, key kmsg.Key, topic string) {
	l.linesOf(c, key).add(0, "topic created", logrus.Fields{"topic": topic})
}

// changeLines writes the lines of one request.
type changeLines struct{ *logrus.Entry }

func (l *Log) linesOf(c Caller, key kmsg.Key) changeLines {
	return changeLines{l.always.WithFields(c.fields()).WithField("request", wire.RequestName(key))}
}

// mayBeMade reports whether a change with that error code has been made, or may have been.
func mayBeMade(code int16) bool {
	return code == 0 || code == kerr.RequestTimedOut.Code || code == kerr.UnknownServerError.Code
}

func (out changeLines) add(code int16, what string, fields logrus.Fields) {
	if !mayBeMade(code) {
		return
	}
	if code != 0 {
		fields["unconfirmed"] = wire.ErrorName(code)
	}
	out.WithFields(fields).Info("change: " + what)
}

// other takes a request for a change unless it was refused as a whole, or in each of its parts.
func (out changeLines) other(req kmsg.Request, resp kmsg.Response) {
	var codes []int16
	wire.EachCode(resp, func(code int16) { codes = append(codes, code) })
	if len(codes) > 1 && reflect.ValueOf(resp).Elem().FieldByName("ErrorCode").IsValid() {
		// The first is that of the whole request.
		if codes[0] == 0 {
			codes = codes[1:]
		} else {
			codes = codes[:1]
		}
	}
	if slices.ContainsFunc(codes, mayBeMade) {
		out.add(0, "request carried out", logrus.Fields{"asked": show(req), "answer": show(resp)})
	}
}

func (out changeLines) createTopics(req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) {
	asked := map[string]kmsg.CreateTopicsRequestTopic{}
	for _, t := range req.Topics {
		asked[t.Topic] = t
	}
	for _, t := range resp.Topics {
		want := asked[t.Topic]
		var settings []string
		for _, s := range want.Configs {
			settings = append(settings, setting(s.Name, "=", s.Value))
		}
		fields := logrus.Fields{"topic": common.Clip(t.Topic), "settings": strings.Join(settings, " ")}
		if partitions := max(t.NumPartitions, want.NumPartitions); partitions > 0 {
			fields["partitions"] = partitions
		}
		if factor := max(t.ReplicationFactor, want.ReplicationFactor); factor > 0 {
			fields["replication_factor"] = factor
		}
		out.add(t.ErrorCode, "topic created", fields)
	}
}

func (out changeLines) createPartitions(req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) {
	counts := map[string]int32{}
	for _, t := range req.Topics {
		counts[t.Topic] = t.Count
	}
	for _, t := range resp.Topics {
		out.add(t.ErrorCode, "partitions added", logrus.Fields{"topic": common.Clip(t.Topic), "partitions": counts[t.Topic]})
	}
}

func setting(key, operator string, value *string) string {
	text := hidden
	if !IsSecret(key) {
		text = common.Clip(*cmp.Or(value, new("")))
	}
	return common.Clip(key) + operator + text
}

func (out changeLines) addSettings(code int16, what string, kind kmsg.ConfigResourceType, name string, settings []string) {
	out.add(code, what, logrus.Fields{"resource": kind.String() + ":" + common.Clip(name), "settings": strings.Join(settings, " ")})
}

func (out changeLines) replaceSettings(req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse) {
	for i, r := range resp.Resources {
		var settings []string
		for _, s := range req.Resources[i].Configs {
			settings = append(settings, setting(s.Name, "=", s.Value))
		}
		out.addSettings(r.ErrorCode, "settings replaced", r.ResourceType, r.ResourceName, settings)
	}
}

func (out changeLines) changeSettings(req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) {
	operators := map[kmsg.IncrementalAlterConfigOp]string{
		kmsg.IncrementalAlterConfigOpSet: "=", kmsg.IncrementalAlterConfigOpAppend: "+=", kmsg.IncrementalAlterConfigOpSubtract: "-=",
	}
	for i, r := range resp.Resources {
		var settings []string
		for _, s := range req.Resources[i].Configs {
			if s.Op == kmsg.IncrementalAlterConfigOpDelete {
				settings = append(settings, "-"+common.Clip(s.Name))
			} else {
				settings = append(settings, setting(s.Name, operators[s.Op], s.Value))
			}
		}
		out.addSettings(r.ErrorCode, "settings changed", r.ResourceType, r.ResourceName, settings)
	}
}

func quotaFields(e kmsg.AlterClientQuotasRequestEntry) logrus.Fields {
	var entity, quotas []string
	for _, part := range e.Entity {
		entity = append(entity, part.Type+":"+common.Clip(*cmp.Or(part.Name, new("<default>"))))
	}
	for _, op := range e.Ops {
		if op.Remove {
			quotas = append(quotas, "-"+common.Clip(op.Key))
		} else {
			quotas = append(quotas, fmt.Sprintf("%s=%.15g", common.Clip(op.Key), op.Value))
		}
	}
	return logrus.Fields{"entity": strings.Join(entity, " "), "quotas": strings.Join(quotas, " ")}
}

func aclFields(a kmsg.CreateACLsRequestCreation) logrus.Fields {
	return logrus.Fields{
		"resource": fmt.Sprintf("%s:%s:%s", a.ResourceType, a.ResourcePatternType, common.Clip(a.ResourceName)),
		"acl":      fmt.Sprintf("%s %s to %s from %s", a.PermissionType, a.Operation, common.Clip(a.Principal), common.Clip(a.Host)),
	}
}

func (out changeLines) deleteACLs(req *kmsg.DeleteACLsRequest, resp *kmsg.DeleteACLsResponse) {
	for i, r := range resp.Results {
		if r.ErrorCode != 0 {
			out.add(r.ErrorCode, "ACL removed", logrus.Fields{"filter": show(req.Filters[i])})
		}
		for _, a := range r.MatchingACLs {
			out.add(a.ErrorCode, "ACL removed", aclFields(kmsg.CreateACLsRequestCreation{
				ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.ResourcePatternType,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
			}))
		}
	}
}

func (out changeLines) alterCredentials(req *kmsg.AlterUserSCRAMCredentialsRequest, resp *kmsg.AlterUserSCRAMCredentialsResponse) {
	codes := map[string]int16{}
	for _, r := range resp.Results {
		codes[r.User] = r.ErrorCode
	}
	fields := func(user string, mechanism int8) logrus.Fields {
		return logrus.Fields{"user": common.Clip(user), "mechanism": fmt.Sprint("SCRAM-SHA-", 256*int(mechanism))}
	}
	for _, d := range req.Deletions {
		out.add(codes[d.Name], "password removed", fields(d.Name, d.Mechanism))
	}
	for _, u := range req.Upsertions {
		out.add(codes[u.Name], "password set", fields(u.Name, u.Mechanism))
	}
}
