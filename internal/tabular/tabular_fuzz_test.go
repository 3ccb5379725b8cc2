package tabular

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
)

// A file is refused as the user's fault, or gives one well-typed record for each row.
func FuzzAFileIsRefusedOrGivesARecordForEachRow(f *testing.F) {
	for _, seed := range []string{
		"Title\n\nid,name,due,n\n1,\"a,b\",2024-01-31,1.5\n2,c,,(2)\n", "sep=;\na;b\n1.234,5;31.01.2024\n", "| a | b |\n|---|---|\n| yes | 1e3 |\n",
		`{"items":[{"id":"a","n":[1]},{"n":null,"x":true}]}`, "```\n{\"a\":1}\n{\"a\":2}\n```", "\xff\xfea\x00\t\x00b\x00\n\x001\x00\t\x00x\x00", "n\rZo\xeb\r",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		var fields []messages.EntityField
		var parts Parts
		table, err := Read(bytes.NewReader(file), messages.ImportOptions{})
		if err == nil {
			defer table.Close()
			fields, err = table.Infer("e")
		}
		if err == nil {
			parts, err = table.Parts(fields)
		}
		if err != nil {
			require.Contains(t, []messages.Code{messages.InvalidInput, messages.TooLarge}, messages.CodeOf(err), err)
			return
		}
		rows := 0
		for i := range parts.Len() {
			part := parts.Part(i)
			var records []messages.Record
			require.True(t, utf8.Valid(part))
			require.NoError(t, json.Unmarshal(part, &records), "%s", part)
			rows += len(records)
			for _, record := range records {
				for _, field := range fields {
					if text, ok := entity.Text(record[field.Name]); ok && !entity.Absent(record[field.Name]) {
						require.NotNil(t, entity.Parse(field.Type, text), "%s is no %s", text, field.Type)
					}
				}
			}
		}
		require.Equal(t, table.Len(), rows)
	})
}

// What an export writes, an import reads back.
func FuzzAnExportReadsBack(f *testing.F) {
	f.Add("=1+1", "it's \"a\",\nb", int64(-9007199254740993), 1.234)
	f.Add("a;b;c", "x|y\tz", int64(0), 1e21)
	fields := []messages.EntityField{{Name: "s", Type: messages.FieldString}, {Name: "n", Type: messages.FieldInteger}, {Name: "x", Type: messages.FieldFloat}}
	f.Fuzz(func(t *testing.T, first, second string, n int64, x float64) {
		float := entity.Parse(messages.FieldFloat, strconv.FormatFloat(x, 'g', -1, 64))
		var records []string
		for i, text := range []string{first, second, first} {
			// Cells are trimmed.
			if text = strings.TrimSpace(text); text == "" || float == nil || !utf8.ValidString(text) {
				return
			}
			records = append(records, `{"id":"r`+strconv.Itoa(i)+`","s":`+string(entity.Quote(text))+`,"n":`+strconv.FormatInt(n, 10)+`,"x":`+string(float)+`}`)
		}
		for _, format := range []messages.ExportFormat{messages.ExportCSV, messages.ExportTSV, messages.ExportJSON, messages.ExportJSONLines} {
			var file bytes.Buffer
			w, err := NewWriter(&file, format, fields)
			require.NoError(t, err)
			for _, record := range records {
				require.NoError(t, w.Write(messages.RawJSON(record)))
			}
			require.NoError(t, w.Close())
			got, err := load(file.String(), messages.ImportOptions{Decimal: "point"}, fields...)
			require.NoError(t, err, "%s: %q", format, file.String())
			require.Equal(t, "["+strings.Join(records, ",")+"]", got, format)
		}
	})
}
