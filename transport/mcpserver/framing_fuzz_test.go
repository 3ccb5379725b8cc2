package mcpserver

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/stretchr/testify/require"
)

// However the input is cut into reads, its lines are those of a plain split.
func FuzzLinesAreFramedAsASplitWould(f *testing.F) {
	f.Add([]byte("\ufeff{\"a\":1} \r\n\n  \r\n[\"a line that is longer than the buffer\"]\nlast"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bufio.NewReaderSize(iotest.HalfReader(bytes.NewReader(input)), 16)
		for want := range bytes.Lines(input) {
			if want = bytes.TrimSpace(bytes.TrimPrefix(bytes.TrimSpace(want), []byte("\ufeff"))); len(want) > 0 {
				got, err := readLine(r)
				require.NoError(t, err)
				require.Equal(t, want, got)
			}
		}
		_, err := readLine(r)
		require.ErrorIs(t, err, io.EOF)
	})
}

// Each part of a line is passed on as the SDK would read it, or is answered with one line of JSON.
func FuzzEveryPartOfALineIsPassedOnOrRefused(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"x"}}`, `{"jsonrpc":"2.0","id":"a","error":{"code":1,"message":"m"}}`,
		`[{"jsonrpc":"2.0","method":"n"}, 5, {"id":7}]`, `{"jsonrpc":"2.0","id":9007199254740993,"method":"ping"}`, `{"id":`, `[]`, "{\"id\":\"\xff\"}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			return
		}
		p, parts := parseLine(line), []json.RawMessage{line}
		if p.batch {
			parts = nil
			require.NoError(t, json.Unmarshal(line, &parts))
		}
		require.Equal(t, len(parts), len(p.messages)+len(p.refusals))
		for _, refusal := range p.refusals {
			var answer struct{ Error jsonrpc.Error }
			require.NoError(t, json.Unmarshal(refusal, &answer))
			require.NotEmpty(t, answer.Error.Message)
			require.NotContains(t, string(refusal), "\n")
			require.True(t, utf8.Valid(refusal), "%q", refusal)
		}
		if len(p.messages) == 1 && !p.batch && utf8.Valid(line) {
			theirs, _ := jsonrpc.DecodeMessage(line)
			if want, ok := theirs.(*jsonrpc.Request); ok && want.Method != "" && !hasTwinKeys(line) {
				require.Equal(t, want, p.messages[0])
			}
		}
	})
}

// hasTwinKeys reports whether an object has a key twice, or one that is not in lower case.
func hasTwinKeys(object []byte) bool {
	d, seen := json.NewDecoder(bytes.NewReader(object)), map[any]bool{}
	for _, _ = d.Token(); d.More(); _ = d.Decode(new(json.RawMessage)) {
		key, _ := d.Token()
		if name := []byte(key.(string)); seen[key] || !bytes.Equal(name, bytes.ToLower(bytes.ToUpper(name))) {
			return true
		}
		seen[key] = true
	}
	return false
}
