// Package status is the read-only status page. Its rule: what is unknown, old
// or partial says so, and never shows as zero or green.
//
// Each request has its own goroutine. The page is drawn from a snapshot of the
// cluster, which one request makes at a time and which never changes after.
// Snapshots are made only when a page is requested.
package status

import (
	"context"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/zkmeta"
)

//go:embed assets
var assets embed.FS

//go:embed pages.html
var pagesText string

// Source is the broker from which the cluster is seen.
type Source struct {
	Config    *config.Live
	ClusterID string
	Release   string
	Cluster   *metadata.Cache
	Peers     *metadata.Peers
	ZooKeeper *zkmeta.Client
	// Registered reports whether the broker is registered in ZooKeeper.
	Registered func() bool
	Log        *logrus.Entry
}

// Page serves the page's views and its assets.
type Page struct {
	http.Handler
	source     Source
	ctx        context.Context
	template   *template.Template
	departures departures

	mu      sync.Mutex // held while a snapshot is made
	latest  *snapshot
	traffic traffic.Watcher
}

// Start returns a page that works until ctx ends.
func Start(ctx context.Context, source Source) *Page {
	mux := http.NewServeMux()
	p := &Page{Handler: mux, source: source, ctx: ctx, template: template.Must(template.New("").Parse(pagesText))}
	mux.Handle("/assets/", http.FileServerFS(assets))
	mux.Handle("/{$}", p.serve(overview))
	mux.Handle("/topic", p.serve(p.topicView))
	mux.Handle("/group", p.serve(groupView))
	mux.Handle("/top", p.serve(topView))
	go p.departures.follow(ctx, source.Cluster)
	return p
}

// view is what one address shows.
type view struct {
	Title   string
	Heading string
	Tags    []tag // beside the heading
	Summary string
	Charts  []chart
	Tables  []table
	status  int // 200 unless set
}

// missing is the view of something that the snapshot lacks. whyUnknown is empty if it surely does not exist.
func missing(name, whyUnknown string) view {
	if whyUnknown == "" {
		return view{Title: "Not found", Heading: "Not found", Summary: "The cluster has nothing of that name.", status: http.StatusNotFound}
	}
	return view{Title: name + " · unknown", Heading: name, Tags: []tag{{warn, "unknown"}}, Summary: whyUnknown, status: http.StatusServiceUnavailable}
}

// frame is a view, with what every page shows around it.
type frame struct {
	view
	ClusterID, Release string
	Broker             int32
	Filter             string
	At                 time.Time
	Notices            []tag
	Alarmed, Doubtful  bool
}

func (p *Page) serve(draw func(*snapshot, url.Values) view) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, query := p.snapshot(), r.URL.Query()
		data := frame{
			view: draw(v, query), ClusterID: p.source.ClusterID, Release: p.source.Release, Broker: v.self, Filter: query.Get("q"), At: v.at,
			Notices: v.notices, Alarmed: slices.ContainsFunc(v.notices, tag.alarms), Doubtful: v.doubt != "",
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		w.WriteHeader(max(data.status, http.StatusOK))
		if err := p.template.Execute(w, data); err != nil {
			p.source.Log.WithError(err).Debug("the status page was cut short")
		}
	}
}
