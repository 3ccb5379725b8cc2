package tabular

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/messages"
)

func TestFilesThatAreEasyToMisread(t *testing.T) {
	for name, c := range map[string]struct{ file, want string }{
		"CR, with LF in a cell": {"name,note\rAl,\"a\nb\"\rBo,c\r", `[{"name":"Al","note":"a\nb"},{"name":"Bo","note":"c"}]`},
		"CR, with LF last":      {"name,note\rAl,a\rBo,c\n", `[{"name":"Al","note":"a"},{"name":"Bo","note":"c"}]`},
		"a comma in every line": {"name;price, net\nAl;1,5\nBo;2,5\n", `[{"name":"Al","price_net":1.5},{"name":"Bo","price_net":2.5}]`},
		"Markdown":              {"| name | n |\n|:---|---:|\n| Al | 1 |\n", `[{"name":"Al","n":1}]`},
		"three decimals":        {"kg;price\n1,250;1,5\n2,500;3\n", `[{"kg":1.25,"price":1.5},{"kg":2.5,"price":3}]`},
		"addresses":             {"a,ip\nx,192.168.100.200\ny,10.100.200.101\n", `[{"a":"x","ip":"192.168.100.200"},{"a":"y","ip":"10.100.200.101"}]`},
		"codes":                 {"code,n\n12E3,1.5E3\n", `[{"code":"12E3","n":1500}]`},
		"hashes":                {"a,n\n1234e56,1e-5\n7654321,2\n", `[{"a":"1234e56","n":0.00001},{"a":"7654321","n":2}]`},
		"any name":              {"version,phone_no,country,user_id,price\n1.10,555 123 456,NO,7,1.10\n", `[{"version":"1.10","phone_no":"555 123 456","country":"NO","user_id":7,"price":"1.10"}]`},
		"many digits":           {"a,b\n12345678901234567.89,1.000000000000000056e-01\n", `[{"a":"12345678901234567.89","b":0.1}]`},
		"repeated names":        {"Name,name,name_2\na,b,c\n", `[{"name":"a","name_3":"b","name_2":"c"}]`},
		"repeated keys":         {`[{"userId":1,"user_id":2}]`, `[{"user_id":1,"user_id_2":2}]`},
		"CRLF in a cell":        {"a,b\r\n\r\n\"x\r\ny\nz\",\"p\r\nq\"\r\n", `[{"a":"x\r\ny\nz","b":"p\r\nq"}]`},
		"UTF-16 without a mark": {"a\x00\n\x00x\x00", `[{"a":"x"}]`},
		"a title":               {"Customers\nName,City\nAl,Rome\n", `[{"name":"Al","city":"Rome"}]`},
		"a title, and spaces":   {"orders\nName, n\nAl, 1\n", `[{"name":"Al","n":1}]`},
		"one column, quoted":    {"name\n\"Smith, John\"\n\"Doe, Jane\"\n", `[{"name":"Smith, John"},{"name":"Doe, Jane"}]`},
		"a sparse last record":  {"name,n\nAl,1\nBo Li,\n", `[{"name":"Al","n":1},{"name":"Bo Li"}]`},
		"German TSV":            {"n\tprice\n1.234\t1,5\n", `[{"n":1234,"price":1.5}]`},
		"English TSV":           {"n\tprice\n1.234\t1.5\n", `[{"n":1.234,"price":1.5}]`},
		"one record":            {`{"name":"Al","tags":["a"]}`, `[{"name":"Al","tags":"[\"a\"]"}]`},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := load(c.file, messages.ImportOptions{})
			require.NoError(t, err)
			require.Equal(t, c.want, got)
		})
	}
}

func TestFilesThatWouldLoseRecordsAreRefused(t *testing.T) {
	for file, cause := range map[string]string{
		"name,note\nAl,hello, you\nBo,bye, now\nCy,so, long\n": "line 2 has 3 cells",
		"name,city\nAl,Rome\n\ufeffname,city\nBo,Oslo\n":       "line 3 repeats the header",
		`{"name":{"0":"Al","1":"Bo"},"n":{"0":1,"1":2}}`:       "one object",
		"a,b\n5\" x,\"one\ntwo,three\"\n":                      "line 2 has a stray quote",
		"Name\nSmith, John\nDoe, Jane\n":                       `line 1 names one column, "Name"`,
		"name\nSmith,John\nDoe,Jane\n":                         `line 1 names one column, "name"`,
		"price\n1,5\n2,5\n":                                    `line 1 names one column, "price"`,
		"note\nplain\nhello, you\nbye, now\nso, long\n":        `line 1 names one column, "note"`,
		"name,n\nAl,1\nBo,2\nExported by the billing tool,\n":  "line 4 looks like a remark",
		"name,n\nAl,1\nBo,2\n,\nConfidential,\n":               "line 5 looks like a remark",
		"id,name\n1,Al\nEnd,\n":                                "line 3 looks like a remark",
		"name,n\nAl Li,1\nSource: sales,\nDraft,\n":            "line 3 looks like a remark",
		"name\tn\nAl\t1.234\nBo\t12\n":                         "may be 1.234 or 1234; say which with --decimal",
		`{"ok":true,"data":{"items":[{"n":1},{"n":2}]}}`:       "one object",
		`{"n":2,"users":[{"n":1}],"teams":[{"n":2}]}`:          "one object",
	} {
		t.Run(cause, func(t *testing.T) {
			_, err := load(file, messages.ImportOptions{})
			require.ErrorContains(t, err, cause)
		})
	}
}

func TestAnIntegerThatASpreadsheetRoundedIsRefused(t *testing.T) {
	field := messages.EntityField{Name: "n", Type: messages.FieldInteger}
	_, err := load("n,a\n1.23457E+15,x\n", messages.ImportOptions{}, field)
	require.ErrorContains(t, err, "line 2: n holds \"1.23457E+15\", which a spreadsheet has rounded")
	_, err = load("n,a\n1e+15,x\n1.5E+03,y\n", messages.ImportOptions{}, field)
	require.NoError(t, err)
}

func TestLinesThatQuotesJoinInATSVAreNoted(t *testing.T) {
	table, err := Read(strings.NewReader("id\ttext\n1\t\"Start\n2\tsize 5\"\n3\tx\n"), messages.ImportOptions{})
	require.NoError(t, err)
	require.Len(t, table.Notes, 1)
	require.Contains(t, table.Notes[0], "starts on line 2")
}

func TestATypeIsInferredFromValuesThatComeBackTheSame(t *testing.T) {
	for values, want := range map[string]messages.FieldType{
		"3.10 3.11": "string", "3.9 3.11": "float", "20.0 20.5": "float", "1,50 2,25": "float", "1.200 1,5": "float",
		"NO NO": "string", "no NA": "string", "yes NO": "boolean", "TRUE false": "boolean",
		"555\u00a0123\u00a0456 1": "string", "1.100.200 1": "string", "1,234,567 -2": "integer",
		"2024.1.10 2024.2.1": "string", "31.01.2024 1.2.2024": "datetime",
	} {
		for _, name := range []string{"python", "version", "price"} {
			table, err := Read(strings.NewReader("sep=;\nname;"+name+"\nAl;"+strings.ReplaceAll(values, " ", "\nBo;")), messages.ImportOptions{})
			require.NoError(t, err)
			fields, err := table.Infer("e")
			table.Close()
			require.NoError(t, err)
			require.Equal(t, want, fields[1].Type, values)
			require.Equal(t, want == "string", strings.Contains(strings.Join(table.Notes, ""), "would not come back"), values)
		}
	}
}

func TestADeclaredTypeConverts(t *testing.T) {
	got, err := load("python,market\n3.10,NO\n", messages.ImportOptions{},
		messages.EntityField{Name: "python", Type: messages.FieldFloat}, messages.EntityField{Name: "market", Type: messages.FieldBoolean})
	require.NoError(t, err)
	require.Equal(t, `[{"python":3.1,"market":false}]`, got)
}

func TestVersionsComeBackAsTheyAreWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		file, want := "name,v\n", ""
		for _, minor := range rapid.SliceOfN(rapid.IntRange(1, 120), 1, 4).Draw(t, "minors") {
			file, want = file+fmt.Sprintf("Al,3.%d\n", minor), want+fmt.Sprintf(",{name:Al,v:3.%d}", minor)
		}
		got, err := load(file, messages.ImportOptions{})
		require.NoError(t, err)
		require.Equal(t, "["+want[1:]+"]", strings.ReplaceAll(got, `"`, ""))
	})
}
