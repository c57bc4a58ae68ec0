package metrics

import (
	dto "github.com/prometheus/client_model/go"
)

// alias is Kafka's name for one of Zurau's metrics without labels.
type alias struct {
	name   string
	labels labels
}

// aliases has them by Zurau's name.
var aliases = map[string]alias{
	"zurau_controller_active":                         {name: "kafka_controller_kafkacontroller_activecontrollercount"},
	"zurau_controller_offline_partitions":             {name: "kafka_controller_kafkacontroller_offlinepartitionscount"},
	"zurau_controller_brokers":                        {name: "kafka_controller_kafkacontroller_activebrokercount"},
	"zurau_controller_topics":                         {name: "kafka_controller_kafkacontroller_globaltopiccount"},
	"zurau_controller_partitions":                     {name: "kafka_controller_kafkacontroller_globalpartitioncount"},
	"zurau_controller_deleting_topics":                {name: "kafka_controller_kafkacontroller_topicstodeletecount"},
	"zurau_controller_imbalanced_partitions":          {name: "kafka_controller_kafkacontroller_preferredreplicaimbalancecount"},
	"zurau_controller_unclean_leader_elections_total": {name: "kafka_controller_controllerstats_uncleanleaderelections_total"},

	"zurau_replicas":                       {name: "kafka_server_replicamanager_partitioncount"},
	"zurau_leaders":                        {name: "kafka_server_replicamanager_leadercount"},
	"zurau_under_replicated_partitions":    {name: "kafka_server_replicamanager_underreplicatedpartitions"},
	"zurau_under_min_isr_partitions":       {name: "kafka_server_replicamanager_underminisrpartitioncount"},
	"zurau_at_min_isr_partitions":          {name: "kafka_server_replicamanager_atminisrpartitioncount"},
	"zurau_reassigning_partitions":         {name: "kafka_server_replicamanager_reassigningpartitions"},
	"zurau_offline_replicas":               {name: "kafka_server_replicamanager_offlinereplicacount"},
	"zurau_hanging_transaction_partitions": {name: "kafka_server_replicamanager_partitionswithlatetransactionscount"},
	"zurau_isr_shrinks_total":              {name: "kafka_server_replicamanager_isrshrinks_total"},
	"zurau_isr_expands_total":              {name: "kafka_server_replicamanager_isrexpands_total"},
	"zurau_isr_refusals_total":             {name: "kafka_server_replicamanager_failedisrupdates_total"},
	"zurau_follower_max_lag":               {name: "kafka_server_replicafetchermanager_maxlag", labels: `clientId="Replica"`},
	"zurau_registrations_lost_total":       {name: "kafka_server_sessionexpirelistener_zookeeperexpires_total"},

	"zurau_log_offline_directories":   {name: "kafka_log_logmanager_offlinelogdirectorycount"},
	"zurau_log_cleaner_dirty_percent": {name: "kafka_log_logcleanermanager_max_dirty_percent"},
}

func writeAliases(out text, families []*dto.MetricFamily) {
	for _, f := range families {
		switch a, ok := aliases[f.GetName()]; {
		case !ok:
		case f.GetType() == dto.MetricType_COUNTER:
			out.counter(a.name, "The same as "+f.GetName()+".").addFloat(a.labels, f.Metric[0].GetCounter().GetValue())
		default:
			out.gauge(a.name, "The same as "+f.GetName()+".").addFloat(a.labels, f.Metric[0].GetGauge().GetValue())
		}
	}
}
