package web

import (
	"context"
	"net/http"
	"slices"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metrics"
	"github.com/zurau-mq/zurau/broker/web/status"
)

// metrics serves Prometheus. The series that name groups and topics are only
// for those who may see the page.
func (s *Server) metrics(w http.ResponseWriter, r *http.Request) {
	var named []prometheus.Gatherer
	if refuse := s.authorize(r); refuse == nil {
		named = append(named, s.groupMetrics(r.Context()))
	} else if r.Header.Get("Authorization") != "" {
		refuse(w)
		return
	}
	compress, _ := gzhttp.NewWrapper(gzhttp.CompressionLevel(gzip.BestSpeed)) // the level is valid
	compress(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", metrics.ContentType)
		if err := s.opts.Metrics.Write(w, named != nil, named...); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))(w, r)
}

// groupMetrics measures the groups that this broker coordinates.
func (s *Server) groupMetrics(ctx context.Context) prometheus.Gatherer {
	groups := s.opts.Groups.Snapshot(ctx)
	var partitions []common.TopicPartition
	for _, g := range groups {
		for _, o := range g.Offsets {
			partitions = append(partitions, o.TopicPartition)
		}
	}
	slices.SortFunc(partitions, common.TopicPartition.Compare)
	ctx, cancel := context.WithTimeout(ctx, status.PeerTimeout)
	defer cancel()
	return metrics.Groups(groups, status.HighWatermarks(ctx, s.opts.Peers, s.opts.Cluster.Load(), slices.Compact(partitions)))
}
