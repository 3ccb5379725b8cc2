package tools

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

type sampleArguments struct {
	Text  string   `json:"text" required:"true"`
	Count int64    `json:"count,omitempty"`
	Ratio *float64 `json:"ratio,omitempty"`
	Flag  bool     `json:"flag,omitempty"`
	Tags  []string `json:"tags,omitempty"`
	Mode  string   `json:"mode,omitempty" enum:"a,b"`
}

func TestArgumentsAsModelsSendThem(t *testing.T) {
	for given, want := range map[string]string{
		`{"text":5,"count":"5","ratio":"0.5","flag":"True","tags":"one"}`: `{"text":"5","count":5,"ratio":0.5,"flag":true,"tags":["one"]}`,
		`{"text":"x","count":null,"ratio":null,"tags":null}`:              `{"text":"x"}`,
		`{"text":"x","count":9007199254740993,"tags":"[\"a\",\"b\"]"}`:    `{"text":"x","count":9007199254740993,"tags":["a","b"]}`,
		`{"text":"x","count":5.0,"ratio":0,"tags":"[draft]"}`:             `{"text":"x","count":5,"ratio":0,"tags":["[draft]"]}`,
	} {
		var got sampleArguments
		require.NoError(t, decodeArguments([]byte(given), reflect.ValueOf(&got)), given)
		assert.Equal(t, want, string(messages.MustJSON(got)))
	}
}

func TestBadArgumentsNameTheCause(t *testing.T) {
	for given, want := range map[string]string{
		`{"txt":"x"}`:                      `unknown argument "txt"; the valid ones are text, count, ratio, flag, tags, mode`,
		`{"text":null}`:                    "text is required",
		`[1]`:                              "the arguments must be an object",
		`{"text":{}}`:                      "text must be a string",
		`{"text":"x","count":1.5}`:         "count must be a whole number",
		`{"text":"x","count":1e999999999}`: "count must be a whole number",
		`{"text":"x","ratio":"NaN"}`:       "ratio must be a number",
		`{"text":"x","flag":"yes"}`:        "flag must be true or false",
		`{"text":"x","tags":["a",null]}`:   "tags[1] must be a string",
		`{"text":"x","mode":"c"}`:          "mode must be one of a, b",
	} {
		err := decodeArguments([]byte(given), reflect.ValueOf(&sampleArguments{}))
		assert.Equal(t, messages.InvalidInput, messages.CodeOf(err), given)
		assert.ErrorContains(t, err, want)
	}
}
