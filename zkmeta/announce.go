package zkmeta

// AnnounceStateOp makes the controller, Zurau's or Kafka's, read again a
// partition's state that another has written.
func AnnounceStateOp(tp TopicPartition) Op {
	return CreateOp(ISRChangesPath+"/isr_change_", encode(partitionsJSON[TopicPartition]{1, []TopicPartition{tp}}), Sequential)
}
