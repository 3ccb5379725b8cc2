package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// maxNumberText bounds a number as written, and so the work of reading it exactly.
const maxNumberText = 64

// decodeArguments reads a call's arguments into the struct that target points to.
//
// It accepts what models send for what they mean: "5" for 5, "true" for true,
// null for absent, one value for a list of one, and a list or object that was
// encoded into a string. Integers never pass through a float.
//
// taken are arguments that the caller has read and removed. They are named as valid.
func decodeArguments(raw []byte, target reflect.Value, taken ...field) error {
	if isAbsent(raw) {
		raw = []byte("{}")
	}
	if err := checkValues(raw); err != nil {
		return err
	}
	return decodeValue(bytes.TrimSpace(raw), target.Elem(), "", taken...)
}

func checkValues(raw []byte) error {
	if messages.HasMoreValues(raw, messages.MaxValues) {
		return messages.Errorf(messages.TooLarge, "the arguments hold more than %d values; send them in parts", messages.MaxValues)
	}
	return nil
}

// takeKey removes keyArgument from the arguments. The key is nil if they have none.
func takeKey(raw []byte) (rest []byte, key *string, err error) {
	var members map[string]json.RawMessage
	if !bytes.Contains(raw, []byte(keyArgument.name)) || checkValues(raw) != nil || json.Unmarshal(unwrap(bytes.TrimSpace(raw), '{'), &members) != nil {
		return raw, nil, nil //nolint:nilerr // decodeArguments says what is wrong with them
	}
	if given := members[keyArgument.name]; !isAbsent(given) {
		err = decodeValue(given, reflect.ValueOf(&key).Elem(), keyArgument.name)
	}
	delete(members, keyArgument.name)
	return messages.MustJSON(members), key, err
}

func isAbsent(raw []byte) bool {
	raw = bytes.TrimSpace(raw)
	return len(raw) == 0 || string(raw) == "null"
}

func decodeValue(raw []byte, v reflect.Value, path string, taken ...field) error {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decodeValue(raw, v.Elem(), path)
	case decodesItself(v.Type()):
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.UseNumber()
		if err := decoder.Decode(v.Addr().Interface()); err != nil {
			return messages.Errorf(messages.InvalidInput, "%s: %v", path, err)
		}
		return nil
	case kind == reflect.Slice:
		return decodeList(raw, v, path)
	case kind == reflect.Struct || kind == reflect.Map:
		var members map[string]json.RawMessage
		if json.Unmarshal(unwrap(raw, '{'), &members) != nil {
			return wrongType(path, "an object", raw)
		}
		if kind == reflect.Map {
			return decodeMap(members, v, path)
		}
		return decodeStruct(members, v, path, taken)
	default:
		return decodeScalar(raw, v, path)
	}
}

// unwrap returns the JSON inside a string, if that is a list or object as wanted.
func unwrap(raw []byte, opening byte) []byte {
	var text string
	if raw[0] == '"' && json.Unmarshal(raw, &text) == nil {
		if inner := bytes.TrimSpace([]byte(text)); len(inner) > 0 && inner[0] == opening && checkValues(inner) == nil && json.Valid(inner) {
			return inner
		}
	}
	return raw
}

func decodeList(raw []byte, v reflect.Value, path string) error {
	var items []json.RawMessage
	if raw = unwrap(raw, '['); raw[0] != '[' {
		items = append(items, raw)
	} else if json.Unmarshal(raw, &items) != nil {
		return wrongType(path, "a list", raw)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := decodeValue(item, v.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

func decodeMap(members map[string]json.RawMessage, v reflect.Value, path string) error {
	v.Set(reflect.MakeMapWithSize(v.Type(), len(members)))
	for name, raw := range members {
		value := reflect.New(v.Type().Elem()).Elem()
		if err := decodeValue(raw, value, memberPath(path, name)); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(name).Convert(v.Type().Key()), value)
	}
	return nil
}

func decodeStruct(members map[string]json.RawMessage, v reflect.Value, path string, taken []field) error {
	fields := fieldsOf(v.Type())
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if !slices.ContainsFunc(fields, func(f field) bool { return f.name == name }) {
			return unknownArgument(memberPath(path, name), slices.Concat(fields, taken))
		}
	}
	for _, f := range fields {
		raw, name := members[f.name], memberPath(path, f.name)
		if isAbsent(raw) {
			if f.required() {
				return messages.Errorf(messages.InvalidInput, "%s is required", name)
			}
			continue
		}
		target := v.FieldByIndex(f.index)
		if err := decodeValue(raw, target, name); err != nil {
			return err
		}
		if allowed := f.enum(); allowed != nil && target.Kind() == reflect.String && target.String() != "" && !slices.Contains(allowed, target.String()) {
			return wrongType(name, "one of "+strings.Join(allowed, ", "), raw)
		}
	}
	return nil
}

func unknownArgument(name string, fields []field) error {
	if len(fields) == 0 {
		return messages.Errorf(messages.InvalidInput, "unknown argument %q; this tool takes none", name)
	}
	valid := make([]string, len(fields))
	for i, f := range fields {
		valid[i] = f.name
	}
	return messages.Errorf(messages.InvalidInput, "unknown argument %q; the valid ones are %s", name, strings.Join(valid, ", "))
}

func decodeScalar(raw []byte, v reflect.Value, path string) error {
	text := string(raw)
	scalar := raw[0] != '{' && raw[0] != '[' && !isAbsent(raw) && (raw[0] != '"' || json.Unmarshal(raw, &text) == nil)
	if v.Kind() == reflect.String {
		if !scalar {
			return wrongType(path, "a string", raw)
		}
		v.SetString(text)
		return nil
	}
	switch text = strings.TrimSpace(text); {
	case v.Kind() == reflect.Bool:
		if text = strings.ToLower(text); text != "true" && text != "false" {
			return wrongType(path, "true or false", raw)
		}
		v.SetBool(text == "true")
	case v.CanFloat():
		f, err := strconv.ParseFloat(text, v.Type().Bits())
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return wrongType(path, "a number", raw)
		}
		v.SetFloat(f)
	case v.CanInt():
		n := wholeNumber(text)
		if n == nil || !n.IsInt64() || v.OverflowInt(n.Int64()) {
			return wrongType(path, fmt.Sprintf("a whole number that fits %d bits", v.Type().Bits()), raw)
		}
		v.SetInt(n.Int64())
	case v.CanUint():
		n := wholeNumber(text)
		if n == nil || !n.IsUint64() || v.OverflowUint(n.Uint64()) {
			return wrongType(path, "a whole number, 0 or more", raw)
		}
		v.SetUint(n.Uint64())
	default:
		return messages.Errorf(messages.Internal, "%s has the Go type %s, which JSON cannot give", path, v.Type())
	}
	return nil
}

// wholeNumber reads 5, 5.0 or 5e0 exactly. It returns nil for anything that is not whole.
func wholeNumber(text string) *big.Int {
	if len(text) > maxNumberText || strings.Trim(text, "0123456789+-.eE") != "" {
		return nil
	}
	if f, err := strconv.ParseFloat(text, 64); err != nil {
		return nil // An extreme exponent would cost much memory below.
	} else if f == 0 {
		if mantissa, _, _ := strings.Cut(strings.ToLower(text), "e"); strings.Trim(mantissa, "0+-.") != "" {
			return nil
		}
		return new(big.Int)
	}
	if n, ok := new(big.Rat).SetString(text); ok && n.IsInt() {
		return n.Num()
	}
	return nil
}

func memberPath(path, name string) string {
	if name = messages.Clip(name, 80); path == "" {
		return name
	}
	return path + "." + name
}

func wrongType(path, wanted string, raw []byte) error {
	if path == "" {
		path = "the arguments"
	}
	return messages.Errorf(messages.InvalidInput, "%s must be %s, not %s", path, wanted, messages.Clip(string(raw), 60))
}
