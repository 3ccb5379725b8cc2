package tabular

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/crewlatch/crewlatch/messages"
)

// load returns a file's records as JSON, under fields or, for none, the inferred ones.
func load(file string, opts messages.ImportOptions, fields ...messages.EntityField) (string, error) {
	table, err := Read(strings.NewReader(file), opts)
	if err != nil {
		return "", err
	}
	defer table.Close()
	if fields == nil {
		fields, err = table.Infer("e")
	}
	if err != nil {
		return "", err
	}
	parts, err := table.Parts(fields)
	if err != nil {
		return "", err
	}
	return string(parts.Part(0)), nil
}

func TestEveryWayToSaveATableGivesTheSameRecords(t *testing.T) {
	const clean = "id,name,due_date,amount,done\n1,Zoë,2024-01-31,1234.5,true\n2,Bo,2024-02-03,-2,false\n"
	const one, two = `{"id":1,"name":"Zoë","due_date":"2024-01-31T00:00:00Z","amount":1234.5,"done":true}`,
		`{"id":2,"name":"Bo","due_date":"2024-02-03T00:00:00Z","amount":-2,"done":false}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	for name, file := range map[string]string{
		"clean": clean, "UTF-16 with tabs": utf16,
		"BOM and CRLF":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(clean, "\n", "\r"),
		"title":         "Report,,,,\nExported,today\n\n" + clean + ",,,,\n",
		"fence":         "```csv\n" + clean + "```\n",
		"German":        "sep=;\nID;Name;Due Date;Amount;Done;\n1;Zoë;31.01.2024;1.234,5;yes;\n2;Bo;03.02.2024;2-;no;\n",
		"American":      "Id, Name, dueDate, Amount, Done\n1, Zoë, 1/31/2024, \"1,234.50\", TRUE\n2, Bo, 2/3/2024 12:00 AM, (2), FALSE",
		"JSON":          "[" + one + ",\n" + two + "]",
		"JSON Lines":    one + "\r\n\r\n" + two,
		"JSON, wrapped": `{"total":2,"items":[` + one + "," + two + `]}`,
	} {
		got, err := load(file, messages.ImportOptions{})
		require.NoError(t, err, name)
		require.Equal(t, "["+one+","+two+"]", got, name)
	}
}

func TestInferenceLosesNothing(t *testing.T) {
	got, err := load("zip,phone,big,huge,size,code,n\n01234,+4915112345678,9007199254740993,99999999999999999999,5\" disk,NA,n/a\n"+
		"98765,+4915112345679,1,1,x,DE,3\n", messages.ImportOptions{})
	require.NoError(t, err)
	require.Contains(t, got, `{"zip":"01234","phone":"+4915112345678","big":9007199254740993,"huge":"99999999999999999999","size":"5\" disk","code":"NA"}`)
}

func TestOptionsSettleWhatIsAmbiguous(t *testing.T) {
	const file = "at;n\n01/02/2024;1.234\n"
	got, err := load(file, messages.ImportOptions{DateOrder: "dmy", Decimal: "comma"})
	require.NoError(t, err)
	require.Equal(t, `[{"at":"2024-02-01T00:00:00Z","n":1234}]`, got)
	got, err = load(file, messages.ImportOptions{DateOrder: "mdy", Decimal: "point"})
	require.NoError(t, err)
	require.Equal(t, `[{"at":"2024-01-02T00:00:00Z","n":1.234}]`, got)
}

func TestABadFileIsRefusedWithItsLine(t *testing.T) {
	fields := []messages.EntityField{{Name: "n", Type: messages.FieldInteger}, {Name: "at", Type: messages.FieldDatetime}}
	for file, cause := range map[string]string{
		"a,n\n\"two\nlines\",1\n\nx,1.5\n":            "line 5: n must be an integer",
		"a,n\nx,1\ny,2,3\nz,4\n":                      "line 3 has 3 cells",
		"a,n\nx,1\ny\nz,4\n":                          "line 3 has 1 cells",
		"n,a\n1,\"open\n2,b\n":                        "line 2: a quoted value is not closed",
		"id,n\na,1\na,2\n":                            `line 3: the id "a" is also on line 2`,
		"n,at\n1,01/02/2024\n":                        "--date-order",
		"n,at\n1,31/01/2024\n2,01/31/2024\n":          "line 3: at holds \"01/31/2024\", which is spelled differently",
		"n,a\n\"1,000\",x\n":                          "--decimal",
		"a,n\nx,1\ny,2\nTotal,3\n":                    "line 4 looks like a row of totals",
		"1,x\n2,y\n":                                  "line 1 should name the columns",
		"n,a\n1,\"" + strings.Repeat("open\n", 1<<20): "not closed within",
		`[{"id":"a","n":1},{"id":"b","n":1},{"id":"a","n":1},{"id":"c","n":1}]`: `line 1: the id "a" is also on line 1`,
		"a,b\n1,2\n":                  "none of the columns",
		"{\"n\":1}\n{\"n\":\"x\"}\n":  "line 2: n must be an integer",
		"[\n{\"n\":1},\n{\"n\":NaN}]": "line 3 is not valid JSON",
		"[\n{\"n\":1},\n{\"n\":2}":    "cut off",
		"[1,2]":                       "must be a JSON object",
		"PK\x03\x04":                  "workbook",
		"a,n\n" + strings.Repeat("x", 140_000) + ",1": "line 2: the record has",
	} {
		_, err := load(file, messages.ImportOptions{}, fields...)
		require.ErrorContains(t, err, cause)
	}
}

func TestAnExportKeepsTextAsTextAndReadsBack(t *testing.T) {
	fields := []messages.EntityField{{Name: "s", Type: messages.FieldString}, {Name: "n", Type: messages.FieldInteger}}
	const records = `[{"id":"a","s":"=1+1","n":-9007199254740993},{"id":"b","s":"'@x","n":0},{"id":"c","s":"it's \"a\",\nb","n":1}]`
	var each []messages.RawJSON
	require.NoError(t, json.Unmarshal([]byte(records), &each))
	for _, format := range []messages.ExportFormat{messages.ExportCSV, messages.ExportTSV, messages.ExportJSON, messages.ExportJSONLines} {
		var file bytes.Buffer
		w, err := NewWriter(&file, format, fields)
		require.NoError(t, err)
		for _, record := range each {
			require.NoError(t, w.Write(record))
		}
		require.NoError(t, w.Close())
		if format == messages.ExportCSV {
			require.Contains(t, file.String(), "\na,'=1+1,-9007199254740993\n")
		}
		got, err := load(file.String(), messages.ImportOptions{}, fields...)
		require.NoError(t, err)
		require.Equal(t, records, got, format)
	}
}

func TestAnEncodingIsNamedOrTheFileIsRefused(t *testing.T) {
	const file = "a,n\n\xf1\xf3\xec\xec\xe0,1\n"
	got, err := load(file, messages.ImportOptions{Encoding: "windows-1251"})
	require.NoError(t, err)
	require.Equal(t, `[{"a":"сумма","n":1}]`, got)
	_, err = load(file, messages.ImportOptions{})
	require.Regexp(t, "line 2 is not UTF-8.*--encoding.*windows-1251", err)
}

func TestARepeatedIDIsFoundInRounds(t *testing.T) {
	var table Table
	defer table.Close()
	for _, repeats := range []bool{false, true} {
		file, err := table.newSpool()
		require.NoError(t, err)
		ids := idSet{spool: file, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
		for row := 1; row <= 5000; row++ {
			if ids.add(fmt.Sprint(row), row); repeats && row >= 3000 {
				ids.add(fmt.Sprint(row-2000), row)
			}
		}
		row, first, err := ids.firstRepeat(200)
		require.NoError(t, err)
		require.Equal(t, map[bool][]int{false: {0, 0}, true: {3000, 1000}}[repeats], []int{row, first})
	}
}

func TestATableKeepsItsRowsOutOfMemory(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	file := "name,text\n" + strings.Repeat("a,"+strings.Repeat("x", 2000)+"\n", 5000)
	before := heap()
	table, err := Read(strings.NewReader(file), messages.ImportOptions{})
	require.NoError(t, err)
	defer table.Close()
	parts, err := table.Parts([]messages.EntityField{{Name: "text", Type: messages.FieldString}})
	require.NoError(t, err)
	require.Less(t, heap()-before, len(file)/10)
	var records []messages.Record
	require.NoError(t, json.Unmarshal(parts.Part(parts.Len()-1), &records))
	require.Greater(t, parts.Len(), 1)
}
