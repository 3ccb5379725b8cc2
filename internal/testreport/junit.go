package testreport

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
)

// junitSuite is a testsuites or testsuite element.
type junitSuite struct {
	Name   string       `xml:"name,attr"`
	Suites []junitSuite `xml:"testsuite"`
	Cases  []junitCase  `xml:"testcase"`
}

type junitCase struct {
	Name     string        `xml:"name,attr"`
	Class    string        `xml:"classname,attr"`
	File     string        `xml:"file,attr"`
	Status   string        `xml:"status,attr"`
	Failures []junitDetail `xml:"failure"`
	Errors   []junitDetail `xml:"error"`
	Skipped  []junitDetail `xml:"skipped"`
}

type junitDetail struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// ParseJUnit reads a JUnit XML file.
func ParseJUnit(data []byte) (Report, error) {
	r, err := parseJUnit(data, func(suite string, c junitCase) Test {
		unit := cmp.Or(c.Class, suite)
		title, _, cased := strings.Cut(c.Name, "[")
		t := Test{Name: strings.TrimPrefix(unit+"."+c.Name, "."), Unit: unit, Title: title}
		if cased {
			t.Group = unit + "." + title
		}
		if slices.Contains([]string{"", "initializationError", "executionError", "classMethod"}, c.Name) { // JVM runners report a class's own failure so.
			t = Test{Name: unit, Unit: unit, Whole: true}
		}
		return t
	})
	numberRepeats(r.Tests)
	return r, err
}

// ParsePytest reads pytest's JUnit file, and gives the tests their node ids, as in tests/test_sum.py::TestSum::test_add.
func ParsePytest(data []byte) (Report, error) {
	return parseJUnit(data, func(_ string, c junitCase) Test {
		if c.Class == "" { // The file could not be collected.
			unit := cmp.Or(c.File, c.Name)
			return Test{Name: unit, Unit: unit, Whole: true}
		}
		// The file attribute is where the function is defined, which for an inherited test is not where it was collected.
		parts := strings.Split(c.Class, ".")
		inModule := len(parts)
		if own := strings.ReplaceAll(strings.TrimSuffix(c.File, path.Ext(c.File)), "/", "."); strings.HasPrefix(c.Class+".", own+".") {
			inModule = strings.Count(own, ".") + 1
		} else {
			for inModule > 1 && strings.ToLower(parts[inModule-1]) != parts[inModule-1] {
				inModule--
			}
			c.File = strings.Join(parts[:inModule], "/") + ".py"
		}
		t := Test{Name: strings.Join(slices.Concat([]string{c.File}, parts[inModule:], []string{c.Name}), "::"), Unit: c.File}
		var cased bool
		if t.Title, _, cased = strings.Cut(c.Name, "["); cased {
			t.Group = strings.TrimSuffix(t.Name, c.Name) + t.Title
		}
		return t
	})
}

func parseJUnit(data []byte, name func(suite string, c junitCase) Test) (r Report, err error) {
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = func(label string, in io.Reader) (io.Reader, error) {
		encoding, err := htmlindex.Get(label)
		if err != nil {
			return nil, err
		}
		return encoding.NewDecoder().Reader(in), nil
	}
	var root junitSuite
	if err := decoder.Decode(&root); err != nil {
		return r, fmt.Errorf("it is no JUnit XML: %w", err)
	}
	var visit func(junitSuite)
	visit = func(suite junitSuite) {
		for _, c := range suite.Cases {
			t := name(suite.Name, c)
			switch failures := slices.Concat(c.Failures, c.Errors); {
			case len(failures) > 0:
				t.Outcome, t.Message = Failed, message(failures[0].explanation())
			case len(c.Skipped) > 0 || c.Status == "notrun" || c.Status == "disabled" || c.Status == "skipped":
				t.Outcome = Skipped
			}
			if r.Units = append(r.Units, t.Unit); !t.Whole || t.Outcome == Failed {
				r.Tests = append(r.Tests, t)
			}
		}
		for _, inner := range suite.Suites {
			visit(inner)
		}
	}
	visit(root)
	return r, nil
}

// explanation prefers the lines that pytest marks with E, where its message is only a heading.
func (d junitDetail) explanation() string {
	if d.Message != "collection failure" {
		return cmp.Or(d.Message, d.Text)
	}
	if _, marked, found := strings.Cut(d.Text, "\nE "); found {
		return strings.ReplaceAll(marked, "\nE ", "\n")
	}
	return d.Text
}
