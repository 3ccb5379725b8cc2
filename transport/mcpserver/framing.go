package mcpserver

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/crewlatch/crewlatch/messages"
)

const readBuffer = 64 << 10

var errLineTooLong = fmt.Errorf("the line is longer than %d bytes and was skipped", messages.MaxLineBytes)

// readLine returns the next line that is not blank, without a BOM or the space
// around it. A line over the limit is read to its end and dropped as it goes by.
func readLine(r *bufio.Reader) ([]byte, error) {
	for {
		// The pieces are joined only once the line is known to fit, so no more than the limit is ever held.
		var pieces [][]byte
		size := 0
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var piece []byte
			piece, err = r.ReadSlice('\n')
			if size += len(bytes.TrimRight(piece, "\r\n")); size <= messages.MaxLineBytes {
				pieces = append(pieces, bytes.Clone(piece))
			} else {
				pieces = nil
			}
		}
		if size > messages.MaxLineBytes {
			return nil, errLineTooLong
		}
		line := pieces[0]
		if len(pieces) > 1 {
			line = bytes.Join(pieces, nil)
		}
		line = bytes.TrimSpace(bytes.TrimPrefix(bytes.TrimSpace(line), []byte("\ufeff")))
		if len(line) > 0 && (err == nil || errors.Is(err, io.EOF)) {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// parsed is what one line holds.
type parsed struct {
	messages []jsonrpc.Message
	// refusals are the encoded error responses to its parts that are not messages.
	refusals [][]byte
	batch    bool
}

func parseLine(line []byte) parsed {
	var p parsed
	parts := []json.RawMessage{line}
	if !json.Valid(line) {
		reason := json.Unmarshal(line, new(json.RawMessage)).Error()
		if bytes.IndexByte(line, 0) >= 0 {
			reason = "it holds NUL bytes, as UTF-16 does; send UTF-8"
		}
		return parsed{refusals: [][]byte{refusal(nil, jsonrpc.CodeParseError, "the line is not JSON: "+reason)}}
	}
	if line[0] == '[' {
		parts = nil
		if messages.HasMoreValues(line, messages.MaxValues) || json.Unmarshal(line, &parts) != nil || len(parts) == 0 || len(parts) > messages.MaxCallsInFlight {
			reason := fmt.Sprintf("a batch must hold 1 to %d messages, with at most %d values", messages.MaxCallsInFlight, messages.MaxValues)
			return parsed{refusals: [][]byte{refusal(nil, jsonrpc.CodeInvalidRequest, reason)}}
		}
		p.batch = true
	}
	for _, part := range parts {
		if msg, err := decodeMessage(part); err != nil {
			p.refusals = append(p.refusals, refusal(idOf(part), jsonrpc.CodeInvalidRequest, "not a JSON-RPC 2.0 message: "+err.Error()))
		} else {
			p.messages = append(p.messages, msg)
		}
	}
	return p
}

// wireMessage has the members of a request and of a response.
type wireMessage struct {
	Version string          `json:"jsonrpc"`
	ID      any             `json:"id"`
	Method  *string         `json:"method"`
	Params  json.RawMessage `json:"params"`
	Result  json.RawMessage `json:"result"`
	Error   *jsonrpc.Error  `json:"error"`
}

// decodeMessage stands in for the SDK's, which allocates 64 KB a message and rounds an id that it cannot hold.
func decodeMessage(data []byte) (jsonrpc.Message, error) {
	var wire wireMessage
	if data[0] != '{' {
		return nil, errors.New("it is not an object")
	}
	if err := json.Unmarshal(data, &wire); err != nil {
		return nil, errors.New("jsonrpc and method must be strings, and error an object")
	}
	id, err := jsonrpc.MakeID(wire.ID)
	switch n, _ := wire.ID.(float64); {
	case wire.Version != "2.0":
		return nil, errors.New(`it lacks "jsonrpc":"2.0"`)
	case err != nil || n != math.Trunc(n) || math.Abs(n) >= 1<<53:
		return nil, errors.New("its id must be a string, or a whole number below 2^53")
	case wire.Method != nil:
		return &jsonrpc.Request{ID: id, Method: *wire.Method, Params: wire.Params}, nil
	case wire.Error != nil:
		return &jsonrpc.Response{ID: id, Error: wire.Error}, nil //nolint:nilerr // the error is the message
	case wire.Result != nil:
		return &jsonrpc.Response{ID: id, Result: wire.Result}, nil
	default:
		return nil, errors.New("it has no method, result or error")
	}
}

// idOf returns the id of a malformed message if it has a usable one.
func idOf(data []byte) json.RawMessage {
	var head struct {
		ID json.RawMessage `json:"id"`
	}
	_ = json.Unmarshal(data, &head) // What is not an object has no id.
	if len(head.ID) == 0 || !bytes.ContainsAny(head.ID[:1], `"-0123456789`) || !utf8.Valid(head.ID) {
		return nil
	}
	return head.ID
}

// refusal encodes an error response. A nil id is written as null, which the SDK cannot do.
func refusal(id json.RawMessage, code int64, text string) []byte {
	return messages.MustJSON(struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   jsonrpc.Error   `json:"error"`
	}{"2.0", id, jsonrpc.Error{Code: code, Message: text}})
}
