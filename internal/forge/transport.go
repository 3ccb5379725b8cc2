package forge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// requestTimeout bounds one request, and maxReply the bytes of its reply.
	requestTimeout = time.Minute
	maxReply       = 64 << 20
	// A rate limit lasts for shortestLimit if the forge does not say, and for no longer than longestLimit whatever it says.
	shortestLimit, longestLimit = time.Minute, 2 * time.Hour
)

// transport is the only holder of a token. It gives that to the forge's API alone, also after a redirect, and takes it
// out of all text in both directions. It turns every refusal into an *Error.
type transport struct {
	api   *url.URL
	token string
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if req.Body != nil {
		body, err := io.ReadAll(req.Body)
		if req.Body.Close(); err != nil {
			return nil, err
		}
		body = t.without(body)
		req.Body, req.ContentLength, req.GetBody = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	}
	if req.URL.Scheme == t.api.Scheme && req.URL.Host == t.api.Host && strings.HasPrefix(req.URL.Path, t.api.Path) {
		req.Header.Set("Authorization", "Bearer "+t.token)
	}
	resp, body, err := exchange(req)
	if err != nil {
		return nil, err
	}
	if body = t.without(body); resp.StatusCode >= http.StatusBadRequest {
		return nil, refusalOf(resp, body, time.Now())
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return resp, nil
}

func (t *transport) without(text []byte) []byte {
	return bytes.ReplaceAll(text, []byte(t.token), []byte(policy.Redacted))
}

// exchange sends one request and reads the whole reply. It follows no redirect.
func exchange(req *http.Request) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeout(req.Context(), requestTimeout)
	defer cancel()
	resp, err := http.DefaultTransport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if len(body) > maxReply {
		err = fmt.Errorf("the reply is larger than %d MiB", maxReply>>20)
	}
	return resp, body, err
}

func refusalOf(resp *http.Response, body []byte, now time.Time) *Error {
	type said struct{ Message string }
	var reply struct {
		said
		Details said
		Errors  []said
	}
	_ = json.Unmarshal(body, &reply) // What it cannot read stays empty.
	message := cmp.Or(reply.Message, reply.Details.Message, http.StatusText(resp.StatusCode))
	for _, detail := range reply.Errors {
		message = strings.TrimSuffix(message+": "+detail.Message, ": ")
	}
	refusal := &Error{Status: resp.StatusCode, Message: messages.Clip(strings.Join(strings.Fields(policy.Printable(message)), " "), 500)}
	after, spent := resp.Header.Get("Retry-After"), resp.Header.Get("X-RateLimit-Remaining") == "0"
	limited := resp.StatusCode == http.StatusForbidden && (spent || strings.Contains(message, "rate limit"))
	if !limited && after == "" && resp.StatusCode != http.StatusTooManyRequests {
		return refusal
	}
	wait := shortestLimit
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		wait = at.Sub(now)
	} else if reset, err := strconv.ParseInt(resp.Header.Get("X-RateLimit-Reset"), 10, 64); err == nil && spent {
		wait = time.Unix(reset, 0).Sub(now)
	}
	refusal.RetryAt = now.Add(min(max(wait, time.Second), longestLimit))
	return refusal
}
