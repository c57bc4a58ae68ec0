package api

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opClusterAction   = kmsg.ACLOperationClusterAction
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	opAlterConfigs    = kmsg.ACLOperationAlterConfigs
	opIdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// Decoding can take many times a request's size in memory, so only requests
// that need it may be as large as socket.request.max.bytes.
const (
	defaultBytes = 4 << 20
	largeBytes   = 32 << 20
	anyBytes     = math.MaxInt32
	// unauthorizedBytes is the most that is decoded of a request between brokers just to refuse it.
	unauthorizedBytes = 64 << 10
)

// rule is what a kind of request needs, and may do. An operation left unset is
// denied to everyone, once there is an authorizer.
type rule struct {
	topic, group, transaction, cluster kmsg.ACLOperation

	maxBytes int
	// overlaps lets it start while earlier requests of its kind await their replies.
	overlaps bool
	// early lets a client's request reach its handler before the broker knows the cluster.
	early bool
	// changes has it logged as a change, though none of its operations says that it is one.
	changes bool
}

// brokersOnly reports whether ClusterAction is the only right that bears on the request.
func (r *rule) brokersOnly() bool {
	return r.cluster == opClusterAction && r.topic|r.group|r.transaction == kmsg.ACLOperationUnknown
}

// makesChanges reports whether the request belongs in the log of changes.
func (r *rule) makesChanges() bool {
	return r.changes || slices.ContainsFunc([]kmsg.ACLOperation{r.topic, r.group, r.cluster}, func(op kmsg.ACLOperation) bool {
		return op == opCreate || op == opDelete || op == opAlter || op == opAlterConfigs
	})
}

var rules = map[kmsg.Key]rule{
	kmsg.ApiVersions:          {maxBytes: 64 << 10, early: true},
	kmsg.SASLHandshake:        {maxBytes: 16 << 10, early: true},
	kmsg.SASLAuthenticate:     {maxBytes: 512 << 10, early: true},
	kmsg.Metadata:             {topic: opDescribe, cluster: opDescribe, early: true},
	kmsg.DescribeCluster:      {cluster: opDescribe},
	kmsg.Produce:              {topic: opWrite, transaction: opWrite, maxBytes: anyBytes, overlaps: true},
	kmsg.Fetch:                {topic: opRead, cluster: opClusterAction, maxBytes: largeBytes},
	kmsg.ListOffsets:          {topic: opDescribe},
	kmsg.OffsetForLeaderEpoch: {topic: opDescribe, cluster: opClusterAction},
	kmsg.DeleteRecords:        {topic: opDelete},
	kmsg.DescribeProducers:    {topic: opRead},

	kmsg.LeaderAndISR:        {cluster: opClusterAction, maxBytes: anyBytes},
	kmsg.UpdateMetadata:      {cluster: opClusterAction, maxBytes: anyBytes},
	kmsg.StopReplica:         {cluster: opClusterAction, maxBytes: largeBytes},
	kmsg.ControlledShutdown:  {cluster: opClusterAction},
	kmsg.AlterPartition:      {cluster: opClusterAction, maxBytes: largeBytes},
	kmsg.AllocateProducerIDs: {cluster: opClusterAction},
	kmsg.WriteTxnMarkers:     {cluster: opClusterAction, maxBytes: largeBytes},

	kmsg.FindCoordinator: {group: opDescribe, transaction: opDescribe},
	kmsg.JoinGroup:       {group: opRead, maxBytes: largeBytes},
	kmsg.SyncGroup:       {group: opRead, maxBytes: largeBytes},
	kmsg.Heartbeat:       {group: opRead},
	kmsg.LeaveGroup:      {group: opRead},
	kmsg.OffsetCommit:    {group: opRead, topic: opRead, maxBytes: largeBytes, overlaps: true},
	kmsg.OffsetFetch:     {group: opDescribe, topic: opDescribe},
	kmsg.DescribeGroups:  {group: opDescribe},
	kmsg.ListGroups:      {group: opDescribe, cluster: opDescribe},
	kmsg.DeleteGroups:    {group: opDelete},
	kmsg.OffsetDelete:    {group: opDelete, topic: opRead},

	kmsg.ConsumerGroupHeartbeat: {group: opRead, topic: opDescribe},
	kmsg.ConsumerGroupDescribe:  {group: opDescribe, topic: opDescribe},

	kmsg.InitProducerID:       {transaction: opWrite, cluster: opIdempotentWrite},
	kmsg.AddPartitionsToTxn:   {transaction: opWrite, topic: opWrite, cluster: opClusterAction},
	kmsg.AddOffsetsToTxn:      {transaction: opWrite, group: opRead},
	kmsg.TxnOffsetCommit:      {transaction: opWrite, group: opRead, topic: opRead, maxBytes: largeBytes},
	kmsg.EndTxn:               {transaction: opWrite},
	kmsg.DescribeTransactions: {transaction: opDescribe, topic: opDescribe},
	kmsg.ListTransactions:     {transaction: opDescribe},

	kmsg.CreateTopics:               {topic: opCreate, cluster: opCreate},
	kmsg.DeleteTopics:               {topic: opDelete},
	kmsg.CreatePartitions:           {topic: opAlter},
	kmsg.DescribeConfigs:            {topic: opDescribeConfigs, cluster: opDescribeConfigs},
	kmsg.AlterConfigs:               {topic: opAlterConfigs, cluster: opAlterConfigs},
	kmsg.IncrementalAlterConfigs:    {topic: opAlterConfigs, cluster: opAlterConfigs},
	kmsg.DescribeClientQuotas:       {cluster: opDescribeConfigs},
	kmsg.AlterClientQuotas:          {cluster: opAlterConfigs},
	kmsg.ElectLeaders:               {cluster: opAlter},
	kmsg.AlterPartitionAssignments:  {cluster: opAlter},
	kmsg.ListPartitionReassignments: {cluster: opDescribe},
	kmsg.UpdateFeatures:             {cluster: opAlter},
	kmsg.DescribeLogDirs:            {cluster: opDescribe},
	kmsg.AlterReplicaLogDirs:        {cluster: opAlter},

	kmsg.DescribeACLs:                 {cluster: opDescribe},
	kmsg.CreateACLs:                   {cluster: opAlter},
	kmsg.DeleteACLs:                   {cluster: opAlter},
	kmsg.DescribeUserSCRAMCredentials: {cluster: opDescribe},
	kmsg.AlterUserSCRAMCredentials:    {cluster: opAlter},

	// Their handlers check rights on users and tokens.
	kmsg.CreateDelegationToken:   {maxBytes: 64 << 10, changes: true},
	kmsg.RenewDelegationToken:    {maxBytes: 64 << 10, changes: true},
	kmsg.ExpireDelegationToken:   {maxBytes: 64 << 10, changes: true},
	kmsg.DescribeDelegationToken: {maxBytes: 64 << 10},
}

func ruleFor(key kmsg.Key) rule {
	r := rules[key]
	if r.maxBytes == 0 {
		r.maxBytes = defaultBytes
	}
	return r
}
