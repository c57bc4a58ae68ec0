package wire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrMalformed reports a header or body that cannot be decoded.
var ErrMalformed = errors.New("malformed message")

// errTooLong is kmsg's only way to fail an encoding.
var errTooLong = errors.New("a string in the message exceeds 32,767 bytes")

// RequestHeader is the part of a request's header that every version shares.
type RequestHeader struct {
	Key           kmsg.Key
	Version       int16
	CorrelationID int32
	// ClientID points into the frame.
	ClientID []byte
}

// ParseRequestHeader splits a frame. If the version is flexible, the rest
// begins with the header's tags: see SkipTags.
func ParseRequestHeader(frame []byte) (h RequestHeader, rest []byte, err error) {
	r := kbin.Reader{Src: frame}
	h.Key, h.Version, h.CorrelationID = kmsg.Key(r.Int16()), r.Int16(), r.Int32()
	if h.Key != kmsg.ControlledShutdown || h.Version != 0 {
		if n := r.Int16(); n > 0 {
			h.ClientID = r.Span(int(n))
		}
	}
	if !r.Ok() {
		return h, nil, fmt.Errorf("%w: %d bytes hold no request header", ErrMalformed, len(frame))
	}
	return h, r.Src, nil
}

// SkipTags reads past a section of tagged fields.
func SkipTags(r *kbin.Reader) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}

// DecodeRequest fills req, whose version is set, from what followed its header.
// Byte fields of req point into rest.
func DecodeRequest(req kmsg.Request, rest []byte) error {
	r := kbin.Reader{Src: rest}
	if req.IsFlexible() {
		SkipTags(&r)
	}
	if misordered(req) && len(r.Src) >= 9 {
		copy(r.Src[4:9], slices.Concat(r.Src[5:9], r.Src[4:5]))
	}
	if !r.Ok() || req.ReadFrom(r.Src) != nil {
		return fmt.Errorf("%w: %s v%d", ErrMalformed, kmsg.NameForKey(req.Key()), req.GetVersion())
	}
	return nil
}

// misordered reports the one request whose fields kmsg orders unlike Kafka,
// which puts IsKRaftController before ControllerEpoch.
func misordered(req kmsg.Request) bool {
	return req.Key() == kmsg.StopReplica.Int16() && req.GetVersion() == 4
}

// AppendRequest appends req as a whole frame.
func AppendRequest(dst []byte, correlationID int32, clientID string, req kmsg.Request) ([]byte, error) {
	start := len(dst)
	dst = BeginFrame(dst)
	dst = kbin.AppendInt16(dst, req.Key())
	dst = kbin.AppendInt16(dst, req.GetVersion())
	dst = kbin.AppendInt32(dst, correlationID)
	if req.Key() != kmsg.ControlledShutdown.Int16() || req.GetVersion() != 0 {
		dst = kbin.AppendString(dst, clientID)
	}
	if req.IsFlexible() {
		dst = append(dst, 0)
	}
	body := len(dst)
	if dst = req.AppendTo(dst); dst == nil {
		return nil, errTooLong
	}
	if misordered(req) {
		fields := dst[body+4 : body+9]
		copy(fields, slices.Concat(fields[4:], fields[:4]))
	}
	EndFrame(dst[start:], 0)
	return dst, nil
}

// hasHeaderTags is false for ApiVersions, whose reply a client must be able to
// read before it knows the version.
func hasHeaderTags(resp kmsg.Response) bool {
	return resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
}

// BeginResponse appends a length prefix and a response header. The caller
// appends the body and calls EndFrame.
func BeginResponse(dst []byte, correlationID int32, flexible bool) []byte {
	dst = kbin.AppendInt32(BeginFrame(dst), correlationID)
	if flexible {
		dst = append(dst, 0)
	}
	return dst
}

// AppendResponse appends resp as a whole frame.
func AppendResponse(dst []byte, correlationID int32, resp kmsg.Response) ([]byte, error) {
	start := len(dst)
	if dst = resp.AppendTo(BeginResponse(dst, correlationID, hasHeaderTags(resp))); dst == nil {
		return nil, errTooLong
	}
	EndFrame(dst[start:], 0)
	return dst, nil
}

// DecodeResponse fills resp, whose version is set, from a frame that must
// answer correlationID. Byte fields of resp point into frame.
func DecodeResponse(resp kmsg.Response, correlationID int32, frame []byte) error {
	r := kbin.Reader{Src: frame}
	if got := r.Int32(); got != correlationID {
		return fmt.Errorf("%w: the reply to request %d came for request %d", ErrMalformed, got, correlationID)
	}
	if hasHeaderTags(resp) {
		SkipTags(&r)
	}
	if !r.Ok() || resp.ReadFrom(r.Src) != nil {
		return fmt.Errorf("%w: reply to %s v%d", ErrMalformed, kmsg.NameForKey(resp.Key()), resp.GetVersion())
	}
	return nil
}
