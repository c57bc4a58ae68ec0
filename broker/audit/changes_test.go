package audit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestWhatCountsAsAChange(t *testing.T) {
	features := func(whole int16, each ...int16) kmsg.Response {
		resp := &kmsg.UpdateFeaturesResponse{ErrorCode: whole}
		for _, code := range each {
			resp.Results = append(resp.Results, kmsg.UpdateFeaturesResponseResult{ErrorCode: code})
		}
		return resp
	}
	update := &kmsg.UpdateFeaturesRequest{FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "group.version", MaxVersionLevel: 1}}}
	deletion := func(err *kerr.Error) kmsg.Response {
		return &kmsg.DeleteTopicsResponse{Topics: []kmsg.DeleteTopicsResponseTopic{{Topic: new("t"), ErrorCode: err.Code}}}
	}
	refused := kerr.InvalidRequest.Code
	for name, c := range map[string]struct {
		req  kmsg.Request
		resp kmsg.Response
		want string // nothing is logged if empty
	}{
		"a request without lines of its own": {update, features(0, 0), `Feature:"group.version" MaxVersionLevel:1`},
		"one that is partly refused":         {update, features(0, refused, 0), "ErrorCode:42"},
		"one that is refused part by part":   {update, features(0, refused), ""},
		"one that is refused as a whole":     {update, features(refused, 0), ""},
		"one that only validates":            {&kmsg.UpdateFeaturesRequest{ValidateOnly: true}, features(0, 0), ""},
		"a token":                            {new(kmsg.CreateDelegationTokenRequest), &kmsg.CreateDelegationTokenResponse{TokenID: "id", HMAC: []byte("hunter2")}, `TokenID:"id" HMAC:[hidden]`},
		"a timeout":                          {new(kmsg.DeleteTopicsRequest), deletion(kerr.RequestTimedOut), "unconfirmed:REQUEST_TIMED_OUT"},
		"a request to the wrong broker":      {new(kmsg.DeleteTopicsRequest), deletion(kerr.NotController), ""},
	} {
		log, logged := logtest.NewNullLogger()
		New(logrus.NewEntry(log)).Changes(Caller{}, c.req, c.resp)
		switch lines := logged.AllEntries(); {
		case len(lines) != min(len(c.want), 1):
			t.Errorf("%s: %d lines", name, len(lines))
		case len(lines) == 1 && !strings.Contains(fmt.Sprint(lines[0].Data), c.want):
			t.Errorf("%s: %v lacks %s", name, lines[0].Data, c.want)
		}
	}
}

func TestEveryMessageCanBeShown(t *testing.T) {
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if req := key.Request(); req != nil && (show(req)[0] != '{' || show(key.Response())[0] != '{') {
			t.Errorf("%s is shown as %s", key.Name(), show(req))
		}
	}
	huge := &kmsg.DeleteGroupsRequest{Groups: strings.Fields(strings.Repeat(strings.Repeat("g", 30_000)+" ", 100))}
	if text := show(huge); len(text) > 2*shownBytes || !strings.HasSuffix(text, " more]}") {
		t.Errorf("a large request takes %d bytes", len(text))
	}
}
