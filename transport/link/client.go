package link

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	maxIdleConnections = 32
	idleConnection     = time.Minute
)

// Client is the link over HTTP.
type Client struct {
	origin    string
	transport Transport
}

// Transport carries a client's requests.
type Transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// NewClientOn returns a client of the hub at origin, such as "https://host:port".
func NewClientOn(origin string, transport Transport) *Client { return &Client{origin, transport} }

// NewClient returns a client whose connections come from dial.
func NewClient(dial func(context.Context) (net.Conn, error)) *Client {
	return NewClientOn("http://hub", &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		MaxIdleConnsPerHost: maxIdleConnections,
		IdleConnTimeout:     idleConnection,
		DisableCompression:  true,
	})
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Ask implements Link.
func (c *Client) Ask(ctx context.Context, envelope messages.Envelope, request messages.Message) (any, error) {
	return c.Post(ctx, PathOf(request), ask[messages.Message]{envelope, request})
}

// Post sends a value to a route that answers as the link does.
func (c *Client) Post(ctx context.Context, path string, value any) (any, error) {
	body, err := c.post(ctx, path, value)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	reply, err := readAll(ctx, body)
	if err != nil {
		return nil, err
	}
	return messages.RawJSON(reply), nil
}

// Watch implements Link.
func (c *Client) Watch(ctx context.Context, join messages.Join, deliver func(messages.Event)) error {
	body, err := c.post(ctx, watchPath, join)
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, messages.MaxLineBytes)
	for lines.Scan() {
		var f frame[messages.RawJSON]
		if err := json.Unmarshal(lines.Bytes(), &f); err != nil {
			return lost(ctx, err)
		}
		if f.End != nil {
			return f.End
		}
		deliver(messages.Event{Topic: f.Topic, Body: f.Body})
	}
	return lost(ctx, errors.Join(lines.Err(), io.EOF))
}

// post returns the body of a successful response.
func (c *Client) post(ctx context.Context, path string, value any) (io.ReadCloser, error) {
	data, err := messages.JSON(value)
	if err != nil {
		return nil, messages.Errorf(messages.InvalidInput, "the request cannot be written as JSON: %v", err)
	}
	if len(data) > messages.MaxLineBytes {
		return nil, messages.Errorf(messages.TooLarge, "the request has %d bytes; the limit is %d", len(data), messages.MaxLineBytes)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.origin+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, lost(ctx, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	return nil, ReadError(ctx, resp)
}

// ReadError returns the failure that WriteError has answered with.
func ReadError(ctx context.Context, resp *http.Response) error {
	data, err := readAll(ctx, resp.Body)
	if err != nil {
		return err
	}
	failure := &messages.Error{}
	if json.Unmarshal(data, failure) != nil || failure.Code == "" {
		return messages.Errorf(messages.Internal, "the hub answered %s: %s", resp.Status, messages.Clip(string(data), 200))
	}
	return failure
}

func readAll(ctx context.Context, body io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, messages.MaxLineBytes+1))
	if err != nil {
		return nil, lost(ctx, err)
	}
	if len(data) > messages.MaxLineBytes {
		return nil, messages.Errorf(messages.TooLarge, "the hub's reply is larger than %d bytes; ask for less", messages.MaxLineBytes)
	}
	return data, nil
}

// lost explains a connection that failed. A dialer's own explanation is kept.
func lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return messages.AsError(ctx.Err())
	}
	if explained, ok := errors.AsType[*messages.Error](err); ok {
		return explained
	}
	return messages.Errorf(messages.HubUnreachable, "the connection to the hub was lost")
}
