package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/config"
)

// authorize returns nil if a request may see names and profiles, and else its refusal. The login is
// the port's own, whichever way clients log in: a browser has no ticket or token to show.
func (s *Server) authorize(r *http.Request) (refuse func(http.ResponseWriter)) {
	settings := s.opts.Config.Broker()
	if settings.HTTPUsername != "" {
		user, password, _ := r.BasicAuth()
		if same(user, settings.HTTPUsername)&same(password, string(settings.HTTPPassword)) == 1 {
			return nil
		}
		return func(w http.ResponseWriter) {
			w.Header().Set("WWW-Authenticate", `Basic realm="Zurau", charset="UTF-8"`)
			http.Error(w, "The user or password is wrong.", http.StatusUnauthorized)
		}
	}
	var because string
	switch {
	case settings.AuthorizerClassName != "":
		because = "the broker has an authorizer"
	case identifiesClients(settings):
		because = "the broker asks clients for a SASL login or a certificate"
	case !s.opts.Socket.Addr().(*net.TCPAddr).IP.IsLoopback():
		because = "other machines can reach the port"
	case !namesLoopback(r.Host):
		because = "it was not reached as localhost"
	default:
		return nil
	}
	return func(w http.ResponseWriter) {
		http.Error(w, "This needs a login, because "+because+". Set http.username and http.password.", http.StatusForbidden)
	}
}

func identifiesClients(b *config.Broker) bool {
	return slices.ContainsFunc(b.Listeners, func(l config.Listener) bool {
		return l.SASL() || l.TLS() && !strings.EqualFold(b.ListenerSecurity(l.Name).SSLClientAuth, "none")
	})
}

// namesLoopback keeps out a web site that points its own name at 127.0.0.1.
func namesLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// same gives 1 for equal strings. Its running time reveals neither their content nor their length.
func same(a, b string) int {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:])
}
