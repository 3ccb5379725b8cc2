package retriever

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// Limits on an outside server's answers.
const (
	maxListingBytes = 4 << 20
	maxResultBytes  = 14 << 20
	maxMessageBytes = 500
	maxRedirects    = 5
)

// ClientOptions configure NewClient.
type ClientOptions struct {
	messages.GeneratedOptions
	// Home is the data directory. Empty keeps this client's head in memory.
	Home string
	Log  *slog.Logger
	// Transport is nil for the usual one.
	Transport *http.Transport
}

// Client reaches an outside server. It is safe for concurrent use, and no error of it holds the key.
type Client struct {
	server  *url.URL
	key     string
	http    *http.Client
	witness *witness
}

// NewClient checks the options. It connects when first used.
func NewClient(opts ClientOptions) (*Client, error) {
	server, err := parseServer(opts.URL)
	if err != nil {
		return nil, err
	}
	key := strings.TrimSpace(opts.Key)
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, messages.Errorf(messages.InvalidInput, "a tools URL needs its key, in printable ASCII without spaces; the command line reads it from CREWLATCH_TOOLS_KEY")
	}
	transport := cmp.Or(opts.Transport, &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute})
	return &Client{
		server: server, key: key, witness: newWitness(opts.Home, server.String(), key, opts.Log),
		http: &http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Scheme != server.Scheme || next.URL.Host != server.Host || len(via) > maxRedirects {
				return http.ErrUseLastResponse
			}
			return nil
		}},
	}, nil
}

func parseServer(text string) (*url.URL, error) {
	server, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
	if err != nil || server.Hostname() == "" || server.Scheme != "https" && server.Scheme != "http" || server.User != nil || server.RawQuery != "" || server.Fragment != "" {
		return nil, messages.Errorf(messages.InvalidInput, "the tools URL must look like https://HOST[/PATH], with no user, password or query")
	}
	address, _ := netip.ParseAddr(server.Hostname())
	if server.Scheme == "http" && !address.IsLoopback() && !strings.EqualFold(server.Hostname(), "localhost") {
		return nil, messages.Errorf(messages.InvalidInput, "http would send the key to %s in the clear; use https", server.Host)
	}
	return server, nil
}

// Close drops the connections that are kept open.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Specs fetches the listing. A spec that cannot be read comes back empty.
func (c *Client) Specs(ctx context.Context) ([]messages.ToolSpec, error) {
	data, err := c.do(ctx, request{http.MethodGet, toolsPath, nil, messages.ListingTimeout, maxListingBytes})
	if err != nil {
		return nil, err
	}
	var listing struct{ Data []messages.RawJSON }
	if json.Unmarshal(data, &listing) != nil || listing.Data == nil {
		return nil, c.unreadable(data)
	}
	specs := make([]messages.ToolSpec, len(listing.Data))
	for i, raw := range listing.Data {
		if json.Unmarshal(raw, &specs[i]) != nil {
			specs[i] = messages.ToolSpec{}
		}
	}
	return specs, nil
}

// Retrieve runs a filter or a search.
func (c *Client) Retrieve(ctx context.Context, req messages.Retrieve) (page messages.Retrieved, err error) {
	if req.Op == messages.RetrieveAll || strings.Trim(req.Entity, ".") == "" {
		return page, messages.Errorf(messages.InvalidInput, "an outside server only filters and searches; give entity, and field and value, or query")
	}
	path := retrievePath + url.PathEscape(req.Entity)
	req.Entity = ""
	body, err := messages.JSON(req)
	if err != nil {
		return page, messages.Errorf(messages.InvalidInput, "the value is not JSON: %v", err)
	}
	data, err := c.do(ctx, request{http.MethodPost, path, body, messages.RetrieveTimeout, maxResultBytes})
	if err == nil && (json.Unmarshal(data, &page) != nil || page.Results == nil) {
		return messages.Retrieved{}, c.unreadable(data)
	}
	return page, err
}

type request struct {
	method, path string
	body         []byte
	// budget is for each attempt.
	budget   time.Duration
	maxBytes int64
}

type answer struct {
	// sent is the head that the request carried.
	sent   string
	status int
	header http.Header
	body   []byte
	failure
}

// do returns the body of a 200. It tries again only when the server has refused the head of an
// empty chain, which it gives a new tenant, and when another session has used up the key's bootstrap.
func (c *Client) do(ctx context.Context, req request) ([]byte, error) {
	a, err := c.attempt(ctx, req)
	if err == nil && a.status == http.StatusConflict && a.sent == messages.ZeroHead {
		a, err = c.attempt(ctx, req)
	}
	if err == nil && a.status == http.StatusPreconditionFailed && a.Error.Code == bootstrapConsumed {
		a, err = c.attempt(ctx, req)
	}
	if err == nil && a.status != http.StatusOK {
		err = c.refused(a)
	}
	return a.body, err
}

func (c *Client) attempt(ctx context.Context, req request) (answer, error) {
	bounded, cancel := context.WithTimeout(ctx, req.budget)
	defer cancel()
	a, err := c.exchange(bounded, req)
	switch {
	case err == nil && int64(len(a.body)) > req.maxBytes:
		return a, messages.Errorf(messages.TooLarge, "the answer of %s is larger than %d bytes", c.server.Host, req.maxBytes)
	case err == nil:
		return a, nil
	case ctx.Err() != nil:
		return a, messages.AsError(ctx.Err())
	case bounded.Err() != nil:
		return a, c.unavailable("has not answered in %s", req.budget)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return a, c.unavailable("cannot be reached: %s", c.quote(err.Error()))
}

func (c *Client) exchange(ctx context.Context, req request) (a answer, err error) {
	head, end, err := c.witness.begin(ctx)
	if err != nil {
		return a, err
	}
	defer end()
	r, err := http.NewRequestWithContext(ctx, req.method, c.server.String()+req.path, bytes.NewReader(req.body))
	if err != nil {
		return a, err
	}
	r.Header.Set("Authorization", "Bearer "+c.key)
	r.Header.Set("Accept", "application/json")
	if req.body != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	if head == "" {
		r.Header.Set(bootstrapHeader, "true")
	} else {
		r.Header.Set(lastKnownHeader, head)
	}
	response, err := c.http.Do(r)
	if err != nil {
		return a, err
	}
	defer response.Body.Close()
	a.sent, a.status, a.header = head, response.StatusCode, response.Header
	if c.witness.answer(head, response); a.status == http.StatusConflict {
		return a, nil
	}
	if a.body, err = io.ReadAll(io.LimitReader(response.Body, req.maxBytes+1)); a.status != http.StatusOK {
		_ = json.Unmarshal(a.body, &a.failure) // A proxy's error page has only its status.
	}
	return a, err
}

// quote makes a server's text fit an error. A server may echo the key.
func (c *Client) quote(text string) string {
	return messages.Clip(strings.ToValidUTF8(strings.ReplaceAll(text, c.key, "[key]"), "?"), maxMessageBytes)
}

func (c *Client) unavailable(format string, args ...any) *messages.Error {
	err := messages.Errorf(messages.Unavailable, "%s "+format, append([]any{c.server.Host}, args...)...)
	err.Retryable = true
	return err.With(messages.RetrieveFailure{Status: http.StatusServiceUnavailable})
}

func (c *Client) unreadable(body []byte) error {
	return c.unavailable("did not answer with the JSON of the retriever API, but with %q; check the tools URL", messages.Clip(c.quote(string(body)), 60))
}

var refusals = map[int]messages.Code{
	http.StatusBadRequest: messages.InvalidInput, http.StatusUnprocessableEntity: messages.InvalidInput,
	http.StatusUnauthorized: messages.Denied, http.StatusForbidden: messages.Denied,
	http.StatusNotFound: messages.NotFound, http.StatusRequestEntityTooLarge: messages.TooLarge,
	http.StatusTooManyRequests: messages.Overloaded, http.StatusConflict: messages.WitnessDivergence,
}

func (c *Client) refused(a answer) error {
	details := messages.RetrieveFailure{Status: a.status, Reason: c.quote(a.Error.Code)}
	cause := cmp.Or(c.quote(a.Error.Message), http.StatusText(a.status))
	switch {
	case a.status == http.StatusConflict:
		cause = "it " + diverged
	case a.status/100 == 3:
		cause = "it redirects to " + c.quote(a.header.Get("Location")) + ", where the key does not follow; correct the tools URL"
	}
	err := messages.Errorf(cmp.Or(refusals[a.status], messages.Unavailable), "%s answered %d: %s", c.server.Host, a.status, cause).With(details)
	err.Retryable = err.Retryable || a.status >= http.StatusInternalServerError || a.status == http.StatusRequestTimeout
	if header, _ := strconv.Atoi(a.header.Get("Retry-After")); err.Retryable && max(a.Error.RetryAfter, float64(header)) > 0 {
		return err.RetryAfter(messages.Seconds(max(a.Error.RetryAfter, float64(header)), 0, 24*time.Hour))
	}
	return err
}
