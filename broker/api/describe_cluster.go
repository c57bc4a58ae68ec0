package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/traffic"
)

// The kinds of endpoint that DescribeCluster may ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

// describeCluster serves v0-1. v1 may ask for KRaft controllers, of which there are none.
func (m Cluster) describeCluster(c *call, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeClusterResponse()
	switch req.EndpointType {
	case brokerEndpoints:
	case controllerEndpoints:
		resp.ErrorCode = kerr.MismatchedEndpointType.Code
		resp.ErrorMessage = new("The request was sent to an endpoint of type BROKER, but we wanted an endpoint of type CONTROLLER")
		return resp
	default:
		resp.ErrorCode, resp.ErrorMessage = kerr.UnsupportedEndpointType.Code, new("Unsupported endpoint type")
		return resp
	}
	if traffic.WantsReport(req) {
		return trafficReport(c, resp)
	}
	cluster := m.Cache.Load()
	resp.ClusterID, resp.ControllerID = m.ID, -1
	for _, b := range cluster.Brokers {
		if e, ok := b.Endpoint(c.listener); ok {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.ID, Host: e.Host, Port: e.Port, Rack: b.Rack})
			if b.ID == cluster.ControllerID {
				resp.ControllerID = b.ID
			}
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = c.clusterOperations()
	}
	return resp
}

// trafficReport answers zurau top and the status page. The report names topics, groups and users,
// which the right to describe the cluster shows anyway.
func trafficReport(c *call, resp *kmsg.DescribeClusterResponse) kmsg.Response {
	if c.can(opClusterAction, clusterResource, clusterName) || c.mayCluster() {
		c.handler.traffic.Report(resp)
	} else {
		resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
	}
	return resp
}
