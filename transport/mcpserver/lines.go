package mcpserver

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// lastWriteWait is how long closing waits for a client to take the line that is being written.
const lastWriteWait = time.Second

// Lines is the stdio transport: one JSON-RPC message or batch per line. Unlike
// the SDK's own, it answers a bad line with an error and goes on.
//
// In and Out are closed at the end if they can be. A read or write that closing
// does not interrupt, as on a terminal, is left behind.
type Lines struct {
	In  io.Reader
	Out io.Writer
}

// Connect implements mcp.Transport.
func (l Lines) Connect(context.Context) (mcp.Connection, error) {
	c := &lineConn{
		Lines: l, inbound: make(chan jsonrpc.Message), outbound: make(chan []byte),
		closed: make(chan struct{}), flushed: make(chan struct{}), batches: map[jsonrpc.ID]*batch{},
	}
	go c.readLines()
	go c.writeLines()
	return c, nil
}

type lineConn struct {
	Lines
	// inbound is closed at the end of the input, with readErr set before.
	inbound  chan jsonrpc.Message
	readErr  error
	outbound chan []byte
	// flushed is closed when the writer has returned: after closed, or on a failed write.
	closed, flushed chan struct{}
	closeOnce       sync.Once

	mu      sync.Mutex
	batches map[jsonrpc.ID]*batch
}

// batch gathers the responses to one line of requests.
type batch struct {
	open      int
	responses [][]byte
}

func (b *batch) line() []byte {
	if b.open > 0 || len(b.responses) == 0 {
		return nil
	}
	return slices.Concat([]byte("["), bytes.Join(b.responses, []byte(",")), []byte("]"))
}

func (c *lineConn) readLines() {
	defer close(c.inbound)
	r := bufio.NewReaderSize(c.In, readBuffer)
	for c.readErr == nil {
		line, err := readLine(r)
		switch {
		case errors.Is(err, errLineTooLong):
			c.readErr = c.send(refusal(nil, jsonrpc.CodeInvalidRequest, err.Error()))
		case err != nil:
			c.readErr = err
		default:
			c.readErr = c.pass(parseLine(line))
		}
	}
}

func (c *lineConn) pass(p parsed) error {
	var answer []byte
	if p.batch {
		answer = c.openBatch(p)
	} else if len(p.refusals) > 0 {
		answer = p.refusals[0]
	}
	if err := c.send(answer); err != nil {
		return err
	}
	for _, msg := range p.messages {
		select {
		case c.inbound <- msg:
		case <-c.closed:
			return io.EOF
		}
	}
	return nil
}

// openBatch returns the batch's answer if it needs no response from the server.
func (c *lineConn) openBatch(p parsed) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := &batch{responses: p.refusals}
	for _, msg := range p.messages {
		if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() && c.batches[req.ID] == nil {
			c.batches[req.ID] = b
			b.open++
		}
	}
	return b.line()
}

// respond sends the response to id, in its batch if it has one. A nil response only settles the id.
func (c *lineConn) respond(id jsonrpc.ID, response []byte) error {
	c.mu.Lock()
	if b := c.batches[id]; b != nil {
		delete(c.batches, id)
		if b.open--; response != nil {
			b.responses = append(b.responses, response)
		}
		response = b.line()
	}
	c.mu.Unlock()
	return c.send(response)
}

// withhold implements withholder.
func (c *lineConn) withhold(id jsonrpc.ID) error { return c.respond(id, nil) }

func (c *lineConn) send(line []byte) error {
	if line == nil {
		return nil
	}
	select {
	case c.outbound <- append(line, '\n'):
		return nil
	case <-c.flushed:
		return io.ErrClosedPipe
	case <-c.closed:
		return io.ErrClosedPipe
	}
}

func (c *lineConn) writeLines() {
	defer close(c.flushed)
	for {
		select {
		case line := <-c.outbound:
			if _, err := c.Out.Write(line); err != nil {
				return
			}
		case <-c.closed:
			return
		}
	}
}

// Read implements mcp.Connection. A client that has stopped listening counts as the end of its input.
func (c *lineConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case msg, ok := <-c.inbound:
		if !ok {
			return nil, c.readErr
		}
		return msg, nil
	case <-c.flushed:
		return nil, io.EOF
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Write implements mcp.Connection.
func (c *lineConn) Write(_ context.Context, msg jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	if response, ok := msg.(*jsonrpc.Response); ok {
		return c.respond(response.ID, line)
	}
	return c.send(line)
}

// Close implements mcp.Connection.
func (c *lineConn) Close() error {
	c.closeOnce.Do(func() {
		close(c.closed)
		select {
		case <-c.flushed:
		case <-time.After(lastWriteWait):
		}
		for _, stream := range []any{c.In, c.Out} {
			if closer, ok := stream.(io.Closer); ok {
				_ = closer.Close() // In and Out may be one connection.
			}
		}
	})
	return nil
}

// SessionID implements mcp.Connection.
func (*lineConn) SessionID() string { return "" }
