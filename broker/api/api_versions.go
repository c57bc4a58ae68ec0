package api

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9\-.]*[a-zA-Z0-9])?$`)

// apiVersions serves v0-4. From v3 the client names its software.
func (h *Handler) apiVersions(c *call, req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	if req.Version >= 3 && (!softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion)) {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	offer := h.features.Load()
	if req.Version >= 3 {
		c.told = offer
	}
	h.describeFeatures(req.Version, offer, resp)
	resp.ApiKeys = make([]kmsg.ApiVersionsResponseApiKey, 0, len(h.routes))
	for _, r := range h.routes {
		if r == nil {
			continue
		}
		versions := r.versions()
		if r.advertised != nil {
			versions.MaxVersion = r.advertised(offer)
		}
		if versions.MaxVersion >= 0 {
			resp.ApiKeys = append(resp.ApiKeys, versions)
		}
	}
	return resp
}

// unsupportedApiVersions tells a newer client in which versions it may ask again.
func unsupportedApiVersions(self *Route) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	resp.ApiKeys = append(resp.ApiKeys, self.versions())
	return resp
}

func (r *Route) versions() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: r.key.Int16(), MaxVersion: r.maxVersion}
}
