package tools

import (
	"encoding/json"
	"reflect"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

// For every tool, arguments are refused briefly as the caller's fault, or read to something that reads back the same.
func FuzzArgumentsAreRefusedOrReadBackTheSame(f *testing.F) {
	var types []reflect.Type
	for _, set := range Toolsets {
		for _, tool := range set.Tools {
			types = append(types, tool.arguments)
		}
	}
	for _, seed := range []string{
		`{"content":"x","tags":"[\"a\"]","idempotency_key":"k"}`, `"{\"query\":5,\"limit\":\"1e1\",\"since\":\"2h\"}"`, `{"command":"x","env":{"A":1},"timeout_s":"1.5"}`,
		`{"action":"set","key":"k","value":{"a":[1e400]},"expected_revision":0}`, `{"name":"e","fields":{"name":"n","type":"string"}}`,
		`{"entity":"e","records":[{"id":9007199254740993}],"delete":7}`, `{"to":"a","message":"m","reply_to":null}`, `{"name":"n","gate":"g","max_iterations":"3"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if !json.Valid(raw) { // The framing lets nothing else through.
			require.Error(t, decodeArguments(append([]byte("{"), "x"+string(raw)...), reflect.New(types[0])))
			return
		}
		raw, _, err := takeKey(raw)
		if err != nil {
			require.Equal(t, messages.InvalidInput, messages.CodeOf(err))
			return
		}
		for _, arguments := range types {
			first, second := reflect.New(arguments), reflect.New(arguments)
			err := decodeArguments(raw, first)
			if err == nil {
				err = messages.Validate(first.Elem().Interface())
			}
			if err != nil {
				require.Contains(t, []messages.Code{messages.InvalidInput, messages.TooLarge}, messages.CodeOf(err), err)
				require.Less(t, len(err.Error()), 2000)
				continue
			}
			// This is how they reach the hub.
			sent, err := messages.JSON(first.Interface())
			require.NoError(t, err, arguments)
			require.NoError(t, json.Unmarshal(sent, second.Interface()), arguments)
			require.Equal(t, string(sent), string(messages.MustJSON(second.Interface())), arguments)
		}
	})
}

func FuzzAnIntegerArgumentIsExactInEverySpelling(f *testing.F) {
	f.Add(int64(9007199254740993))
	f.Add(int64(-1 << 63))
	f.Add(int64(0))
	f.Fuzz(func(t *testing.T, n int64) {
		text := strconv.FormatInt(n, 10)
		for _, spelling := range []string{text, text + ".0", text + "e0", `" ` + text + `"`} {
			var got sampleArguments
			require.NoError(t, decodeArguments([]byte(`{"text":"x","count":`+spelling+`}`), reflect.ValueOf(&got)))
			require.Equal(t, n, got.Count)
		}
		require.Error(t, decodeArguments([]byte(`{"text":"x","count":`+text+`.5}`), reflect.ValueOf(&sampleArguments{})))
	})
}
